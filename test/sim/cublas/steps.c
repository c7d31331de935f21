/* How each family computes one tile of its output from blocks of its inputs. */
#include "test/sim/cublas/xt.h"

/* A block of op(matrix), as stored, with the operation that gives it. */
struct factor {
    struct matrix matrix;
    cublasOperation_t operation;
};

static struct factor block_of(const struct tile *tile, struct matrix matrix,
                              cublasOperation_t operation, int64_t row, int64_t column)
{
    bool plain = operation == CUBLAS_OP_N;
    return (struct factor){
        problem_offset(tile->problem, matrix, plain ? row : column, plain ? column : row),
        operation};
}

static int64_t depth_at(const struct tile *tile, int64_t start, int64_t total)
{
    return total - start < tile->block ? total - start : tile->block;
}

static cublasStatus_t add_product(struct tile *tile, double complex alpha, struct factor left,
                                  struct factor right, int64_t depth)
{
    return worker_step(tile, (struct problem){.family = CUBLASXT_GEMM,
                                              .type = tile->problem->type,
                                              .transa = left.operation,
                                              .transb = right.operation,
                                              .k = depth,
                                              .alpha = alpha,
                                              .a = left.matrix,
                                              .b = right.matrix});
}

static cublasStatus_t gemm_step(struct tile *tile, int64_t at, int64_t depth)
{
    const struct problem *p = tile->problem;
    return add_product(tile, p->alpha, block_of(tile, p->a, p->transa, tile->row, at),
                       block_of(tile, p->b, p->transb, at, tile->column), depth);
}

static cublasStatus_t rank_k_step(struct tile *tile, int64_t at, int64_t depth)
{
    const struct problem *p = tile->problem;
    cublasOperation_t first = p->transa == CUBLAS_OP_N ? CUBLAS_OP_N : problem_mirror(p);
    cublasOperation_t second = p->transa == CUBLAS_OP_N ? problem_mirror(p) : CUBLAS_OP_N;
    struct matrix other = problem_uses(p, B_OPERAND) ? p->b : p->a;
    struct factor a = block_of(tile, p->a, first, tile->row, at);
    struct factor b = block_of(tile, other, first, tile->row, at);
    if (tile->row == tile->column) {
        struct problem step = *p;
        step.k = depth;
        step.a = a.matrix;
        step.b = b.matrix;
        return worker_step(tile, step);
    }
    TRY(add_product(tile, p->alpha, a, block_of(tile, other, second, at, tile->column), depth));
    if (p->family != CUBLASXT_SYR2K && p->family != CUBLASXT_HER2K)
        return CUBLAS_STATUS_SUCCESS;
    return add_product(tile, problem_is_hermitian(p) ? conj(p->alpha) : p->alpha, b,
                       block_of(tile, p->a, second, at, tile->column), depth);
}

static cublasStatus_t sum_over_k(struct tile *tile)
{
    const struct problem *p = tile->problem;
    int64_t at = 0;
    do {
        TRY((problem_is_rank_k(p) ? rank_k_step : gemm_step)(tile, at, depth_at(tile, at, p->k)));
        at += tile->block;
    } while (at < p->k);
    return CUBLAS_STATUS_SUCCESS;
}

/* The other families have a square A on one side. This is where the tile meets its diagonal. */
static int64_t diagonal_of(const struct tile *tile)
{
    return tile->problem->side == CUBLAS_SIDE_LEFT ? tile->row : tile->column;
}

static cublasStatus_t diagonal_step(struct tile *tile, double complex alpha)
{
    struct problem step = *tile->problem;
    step.alpha = alpha;
    step.a = problem_offset(&step, step.a, diagonal_of(tile), diagonal_of(tile));
    step.b = problem_offset(&step, step.b, tile->row, tile->column);
    return worker_step(tile, step);
}

static struct factor square_block(const struct tile *tile, int64_t row, int64_t column)
{
    const struct problem *p = tile->problem;
    if (problem_is_triangular(p))
        return block_of(tile, p->a, p->transa, row, column);
    bool stored = (row < column) == (p->uplo == CUBLAS_FILL_MODE_UPPER);
    return block_of(tile, p->a, stored ? CUBLAS_OP_N : problem_mirror(p), row, column);
}

/* Whether a triangle's blocks that touch a tile come after the diagonal one. */
static bool terms_follow_diagonal(const struct problem *p)
{
    bool upper = (p->uplo == CUBLAS_FILL_MODE_UPPER) == (p->transa == CUBLAS_OP_N);
    return upper == (p->side == CUBLAS_SIDE_LEFT);
}

static cublasStatus_t off_diagonal_steps(struct tile *tile, double complex alpha, struct matrix b)
{
    const struct problem *p = tile->problem;
    int64_t order = problem_shape(p, A_OPERAND).rows, diagonal = diagonal_of(tile);
    for (int64_t at = 0; at < order; at += tile->block) {
        if (at == diagonal ||
            (problem_is_triangular(p) && (at > diagonal) != terms_follow_diagonal(p)))
            continue;
        int64_t depth = depth_at(tile, at, order);
        if (p->side == CUBLAS_SIDE_LEFT)
            TRY(add_product(tile, alpha, square_block(tile, diagonal, at),
                            block_of(tile, b, CUBLAS_OP_N, at, tile->column), depth));
        else
            TRY(add_product(tile, alpha, block_of(tile, b, CUBLAS_OP_N, tile->row, at),
                            square_block(tile, at, diagonal), depth));
    }
    return CUBLAS_STATUS_SUCCESS;
}

/* trsm needs its terms solved already, and trmm in place needs them not yet overwritten. */
bool steps_run_backwards(const struct problem *problem)
{
    return problem_is_triangular(problem) &&
           terms_follow_diagonal(problem) == (problem->family == CUBLASXT_TRSM);
}

cublasStatus_t steps_compute(struct tile *tile)
{
    const struct problem *p = tile->problem;
    if (p->family == CUBLASXT_GEMM || problem_is_rank_k(p))
        return sum_over_k(tile);
    if (p->family != CUBLASXT_TRSM) {
        TRY(diagonal_step(tile, p->alpha));
        return off_diagonal_steps(tile, p->alpha, p->b);
    }
    /* Whichever step comes first scales the tile by alpha. */
    tile->beta = p->alpha;
    TRY(off_diagonal_steps(tile, p->alpha == 0 ? 0 : -1, p->c));
    return diagonal_step(tile, p->alpha == 0 ? 0 : tile->beta);
}
