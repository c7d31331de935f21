#include "tracer/output/recorder.h"

#include "shim/base/counters.h"
#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/base/process.h"
#include "tracer/output/recorder_file.h"
#include "tracer/output/warning.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum state {
    STATE_OFF,
    STATE_NEW,
    STATE_OPEN,
};

enum {
    RESERVE_BYTES = 5 << 10,
    MOST_TOTALS_BYTES = 128 << 10,
    LEAST_NOTE_BYTES = 32,
    KEY_KIND_BITS = 4,
    NEAR_PLACES = 1024,
    NEAR_PROBES = 4,
};

/* The key is stored last, so a look-up takes no lock. */
struct known_note {
    _Atomic uint64_t key;
    note_ref note;
};

static const struct recorder_config *config;
static _Atomic enum state state;
static struct lock opening; /* rank 4: opening the recorder */

/* Nothing is read back from the file to find a place in it, since other processes can change it. */
static struct recorder {
    char *mapping;
    struct recording_header header;
    uint64_t epoch_ns; /* on CLOCK_MONOTONIC */
    note_ref process;
    note_ref counters;

    struct lock lock; /* rank 5: adding notes */
    size_t used[SECTION_NAMES + 1];
    size_t room[SHARE_COUNT];
    atomic_bool is_full[SHARE_COUNT];
    struct known_note *known; /* more than there can be notes */
    size_t known_count;       /* a power of two */
} recorder;

static SHIM_THREAD_LOCAL uint16_t open_call_hint;

void recorder_configure(const struct recorder_config *new_config)
{
    config = new_config;
    state = STATE_NEW;
}

bool recorder_is_open(void)
{
    return atomic_load_explicit(&state, memory_order_acquire) == STATE_OPEN;
}

bool recorder_keeps_calls(void)
{
    return recorder.header.sections[SECTION_RING].size > 0;
}

uint64_t recorder_now_ns(void)
{
    return thread_now_ns() - recorder.epoch_ns;
}

void *recorder_section(enum recording_section_id id, size_t item_size, size_t *count)
{
    *count = recorder.header.sections[id].size / item_size;
    return recorder.mapping + recorder.header.sections[id].offset;
}

_Atomic uint64_t *recorder_totals(note_ref note)
{
    return (_Atomic uint64_t *)(recorder.mapping + note + sizeof(struct recording_note));
}

_Atomic uint64_t *recorder_process_totals(void)
{
    return recorder_totals(recorder.process);
}

_Atomic uint64_t *recorder_counters(void)
{
    return recorder_totals(recorder.counters);
}

/* A lesser share takes from the one before it, and its own `room` is what it must leave there. */
static bool take_room_locked(enum recorder_share share, size_t size)
{
    bool is_lesser = share == SHARE_LESSER_FINDINGS || share == SHARE_LESSER_NAMES;
    size_t *room = &recorder.room[share - is_lesser];
    if (*room < size + (is_lesser ? recorder.room[share] : 0))
        return false;
    *room -= size;
    return true;
}

/* A section of notes starts with the total of its bytes in use, which rises once a note is whole.
 */
static note_ref append_locked(enum recorder_share share, int total_count, struct trace_text *text)
{
    enum recording_section_id id = share >= SHARE_NAMES ? SECTION_NAMES : SECTION_FACTS;
    uint32_t start = recorder.header.sections[id].offset;
    struct recording_note note = {(uint32_t)text->length, (uint32_t)total_count,
                                  recording_text_check(text->data, text->length), 0};
    if (text->incomplete || text->length > RECORDING_MAX_NOTE ||
        !take_room_locked(share, recording_note_size(&note)))
        return 0;
    note_ref ref = (note_ref)(start + sizeof(uint64_t) + recorder.used[id]);
    note.check = recording_note_check(&note, ref);
    memcpy((void *)(recorder_totals(ref) + total_count), text->data, text->length);
    memcpy(recorder.mapping + ref, &note, sizeof note);
    recorder.used[id] += recording_note_size(&note);
    total_raise((_Atomic uint64_t *)(recorder.mapping + start), recorder.used[id]);
    return ref;
}

