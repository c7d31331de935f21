/* Work on a product's operand that is queued, and held back, before the Xt call. */
#ifndef TEST_SCENARIOS_LATE_H
#define TEST_SCENARIOS_LATE_H

#include "test/scenarios/scenario.h"

enum late_action {
    LATE_WRITE_A,
    LATE_READ_C,
    LATE_NOTHING
};

struct late_work {
    enum late_action action;
    const struct test_product *product;
    struct test_gate gate;

    CUcontext context;
    CUfunction fill;
    CUstream stream;
    bool owns_stream;
    struct test_buffer copy_of_c;
    struct test_worker other_thread;
};

/* Does all that might wait for the device or disturb a capture. The work will run in the context
 * that is now current. A writer's A is zero until it has run. */
void late_prepare(struct late_work *late, enum late_action action,
                  const struct test_product *product);
/* Queues the work on a stream of this kind: blocking, nonblocking, destroyed, legacy, per_thread
 * or other_thread (that thread's per-thread stream). */
void late_queue(struct late_work *late, const char *kind);
void late_queue_on(struct late_work *late, CUstream stream);
/* Lets the work run, and gives the verdict on it and on the product. */
const char *late_finish(struct late_work *late, cublasStatus_t status);

#endif
