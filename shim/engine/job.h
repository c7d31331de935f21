/* A call as the planner sees it, and each device's share of it. Nothing here calls CUDA. */
#ifndef XTFIX_ENGINE_JOB_H
#define XTFIX_ENGINE_JOB_H

#include "shim/engine/block.h"

enum {
    CUBLAS_TILE = 128
};

/* How an operand reaches the device that computes. */
enum method {
    METHOD_NONE,     /* it is there already */
    METHOD_DRIVER,   /* by the driver's copies: managed memory, or another device's */
    METHOD_PINNED,   /* the same, but the CPU may touch it too */
    METHOD_PAGEABLE, /* through pinned bounce buffers */
    METHOD_PACKED,   /* the same, unpacking a triangle on the way */
};

struct share {
    struct box box;
    enum method methods[OPERAND_COUNT];
    uint64_t sources; /* a bit for each share whose device memory this one can copy from */
};

struct job {
    struct xt_call call; /* after job_normalise() */
    bool indivisible;    /* an input must be read to its end before any output is written */
    size_t most_kept; /* device memory up to this much stays between calls, and so costs no time */
    int share_count;
    struct share *shares;
};

/* Gives every routine three operands, of which C is the output: the B of syrk and herk is their A,
 * and the C of trsm is its B. spmm becomes symm. */
void job_normalise(struct xt_call *call);

/* Among how many of `devices` devices the output can be shared. */
int job_share_count(const struct xt_call *call, int devices);

/* One of `count` parts of the output that take about equal work and do not depend on each other. */
struct box job_share_box(const struct xt_call *call, int index, int count);

/* The size of each of `count` nearly equal parts, a whole number of cuBLAS's tiles if large. */
size_t job_part_size(size_t total, size_t count);

/* The block of an operand that has all that `box` needs of it. */
struct block job_block(const struct xt_call *call, enum xt_operand_index index,
                       const struct box *box);

/* Whether an input's terms run down its columns, so that a part of them is many short columns. */
bool job_terms_run_down(const struct xt_call *call, enum xt_operand_index index);

/* Whether B is the same matrix as A, so that one copy serves both. */
bool job_b_is_a(const struct xt_call *call);

bool job_is_in_place(const struct xt_call *call);

static inline bool job_is_rank_update(const struct xt_call *call)
{
    return call->operands[OPERAND_C].part != PART_ALL;
}

/* Whether A is symmetric or triangular. */
static inline bool job_has_side(const struct xt_call *call)
{
    return call->operands[OPERAND_A].part != PART_ALL;
}

static inline bool job_is_triangular(const struct xt_call *call)
{
    return call->family == XT_TRSM || call->family == XT_TRMM;
}

/* The axis of the output that A spans. */
static inline enum axis job_axis_of_a(const struct xt_call *call)
{
    return job_has_side(call) && call->side == CUBLAS_SIDE_RIGHT ? AXIS_N : AXIS_M;
}

/* For trsm and trmm: whether each index on that axis depends on the lower ones, not the higher. */
static inline bool job_ascends(const struct xt_call *call)
{
    bool lower = (call->uplo == CUBLAS_FILL_MODE_LOWER) == (call->transa == CUBLAS_OP_N);
    return lower == (call->side == CUBLAS_SIDE_LEFT);
}

#endif
