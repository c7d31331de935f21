#include "shim/check/report.h"

#include "shim/check/map.h"
#include "shim/observe/observe.h"
#include "shim/observe/summary.h"
#include "shim/process/counters.h"
#include "shim/process/settings.h"
#include "tracer/site.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    MAX_FRAMES = 32,
    PROGRAM_FRAMES = 8,
    MAX_HAZARDS = 4096,
};

struct stack {
    int count;
    const void *frames[MAX_FRAMES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map ids;               /* by fingerprint */
static int hazard_count;             /* ids run from 1 */
static uint64_t counts[MAX_HAZARDS]; /* by id - 1 */
static _Atomic uint64_t unawaited_kernels;

/* Libraries that only pass a call on, and so say nothing of who made it. */
static bool is_glue(const void *frame)
{
    static const char prefixes[][12] = {"libffi",    "_ctypes",   "_cffi",
                                        "libcudart", "libnvblas", "libcublas"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        if (trace_site_is_in(frame, prefixes[i]))
            return true;
    }
    return false;
}

static void capture_stack(const void *site, struct stack *stack)
{
    int found = trace_stack_capture(site, stack->frames, MAX_FRAMES);
    int program_frames = 0;
    for (stack->count = 0; stack->count < found && program_frames < PROGRAM_FRAMES; stack->count++)
        program_frames += !is_glue(stack->frames[stack->count]);
}

/* 64-bit FNV-1a. */
static uint64_t mix(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return hash;
}

static uint64_t fingerprint(const struct hook_call *call, const struct finding *finding,
                            const struct stack *stack)
{
    const char *names[] = {call->row->symbol, finding->kind, finding->operand};
    uint64_t hash = mix(0xcbf29ce484222325, names, sizeof names);
    return mix(hash, stack->frames, (size_t)stack->count * sizeof *stack->frames);
}

/* Returns the hazard's id, or 0 if there is no room for a new one. */
static int count_sighting(uint64_t key, uint64_t *count)
{
    pthread_mutex_lock(&lock);
    int *known = map_find(&ids, key);
    if (!known && hazard_count < MAX_HAZARDS) {
        known = map_put(&ids, key, sizeof *known);
        if (known)
            *known = ++hazard_count;
    }
    int id = known ? *known : 0;
    if (id)
        *count = ++counts[id - 1];
    pthread_mutex_unlock(&lock);
    return id;
}

static void write_hazard(int id, const struct hook_call *call, const struct finding *finding,
                         const struct stack *stack)
{
    struct trace_text cause, cure;
    trace_text_init(&cause);
    trace_text_init(&cure);
    finding->explain(finding->user, &cause, &cure);

    struct trace_record record;
    trace_record_begin(&record, "hazard");
    trace_record_line(&record, "W! xtfix: hazard %d in %s:", id, call->row->symbol);
    if (record.json) {
        trace_record_int(&record, "id", id);
        trace_record_string(&record, "fn", call->row->symbol);
        trace_record_bool(&record, "certain", true);
        trace_record_int(&record, "count", 1);
        trace_record_string(&record, "operand", finding->operand);
    }
    trace_record_string(&record, "kind", finding->kind);
    trace_record_string(&record, "cause", trace_text_string(&cause));
    trace_record_string(&record, "cure", trace_text_string(&cure));
    trace_record_stack(&record, "stack", stack->frames, stack->count);
    trace_record_end(&record);
    trace_text_release(&cause);
    trace_text_release(&cure);
}

static void write_count(int id, uint64_t count, bool final)
{
    struct trace_record record;
    trace_record_begin(&record, "hazard_count");
    trace_record_line(&record, "W! xtfix: hazard %d occurred %llu times%s", id,
                      (unsigned long long)count, final ? "" : " so far");
    if (record.json) {
        trace_record_int(&record, "id", id);
        trace_record_uint(&record, "count", count);
    }
    trace_record_end(&record);
}

static void write_final_counts(void)
{
    for (int id = 1; id <= MAX_HAZARDS; id++) {
        pthread_mutex_lock(&lock);
        uint64_t count = counts[id - 1];
        pthread_mutex_unlock(&lock);
        if (count == 0)
            return;
        if (count > 1)
            write_count(id, count, true);
    }
}

static void add_summary_fields(struct trace_record *summary)
{
    trace_record_uint(summary, "unawaited_kernels", atomic_load(&unawaited_kernels));
}

static void extend_summary(void)
{
    static const struct summary_extension extension = {write_final_counts, add_summary_fields};
    static atomic_bool extended;
    if (!atomic_exchange(&extended, true))
        observe_summary_extend(&extension);
}

void report_hazard(const struct hook_call *call, const struct finding *finding)
{
    struct stack stack;
    uint64_t count = 0;
    extend_summary();
    counter_bump(COUNTER_HAZARDS);
    capture_stack(call->site, &stack);
    int id = count_sighting(fingerprint(call, finding, &stack), &count);
    if (id == 0)
        observe_warn("hazards_dropped", "no room for more hazards; the rest are only counted");
    else if (count == 1)
        write_hazard(id, call, finding, &stack);
    /* A trace that a crash cuts short still gives the count within a factor of two. */
    else if (shim_settings.log_format == LOG_JSONL && (count & (count - 1)) == 0)
        write_count(id, count, false);
}

void report_unawaited_kernels(uint64_t count)
{
    extend_summary();
    atomic_fetch_add(&unawaited_kernels, count);
}

void report_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    ids.entries = NULL;
    hazard_count = 0;
    memset(counts, 0, sizeof counts);
    atomic_store(&unawaited_kernels, 0);
}
