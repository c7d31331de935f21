/* The counts behind xtfix_counter(); include/xtfix.h says what each means. */
#ifndef XTFIX_PROCESS_COUNTERS_H
#define XTFIX_PROCESS_COUNTERS_H

#include <stdatomic.h>

enum counter {
    /* The seven paths come first, in the order of enum xt_path. */
    COUNTER_FORWARD,
    COUNTER_CONVERT,
    COUNTER_OWNER,
    COUNTER_HOST,
    COUNTER_GRANT,
    COUNTER_FAST,
    COUNTER_REFUSED,
    COUNTER_XT_CALLS,
    COUNTER_FAILED,
    COUNTER_WAITS,
    COUNTER_TIMEOUTS,
    COUNTER_CONTEXTS_RESTORED,
    COUNTER_ALLOCATIONS,
    COUNTER_FREES,
    COUNTER_LEGACY,
    COUNTER_HAZARDS,
    COUNTER_WARNINGS,
    COUNTER_COUNT,
};

enum {
    COUNTER_STRIPES = 32
};

/* A count is the sum over these. */
extern struct counter_stripe {
    _Alignas(64) atomic_llong counts[COUNTER_COUNT];
} counter_stripes[COUNTER_STRIPES];

/* For a count that changes too often for counter_bump. The caller has a lock for each stripe. */
static inline void counter_add_locked(int stripe, enum counter counter, int change)
{
    atomic_llong *count = &counter_stripes[stripe].counts[counter];
    long long before = atomic_load_explicit(count, memory_order_relaxed);
    atomic_store_explicit(count, before + change, memory_order_relaxed);
}

void counter_bump(enum counter counter);
long long counter_read(enum counter counter);
const char *counter_name(enum counter counter);
void counters_after_fork(void);

#endif
