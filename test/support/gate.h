/* A gate holds a stream back, which turns a race into a fixed order. A late writer is a gate with
 * a fill or a copy queued behind it:
 *
 *     struct test_gate gate = {.opens_when_awaited = true};
 *     test_gate_close(&gate, stream);
 *     test_launch_fill(fill, stream, a, 2.0, count);
 *     status = cublasXtDgemm(...);    // stock Xt overtakes the fill; the shim's wait lets it run
 *     test_gate_open(&gate);
 */
#ifndef TEST_SUPPORT_GATE_H
#define TEST_SUPPORT_GATE_H

#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>

struct test_gate {
    /* Ways in which the gate opens by itself. */
    bool opens_when_awaited;       /* a little after the shim's "waits" counter has risen */
    const double *opens_on_change; /* when this host value changes, as Xt's output does */
    double limit;                  /* after this many seconds; 0 means 20 */

    /* Set once the gate has opened: whether it was the limit that opened it. */
    bool expired;

    long long waits_before;
    double value_before;
    double deadline;
    atomic_bool open;
    atomic_bool passed;
};

void test_gate_close(struct test_gate *gate, CUstream stream);
/* Returns when the stream has passed the gate, which may then go out of scope. */
void test_gate_open(struct test_gate *gate);
bool test_gate_is_closed(const struct test_gate *gate);

#endif
