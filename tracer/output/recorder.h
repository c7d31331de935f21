/* The flight recorder: a mapped file that is current at every instant. Once a thing has its note,
 * recording it takes no lock, system call or formatting. */
#ifndef XTFIX_TRACER_OUTPUT_RECORDER_H
#define XTFIX_TRACER_OUTPUT_RECORDER_H

#include "tracer/output/record.h"
#include "tracer/output/recording.h"

#include <stdatomic.h>

struct recorder_config {
    const char *pattern;
    size_t size;
    bool privileged;                                /* a path is not to be trusted */
    void (*introduce)(struct trace_record *record); /* fills in the "process" fact */
};

/* Opens nothing yet. Without this call, nothing is ever recorded. */
void recorder_configure(const struct recorder_config *config);

/* Whether the process has a file. The first call makes it, or warns that it cannot. */
bool recorder_open(void);
bool recorder_is_open(void);

/* The rest of this file is for an open recorder, up to the findings. */

/* False where the totals alone are kept. */
bool recorder_keeps_calls(void);

uint64_t recorder_now_ns(void);
void *recorder_section(enum recording_section_id id, size_t item_size, size_t *count);

/* A note's offset in the file; 0 for none. */
typedef uint32_t note_ref;

/* Where a note goes. Each has a share of the file, so that none crowds out the others. */
enum recorder_share {
    SHARE_RESERVE, /* facts of which there are few */
    SHARE_TOTALS,
    SHARE_FINDINGS,
    SHARE_LESSER_FINDINGS,
    SHARE_NAMES,
    SHARE_LESSER_NAMES,
    SHARE_COUNT,
};

enum recorder_key_kind {
    KEY_FUNCTION = 1,
    KEY_STATUS,
    KEY_KERNEL,
    KEY_POOL,
    KEY_PATH,
    KEY_ROUTINE,
    KEY_STACK,
    KEY_SHORT_STACK,
    /* The rest are looked up only while another note is written. */
    KEY_FRAME,
    KEY_SCRIPT_FRAME,
    KEY_MODULE,
    KEY_MODULE_FACT,
};

struct note_kind {
    enum recorder_key_kind key;
    enum recorder_share share;
    int total_count;
    void (*describe)(struct trace_record *note, const void *thing);
};

/* The one note of the thing that the low 60 bits of `identity` stand for, written now if it is
 * new. 0 if there is no room for it. Hold no lock around it. */
note_ref recorder_note(const struct note_kind *kind, uint64_t identity, const void *thing);

/* Indexed by the enumerations of recording.h. */
_Atomic uint64_t *recorder_totals(note_ref note);
_Atomic uint64_t *recorder_process_totals(void);

/* For allocations and frees, which counter_bump() does not count. */
_Atomic uint64_t *recorder_counters(void);

static inline uint64_t total_read(const _Atomic uint64_t *total)
{
    return atomic_load_explicit(total, memory_order_acquire) / RECORDING_TOTAL_UNIT;
}

/* Returns the sum. */
static inline uint64_t total_add(_Atomic uint64_t *total, uint64_t amount)
{
    uint64_t step;
    uint64_t sum;
    if (__builtin_mul_overflow(amount, RECORDING_TOTAL_UNIT, &step) ||
        __builtin_add_overflow(atomic_fetch_add(total, step), step, &sum))
        *total = sum = RECORDING_TOTAL_MAX;
    return sum / RECORDING_TOTAL_UNIT;
}

static inline uint64_t total_subtract(_Atomic uint64_t *total, uint64_t amount)
{
    uint64_t step = amount * RECORDING_TOTAL_UNIT;
    return (atomic_fetch_sub(total, step) - step) / RECORDING_TOTAL_UNIT;
}

/* Returns whether the total rose. */
static inline bool total_raise(_Atomic uint64_t *total, uint64_t value)
{
    uint64_t raised = value * RECORDING_TOTAL_UNIT;
    for (uint64_t seen = atomic_load_explicit(total, memory_order_relaxed); seen < raised;) {
        if (atomic_compare_exchange_weak(total, &seen, raised))
            return true;
    }
    return false;
}

/* Copies a block, which has its seal, into the file. Nothing is written if another thread is still
 * writing to that place. */
void recorder_store(void *place, const void *block, size_t size);

/* These seal the call. The first returns its place, or NULL if there is none. */
struct recording_call *recorder_begin_call(struct recording_call *call);
void recorder_add_to_ring(struct recording_call *call);

void recorder_end_call(struct recording_call *place);

/* Frees the places of the calls that this thread has left by longjmp. */
void recorder_abandon_calls(void);

/* Findings: these may be called in any process. `describe` adds the fields of a trace's record. */
note_ref recorder_add_finding(const char *type, enum recorder_share share,
                              void (*describe)(struct trace_record *note, const void *thing),
                              const void *thing);
void recorder_count_finding(note_ref finding, uint64_t count);

void recorder_note_exit(int status);

#endif
