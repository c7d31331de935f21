#include "shim/process/counters.h"

#include <string.h>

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

struct counter_stripe counter_stripes[COUNTER_STRIPES];

void counter_bump(enum counter counter)
{
    atomic_fetch_add_explicit(&counter_stripes[0].counts[counter], 1, memory_order_relaxed);
}

long long counter_read(enum counter counter)
{
    long long sum = 0;
    for (int i = 0; i < COUNTER_STRIPES; i++)
        sum += atomic_load_explicit(&counter_stripes[i].counts[counter], memory_order_relaxed);
    return sum;
}

const char *counter_name(enum counter counter)
{
    return names[counter];
}

void counters_after_fork(void)
{
    memset(counter_stripes, 0, sizeof counter_stripes);
}
