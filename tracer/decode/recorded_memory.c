#include "tracer/decode/recorded_memory.h"

#include "shim/base/fork.h"
#include "shim/base/thread.h"
#include "shim/registry/follow.h"
#include "shim/registry/pointer.h"
#include "shim/registry/streams.h"
#include "tracer/output/recorder.h"
#include "tracer/stack/origin.h"

enum {
    MAX_ACCOUNTS = 4096
};

struct pool {
    struct pointer_facts facts;
    enum call_origin origin;
};

/* An allocation's record has room for a small number only, which is its index here. */
static _Atomic note_ref accounts[MAX_ACCOUNTS];

/* The handle of the pool that was last allocated from, times MAX_ACCOUNTS, plus its account. */
static _Atomic uint64_t last_pool;

/* What the thread's call has changed. */
static SHIM_THREAD_LOCAL struct {
    note_ref pool;
    uint64_t bytes;
} latest;

static void book(unsigned account, size_t bytes, enum allocation_change change)
{
    note_ref pool = accounts[account];
    if (!pool || !recorder_is_open())
        return;
    _Atomic uint64_t *totals = recorder_totals(pool);
    _Atomic uint64_t *counters = recorder_counters();
    latest.pool = pool;
    latest.bytes = bytes;
    if (allocation_is_gone(change)) {
        total_subtract(&totals[POOL_USE_LIVE_BYTES], bytes);
        total_subtract(&totals[POOL_USE_LIVE_ALLOCATIONS], 1);
        total_add(&counters[COUNTER_FREES], 1);
        return;
    }
    total_raise(&totals[POOL_USE_PEAK_BYTES], total_add(&totals[POOL_USE_LIVE_BYTES], bytes));
    total_add(&totals[POOL_USE_LIVE_ALLOCATIONS], 1);
    if (change == ALLOCATION_REVIVED) {
        total_subtract(&counters[COUNTER_FREES], 1);
    } else {
        total_add(&totals[POOL_USE_ALLOCATIONS], 1);
        total_add(&counters[COUNTER_ALLOCATIONS], 1);
    }
}

void recorded_memory_start(void)
{
    allocations_listen(LEDGER_RECORDER, book);
}

static void describe_pool(struct trace_record *note, const void *thing)
{
    const struct pool *pool = thing;
    trace_record_string(note, "type", "pool");
    trace_record_string(note, "kind", pool ? memory_kind_name(pool->facts.kind) : "(other)");
    if (!pool)
        return;
    if (pool->facts.device >= 0)
        trace_record_int(note, "device", pool->facts.device);
    if (pool->facts.pool)
        trace_record_pointer(note, "pool", pool->facts.pool);
    trace_record_string(note, "origin", origin_name(pool->origin));
}

static note_ref note_of_pool(const struct pool *pool)
{
    static const struct note_kind own = {KEY_POOL, SHARE_TOTALS, POOL_USE_TOTALS, describe_pool};
    static const struct note_kind shared = {KEY_POOL, SHARE_RESERVE, POOL_USE_TOTALS,
                                            describe_pool};
    const struct pointer_facts *facts = &pool->facts;
    uint64_t words[] = {facts->kind, (uint64_t)facts->device, (uintptr_t)facts->pool, pool->origin};
    note_ref note = recorder_note(&own, recording_check(words, sizeof words), pool);
    return note ? note : recorder_note(&shared, 0, NULL);
}

/* The file has room for fewer pools than there are accounts. */
static unsigned account_of(note_ref pool)
{
    for (unsigned at = (unsigned)recording_mix(0, pool);; at++) {
        _Atomic note_ref *account = &accounts[at % (MAX_ACCOUNTS - 1) + 1];
        note_ref seen = *account;
        if (seen == pool ||
            (!seen && (atomic_compare_exchange_strong(account, &seen, pool) || seen == pool)))
            return (unsigned)(account - accounts);
    }
}

/* 0 if the file has no room. */
static unsigned ask_account(const struct hook_call *call, struct pool *pool)
{
    const void *memory = event_memory(&call->event);
    if (!memory || !pointer_ask_driver(memory, &pool->facts))
        pool->facts = (struct pointer_facts){.device = NO_DEVICE};
    /* The driver does not know a captured allocation until its graph runs. */
    if (pool->facts.kind == MEMORY_PAGEABLE && call->event.kind == EVENT_POOL_ALLOCATE)
        pool->facts.kind = MEMORY_POOL;
    note_ref note = note_of_pool(pool);
    return note ? account_of(note) : 0;
}

/* Asking for the call's pool costs less than asking about its pointer. */
static unsigned find_account(struct hook_call *call, enum call_origin origin)
{
    bool is_plain = origin == ORIGIN_PROGRAM && !call->event.replaced && !captures_open_anywhere();
    CUmemoryPool handle = is_plain ? registry_pool_of(call) : NULL;
    uint64_t last = last_pool;
    if (handle && last / MAX_ACCOUNTS == (uintptr_t)handle)
        return last % MAX_ACCOUNTS;
    struct pool pool = {.origin = origin};
    unsigned account = ask_account(call, &pool);
    if (handle && pool.facts.pool == handle)
        last_pool = (uintptr_t)handle * MAX_ACCOUNTS + account;
    return account;
}

void recorded_memory_enter(const struct hook_call *call)
{
    /* Another pool can be given the handle at once. */
    if (event_is_among(call->event.kind, EVENTS(POOL_END) | EVENTS_ENDING_CONTEXT))
        last_pool = 0;
}

void recorded_memory_leave(struct hook_call *call, bool is_inside_xt)
{
    if (!event_is_among(call->event.kind, EVENTS_ALLOCATING) || call->status != 0)
        return;
    enum call_origin origin = origin_of(call);
    unsigned account =
        find_account(call, origin == ORIGIN_PROGRAM && is_inside_xt ? ORIGIN_XT : origin);
    latest.pool = 0;
    if (account)
        allocations_set_account((uintptr_t)event_memory(&call->event), LEDGER_RECORDER, account);
}

void recorded_memory_describe(const struct hook_call *call, struct recording_call *stored)
{
    const struct call_event *event = &call->event;
    if (!event_is_among(event->kind, EVENTS_ALLOCATING | EVENTS_FREEING))
        return;
    bool has_changed_use =
        call->status == 0 && latest.pool &&
        (event->ended || event_is_among(event->kind, EVENTS_ALLOCATING | EVENTS(UNMAP)));
    stored->form = RECORDED_MEMORY;
    stored->values[0] = event->names_stream ? (uintptr_t)event->stream_handle : 0;
    stored->values[1] = (uintptr_t)event_memory(event);
    stored->values[2] = event->bytes == 0 && has_changed_use ? latest.bytes : event->bytes;
    if (has_changed_use) {
        stored->detail = latest.pool;
        stored->values[3] = total_read(&recorder_totals(latest.pool)[POOL_USE_LIVE_BYTES]);
    }
    latest.pool = 0;
}

AFTER_FORK(reset_recorded_memory)
{
    latest.pool = 0;
    last_pool = 0;
    for (size_t i = 0; i < MAX_ACCOUNTS; i++) {
        if (accounts[i])
            accounts[i] = 0;
    }
}