static note_ref append(enum recorder_share share, int total_count, struct trace_record *note)
{
    trace_record_end_apart(note);
    lock_take(&recorder.lock);
    note_ref ref = append_locked(share, total_count, &note->text);
    lock_release(&recorder.lock);
    trace_text_release(&note->text);
    return ref;
}

/* NULL if the place is another key's. */
static inline struct known_note *probe(size_t at, uint64_t key, bool *is_there)
{
    struct known_note *known = &recorder.known[at & (recorder.known_count - 1)];
    uint64_t seen = atomic_load_explicit(&known->key, memory_order_acquire);
    *is_there = seen == key;
    return seen == key || seen == 0 ? known : NULL;
}

/* The key's place, or else the empty one where it would go. What each call looks up is tried in the
 * first few pages, which the processor then keeps mapped. */
static inline struct known_note *find_known(uint64_t key, bool *is_there)
{
    size_t home = recording_mix(0, key);
    struct known_note *known = NULL;
    bool is_frequent = key % (1 << KEY_KIND_BITS) <= KEY_SHORT_STACK;
    for (size_t i = 0; is_frequent && !known && i < NEAR_PROBES; i++)
        known = probe((home + i) % NEAR_PLACES, key, is_there);
    for (size_t at = home; !known; at++)
        known = probe(at, key, is_there);
    return known;
}

__attribute__((noinline, cold)) static note_ref write_note(const struct note_kind *kind,
                                                           uint64_t key, const void *thing)
{
    struct trace_record note;
    bool is_there;
    trace_record_begin_apart(&note);
    kind->describe(&note, thing);
    trace_record_end_apart(&note);
    lock_take(&recorder.lock);
    struct known_note *known = find_known(key, &is_there);
    if (!is_there && (known->note = append_locked(kind->share, kind->total_count, &note.text)))
        known->key = key;
    note_ref ref = known->note;
    lock_release(&recorder.lock);
    /* Or else the thing would be described again at each call. */
    if (!ref)
        recorder.is_full[kind->share] = true;
    trace_text_release(&note.text);
    return ref;
}

note_ref recorder_note(const struct note_kind *kind, uint64_t identity, const void *thing)
{
    uint64_t key = identity << KEY_KIND_BITS | kind->key;
    bool is_there;
    const struct known_note *known = find_known(key, &is_there);
    if (is_there)
        return known->note;
    return recorder.is_full[kind->share] ? 0 : write_note(kind, key, thing);
}

/* The seal is the place's own, and says that it is being written. */
static inline void fill_claimed(_Atomic uint64_t *place, const void *block, size_t size)
{
    uint64_t seal;
    memcpy(&seal, block, sizeof seal);
    memcpy((void *)(place + 1), (const char *)block + sizeof seal, size - sizeof seal);
    atomic_store_explicit(place, seal, memory_order_release);
}

void recorder_store(void *place, const void *block, size_t size)
{
    if (atomic_exchange((_Atomic uint64_t *)place, SEAL_WRITING) != SEAL_WRITING)
        fill_claimed(place, block, size);
}

/* Whose each open call is, kept apart from the file so that threads may read it at any time. */
static _Atomic int open_call_threads[RECORDER_MOST_PLACES];

