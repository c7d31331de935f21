#include "shim/process/counters.h"

#include <stdatomic.h>

static const char names[COUNTER_COUNT][20] = {
    [COUNTER_FORWARD] = "forward",
    [COUNTER_CONVERT] = "convert",
    [COUNTER_OWNER] = "owner",
    [COUNTER_HOST] = "host",
    [COUNTER_GRANT] = "grant",
    [COUNTER_FAST] = "fast",
    [COUNTER_REFUSED] = "refused",
    [COUNTER_XT_CALLS] = "xt_calls",
    [COUNTER_FAILED] = "failed",
    [COUNTER_WAITS] = "waits",
    [COUNTER_TIMEOUTS] = "timeouts",
    [COUNTER_CONTEXTS_RESTORED] = "contexts_restored",
    [COUNTER_ALLOCATIONS] = "allocations",
    [COUNTER_FREES] = "frees",
    [COUNTER_LEGACY] = "legacy",
    [COUNTER_HAZARDS] = "hazards",
    [COUNTER_WARNINGS] = "warnings",
};

static _Alignas(64) atomic_llong counts[COUNTER_COUNT];

long long counter_bump(enum counter counter)
{
    return atomic_fetch_add_explicit(&counts[counter], 1, memory_order_relaxed) + 1;
}

long long counter_read(enum counter counter)
{
    return atomic_load_explicit(&counts[counter], memory_order_relaxed);
}

const char *counter_name(enum counter counter)
{
    return names[counter];
}

void counters_after_fork(void)
{
    for (int i = 0; i < COUNTER_COUNT; i++)
        atomic_store(&counts[i], 0);
}
