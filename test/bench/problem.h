/* One call to time: alpha is 1, and operands have no padding. */
#ifndef TEST_BENCH_PROBLEM_H
#define TEST_BENCH_PROBLEM_H

#include "test/bench/data.h"

struct problem {
    struct test_call call;
    enum test_memory kinds[TEST_OPERAND_COUNT];
    size_t unit;  /* bytes of a real number */
    size_t parts; /* real numbers in an element */
};

/* `routine` is a name such as zherk. herkx needs a Hermitian product, so its B is A. The flags are:
 *   a, b  transpose A, B     u  upper triangle     r  right side     z  beta is 0, not 1 */
struct problem problem_create(const char *routine, size_t m, size_t n, size_t k, const char *flags,
                              const enum test_memory *kinds);
void problem_destroy(const struct problem *problem);

/* Makes sure that a call which wrote nothing would fail the check. */
void problem_reset(const struct problem *problem);

/* Whether the output must be reset before every call, since the routine also reads it. */
bool problem_consumes_output(const struct problem *problem);

/* Checks a sample of the output. */
bool problem_is_solved(const struct problem *problem);

/* Queues the call on plain cuBLAS, which has every routine but spmm. */
cublasStatus_t problem_issue_resident(const struct problem *problem, cublasHandle_t handle);

#endif
