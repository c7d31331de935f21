/* One call on random, padded operands, large enough for the fast path to cut it up. */
#ifndef TEST_FAST_TRIAL_H
#define TEST_FAST_TRIAL_H

#include "test/scenarios/scenario.h"
#include "test/support/routine.h"

struct trial {
    struct test_call before; /* on host copies of the operands as they start */
    struct test_call call;
    struct test_buffer buffers[TEST_OPERAND_COUNT]; /* empty where unused or the same as another */
};

/* `words` are ROUTINE, MxNxK, FLAGS and PLACES, as in dgemm/300x200x100/ab/pageable,pool@1,pinned.
 * One size or place stands for all three. The flags are:
 *   a, b  transpose A, B     u  upper triangle     r  right side     z  beta is 0
 *   s     B is the same matrix as A, as herkx needs  i  C is the same matrix as B */
struct trial trial_create(const char *const *words);
void trial_destroy(struct trial *trial);

/* Puts the output back as it started. */
void trial_reload(const struct trial *trial);

/* Checks a lattice of the output against the reference, and that nothing else in it changed. */
bool trial_is_right(const struct trial *trial);
bool trial_is_untouched(const struct trial *trial);

/* Makes the call: "right", "wrong" or "error". */
const char *trial_run(const struct trial *trial, cublasXtHandle_t handle);

#endif
