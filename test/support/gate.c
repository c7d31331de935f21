#include "test/support/gate.h"

#include "test/support/check.h"

static const double poll_seconds = 0.0005;
/* Long enough that a shim which waits for something else overtakes the gated work. */
static const double lag_seconds = 0.02;

/* The race with Xt's write is the purpose. */
__attribute__((no_sanitize("thread"), noinline)) static double peek(const volatile double *value)
{
    return *value;
}

static bool gate_may_open(struct test_gate *gate)
{
    if (atomic_load(&gate->open))
        return true;
    if (gate->opens_on_change && peek(gate->opens_on_change) != gate->value_before)
        return true;
    if (gate->opens_when_awaited && test_counter("waits") > gate->waits_before) {
        test_sleep(lag_seconds);
        return true;
    }
    gate->expired = test_seconds() > gate->deadline;
    return gate->expired;
}

static void gate_hold(void *argument)
{
    struct test_gate *gate = argument;
    while (!gate_may_open(gate))
        test_sleep(poll_seconds);
    atomic_store(&gate->passed, true);
}

void test_gate_close(struct test_gate *gate, CUstream stream)
{
    gate->waits_before = test_counter("waits");
    gate->value_before = gate->opens_on_change ? *gate->opens_on_change : 0;
    gate->deadline = test_seconds() + (gate->limit > 0 ? gate->limit : 20);
    atomic_store(&gate->open, false);
    atomic_store(&gate->passed, false);
    CHECK_OK(cuLaunchHostFunc(stream, gate_hold, gate));
}

void test_gate_open(struct test_gate *gate)
{
    atomic_store(&gate->open, true);
    while (test_gate_is_closed(gate))
        test_sleep(poll_seconds);
}

bool test_gate_is_closed(const struct test_gate *gate)
{
    return !atomic_load(&gate->passed);
}
