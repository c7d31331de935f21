#include "tracer/decode/recorded_calls.h"

#include "shim/base/fork.h"
#include "shim/base/settings.h"
#include "shim/base/thread.h"
#include "tracer/decode/names.h"
#include "tracer/decode/recorded_memory.h"
#include "tracer/decode/recorded_work.h"
#include "tracer/decode/recorded_xt.h"
#include "tracer/decode/traced_call.h"
#include "tracer/output/recorder_stacks.h"

enum {
    /* Threads share the time of the latest call, so they seldom write it. */
    LATEST_STEP_NS = 1000 * 1000
};

/* The thread's outermost open call. */
static SHIM_THREAD_LOCAL struct {
    uintptr_t frame; /* 0 for none */
    note_ref function;
    note_ref library_stack; /* of a call that is not the driver's, which the calls inside share */
    bool is_xt;
    bool has_queued_work;
} outer;

/* The status of the thread's newest call in the ring plus 1, if that is a poll; else 0. */
static SHIM_THREAD_LOCAL uint16_t latest_poll;

void recorded_subscribe(void)
{
    bool is_on = settings_records(&shim_settings);
    if (is_on)
        recorded_memory_start();
    events_subscribe(SUBSCRIBER_RECORDER, is_on ? EVENTS_ALL | EVENTS(XT_ROUTINE) : 0);
}

static void describe_function(struct trace_record *note, const void *thing)
{
    const struct hook_row *row = thing;
    trace_record_string(note, "type", "function");
    trace_record_string(note, "fn", row ? row->symbol : "(other)");
    trace_record_string(note, "class", row ? name_of_class(row) : NULL);
}

static note_ref note_of_function(const struct hook_call *call)
{
    static const struct note_kind own = {KEY_FUNCTION, SHARE_TOTALS, FUNCTION_TOTALS,
                                         describe_function};
    static const struct note_kind shared = {KEY_FUNCTION, SHARE_RESERVE, FUNCTION_TOTALS,
                                            describe_function};
    note_ref function = recorder_note(&own, call->id, call->row);
    return function ? function : recorder_note(&shared, HOOK_COUNT, NULL);
}

static void describe_status(struct trace_record *note, const void *call)
{
    trace_record_string(note, "status", name_of_status(call));
}

static note_ref note_of_status(const struct hook_call *call)
{
    static const struct note_kind kind = {KEY_STATUS, SHARE_NAMES, 0, describe_status};
    return recorder_note(&kind, (uint64_t)call->row->library << 32 | (uint32_t)call->status, call);
}

static note_ref note_of_stack(const struct hook_call *call)
{
    /* These never wait, and take a tenth of the time that a stack does. */
    const event_set brief = EVENTS_BETWEEN(CONTEXT_SET, CONTEXT_POP);
    if (outer.frame && outer.library_stack)
        return outer.library_stack;
    return event_is_among(call->event.kind, brief) ? 0 : recorder_stack(stack_capture(call->site));
}

/* What entry and return have in common. */
static void describe_call(struct hook_call *call, struct recording_call *stored)
{
    *stored = (struct recording_call){
        .started_ns = call->recorded.started_ns,
        .thread = (uint32_t)thread_id(),
        .function = call->recorded.function,
        .stack = call->recorded.stack,
        .inside = outer.frame == (uintptr_t)call ? 0 : outer.function,
    };
    if (call->event.kind == EVENT_XT_ROUTINE)
        recorded_xt_describe(call, stored);
    else
        recorded_work_describe(call, stored);
}

/* A call that is no deeper in the stack than the open one comes after a longjmp out of that. */
static void forget_abandoned_calls(const struct hook_call *call)
{
    if (outer.frame && (uintptr_t)(call + 1) > outer.frame) {
        recorder_abandon_calls();
        outer.frame = 0;
    }
}

void recorded_enter(struct hook_call *call)
{
    call->recorded = (struct recorded_call){0};
    if (call->row->flags & HOOK_LOOKUP || !recorder_open())
        return;
    forget_abandoned_calls(call);
    recorded_memory_enter(call);
    if ((outer.frame && outer.is_xt) || origin_of(call) != ORIGIN_PROGRAM)
        return;
    call->recorded.function = note_of_function(call);
    if (recorder_keeps_calls())
        call->recorded.stack = note_of_stack(call);
    call->recorded.started_ns = recorder_now_ns();
    if (!outer.frame && call->recorded.function) {
        outer.function = call->recorded.function;
        outer.library_stack = hook_is_driver(call) ? 0 : call->recorded.stack;
        outer.is_xt = call->row->flags & HOOK_XT;
        outer.has_queued_work = false;
        outer.frame = (uintptr_t)call;
    }
    if (call->recorded.function && recorder_keeps_calls()) {
        struct recording_call stored;
        recorded_work_begin(call);
        describe_call(call, &stored);
        call->recorded.place = recorder_begin_call(&stored);
    }
}

static void count(const struct hook_call *call, uint64_t now_ns)
{
    _Atomic uint64_t *totals = recorder_totals(call->recorded.function);
    _Atomic uint64_t *latest = &recorder_process_totals()[PROCESS_LATEST_NS];
    uint64_t duration_ns = now_ns - call->recorded.started_ns;
    total_add(&totals[FUNCTION_CALLS], 1);
    total_add(&totals[FUNCTION_NS], duration_ns);
    total_raise(&totals[FUNCTION_LONGEST_NS], duration_ns);
    if (traced_call_has_failed(call))
        total_add(&totals[FUNCTION_FAILED], 1);
    if (now_ns > total_read(latest) + LATEST_STEP_NS)
        total_raise(latest, now_ns);
}

/* A loop of polls would flush the ring, so only a change in their answer goes there. */
static bool is_repeated_poll(const struct hook_call *call)
{
    uint16_t before = latest_poll;
    latest_poll = call->row->flags & HOOK_POLL ? (uint16_t)(call->status + 1) : 0;
    return latest_poll != 0 && latest_poll == before;
}

static void keep(struct hook_call *call, uint64_t now_ns)
{
    struct recording_call stored;
    describe_call(call, &stored);
    stored.duration_ns = now_ns - stored.started_ns;
    stored.code = call->status;
    stored.status = note_of_status(call);
    /* The kernels inside a cuBLAS call stand for it, where the hooks see them. */
    bool is_represented = call->event.kind == EVENT_BLAS && outer.has_queued_work;
    bool is_work = !is_represented && recorded_work_end(call, &stored);
    outer.has_queued_work |= is_work;
    recorded_memory_describe(call, &stored);
    if (is_repeated_poll(call))
        return;
    recorder_add_to_ring(&stored);
    if (is_work)
        recorded_work_keep(call, &stored);
}

void recorded_leave(struct hook_call *call)
{
    if (!recorder_is_open())
        return;
    recorded_memory_leave(call, outer.frame && outer.is_xt);
    if (!call->recorded.function)
        return;
    uint64_t now_ns = recorder_now_ns();
    count(call, now_ns);
    if (recorder_keeps_calls())
        keep(call, now_ns);
    if (call->recorded.place)
        recorder_end_call(call->recorded.place);
    if (outer.frame == (uintptr_t)call)
        outer.frame = 0;
}

AFTER_FORK(reset_recorded_calls)
{
    outer.frame = 0;
}