struct recording_call *recorder_begin_call(struct recording_call *call)
{
    size_t count;
    struct recording_call *places = recorder_section(SECTION_OPEN_CALLS, sizeof *places, &count);
    call->seal = recording_seal_of(call, sizeof *call);
    /* Threads start far apart, and each then keeps to its own cache lines. */
    if (open_call_hint == 0 || open_call_hint > count)
        open_call_hint = (uint16_t)(recording_mix(0, call->thread) % count + 1);
    for (size_t tried = 0, at = open_call_hint - 1U; tried < count; tried++, at++) {
        at = at < count ? at : 0;
        int nobody = 0;
        if (!atomic_compare_exchange_strong(&open_call_threads[at], &nobody, (int)call->thread))
            continue;
        if (!call->inside)
            open_call_hint = (uint16_t)(at + 1);
        atomic_store_explicit((_Atomic uint64_t *)&places[at], SEAL_WRITING, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        fill_claimed((_Atomic uint64_t *)&places[at], call, sizeof *call);
        return &places[at];
    }
    total_add(&recorder_process_totals()[PROCESS_LOST_OPEN_CALLS], 1);
    return NULL;
}

void recorder_end_call(struct recording_call *place)
{
    size_t count;
    struct recording_call *places = recorder_section(SECTION_OPEN_CALLS, sizeof *places, &count);
    size_t at = ((uintptr_t)place - (uintptr_t)places) / sizeof *places;
    /* A place outside the section is from before a fork. */
    if (at >= count ||
        atomic_load_explicit(&open_call_threads[at], memory_order_relaxed) != thread_id())
        return;
    atomic_store_explicit((_Atomic uint64_t *)place, SEAL_FREE, memory_order_relaxed);
    atomic_store_explicit(&open_call_threads[at], 0, memory_order_release);
}

void recorder_abandon_calls(void)
{
    size_t count;
    struct recording_call *places = recorder_section(SECTION_OPEN_CALLS, sizeof *places, &count);
    for (size_t at = 0; at < count; at++)
        recorder_end_call(&places[at]);
}

void recorder_add_to_ring(struct recording_call *call)
{
    size_t count;
    struct recording_call *ring = recorder_section(SECTION_RING, sizeof *ring, &count);
    call->number = total_add(&recorder_process_totals()[PROCESS_RING_CALLS], 1);
    call->seal = recording_seal_of(call, sizeof *call);
    size_t at = (call->number - 1) % count;
    recorder_store(&ring[at], call, sizeof *call);
    /* The next call would wait for that memory, which has long left the CPU's cache. */
    __builtin_prefetch(&ring[at + 1], 1);
    __builtin_prefetch((char *)&ring[at + 1] + sizeof *ring / 2, 1);
}

note_ref recorder_add_finding(const char *type, enum recorder_share share,
                              void (*describe)(struct trace_record *note, const void *thing),
                              const void *thing)
{
    if (!recorder_open())
        return 0;
    struct trace_record note;
    trace_record_begin_apart(&note);
    trace_record_string(&note, "type", type);
    trace_record_int(&note, "tid", thread_id());
    trace_record_uint(&note, "time_us", (recorder.header.epoch_ns + recorder_now_ns()) / 1000);
    describe(&note, thing);
    note_ref finding = append(share, FINDING_TOTALS, &note);
    if (!finding)
        total_add(&recorder_process_totals()[PROCESS_LOST_FINDINGS], 1);
    recorder_count_finding(finding, 1);
    return finding;
}

void recorder_count_finding(note_ref finding, uint64_t count)
{
    if (finding && recorder_is_open())
        total_raise(&recorder_totals(finding)[FINDING_COUNT], count);
}

void recorder_note_exit(int status)
{
    /* A child that vfork or clone made has the mapping, and has run no fork handler. */
    if (!recorder_is_open() || getpid() != (pid_t)recorder.header.pid)
        return;
    total_raise(&recorder_process_totals()[PROCESS_LATEST_NS], recorder_now_ns());
    total_raise(&recorder_process_totals()[PROCESS_EXIT], (status & 0xff) + 1U);
}

static void copy_counter(enum counter counter)
{
    if (recorder_is_open())
        total_raise(&recorder_counters()[counter], (uint64_t)counter_read(counter));
}

static void divide_room(void)
{
    const struct recording_section *sections = recorder.header.sections;
    size_t facts = sections[SECTION_FACTS].size - sizeof(uint64_t);
    size_t names = recorder_keeps_calls() ? sections[SECTION_NAMES].size - sizeof(uint64_t) : 0;
    size_t totals = facts / 16 * 7 < MOST_TOTALS_BYTES ? facts / 16 * 7 : MOST_TOTALS_BYTES;
    size_t reserve = facts / 16 > RESERVE_BYTES ? facts / 16 : RESERVE_BYTES;
    size_t *room = recorder.room;
    room[SHARE_RESERVE] = reserve;
    room[SHARE_TOTALS] = totals;
    room[SHARE_FINDINGS] = facts - totals - reserve;
    room[SHARE_LESSER_FINDINGS] = room[SHARE_FINDINGS] / 2;
    room[SHARE_NAMES] = names;
    room[SHARE_LESSER_NAMES] = names / 3;
}

static bool make_index(void)
{
    const struct recording_section *sections = recorder.header.sections;
    size_t most = (sections[SECTION_FACTS].size + sections[SECTION_NAMES].size) / LEAST_NOTE_BYTES;
    for (recorder.known_count = 1; recorder.known_count < most + most / 2;)
        recorder.known_count *= 2;
    recorder.known =
        mmap(NULL, recorder.known_count * sizeof *recorder.known, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return recorder.known != MAP_FAILED;
}

/* So that a reader can tell a free place from one that damage has zeroed. */
static void free_places(enum recording_section_id id, size_t item_size)
{
    size_t count;
    char *places = recorder_section(id, item_size, &count);
    for (size_t i = 0; i < count; i++)
        *(uint64_t *)(places + i * item_size) = SEAL_FREE;
}

/* The command line may be too long for a small file once it is escaped. */
static note_ref add_process(bool is_introduced)
{
    struct trace_record note;
    struct process_identity identity = process_identify("self");
    trace_record_begin_apart(&note);
    trace_record_string(&note, "type", "process");
    if (is_introduced)
        config->introduce(&note);
    trace_record_string(&note, "pid_space", identity.space);
    trace_record_uint(&note, "started_ticks", identity.started_ticks);
    trace_record_pointer(&note, "mapped_at", recorder.mapping);
    return append(SHARE_RESERVE, PROCESS_TOTALS, &note);
}

static note_ref add_counters(void)
{
    struct trace_record note;
    trace_record_begin_apart(&note);
    trace_record_string(&note, "type", "counters");
    trace_record_open_list(&note, "names");
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        trace_record_string(&note, NULL, counter_name(counter));
    trace_record_close(&note);
    return append(SHARE_RESERVE, COUNTER_COUNT, &note);
}

static void prepare(char *mapping)
{
    recorder.mapping = mapping;
    memset(recorder.used, 0, sizeof recorder.used);
    divide_room();
    free_places(SECTION_OPEN_CALLS, sizeof(struct recording_call));
    free_places(SECTION_STREAMS, sizeof(struct recording_stream));
    recorder.counters = add_counters();
    recorder.process = add_process(true);
    if (!recorder.process)
        recorder.process = add_process(false);
}

/* Returns why it could not, or NULL. */
static const char *open_file(struct trace_text *path)
{
    if (config->privileged)
        return "a privileged process takes no path";
    recorder =
        (struct recorder){.header = recorder_file_plan(config->size), .epoch_ns = thread_now_ns()};
    if (!make_index())
        return "there is no memory for its index";
    return recorder_file_create(config->pattern, &recorder.header, prepare, path);
}

__attribute__((noinline, cold)) static void open_once(void)
{
    int saved_errno = errno;
    struct trace_text path;
    const char *cause = NULL;
    trace_text_init(&path);
    lock_take(&opening);
    if (state == STATE_NEW) {
        cause = open_file(&path);
        state = cause ? STATE_OFF : STATE_OPEN;
        counters_listen(copy_counter);
        for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
            copy_counter(counter);
    }
    lock_release(&opening);
    if (cause)
        warning_printf("recorder", "cannot open the recording %.300s: %s; nothing is recorded",
                       path.length > 0 ? trace_text_string(&path) : config->pattern, cause);
    trace_text_release(&path);
    errno = saved_errno;
}

bool recorder_open(void)
{
    if (__builtin_expect(atomic_load_explicit(&state, memory_order_acquire) == STATE_NEW, 0))
        open_once();
    return recorder_is_open();
}

/* A signal handler may have forked in the middle of a write, which then goes on. So the parent's
 * file is covered with private memory, and all that leads to it stays until there is another. */
AFTER_FORK(reset_recorder)
{
    if (!config)
        return;
    if (state == STATE_OPEN)
        (void)mmap(recorder.mapping, recorder.header.size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    lock_reset(&opening);
    lock_reset(&recorder.lock);
    memset(open_call_threads, 0, sizeof open_call_threads);
    state = STATE_NEW;
}
