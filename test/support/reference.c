/* The level-3 BLAS, one element at a time, straight from the definitions. */
#include <float.h>
#include <math.h>

#include "test/support/routine.h"

/* A sum, with the sum of its terms' sizes, which bounds its rounding error. */
struct sum {
    double complex value;
    double size;
    size_t terms;
};

static void sum_add(struct sum *sum, double complex term)
{
    sum->value += term;
    sum->size += fabs(creal(term)) + fabs(cimag(term));
    sum->terms++;
}

static double complex stored(const struct test_call *call, enum test_operand operand, size_t i,
                             size_t j)
{
    return test_element_get(call->routine->type, call->data[operand], i + j * call->ld[operand]);
}

static double complex operated(const struct test_call *call, enum test_operand operand,
                               cublasOperation_t operation, size_t i, size_t j)
{
    if (operation == CUBLAS_OP_N)
        return stored(call, operand, i, j);
    double complex value = stored(call, operand, j, i);
    return operation == CUBLAS_OP_C ? conj(value) : value;
}

static bool in_triangle(const struct test_call *call, size_t i, size_t j)
{
    return call->uplo == CUBLAS_FILL_MODE_LOWER ? i >= j : i <= j;
}

static size_t order_of_a(const struct test_call *call)
{
    return call->side == CUBLAS_SIDE_LEFT ? call->m : call->n;
}

static double complex symmetric_a(const struct test_call *call, size_t i, size_t j)
{
    bool mirrored = !in_triangle(call, i, j);
    size_t row = mirrored ? j : i, column = mirrored ? i : j;
    if (call->routine->family == CUBLASXT_SPMM) {
        size_t start = call->uplo == CUBLAS_FILL_MODE_UPPER
                           ? column * (column + 1) / 2
                           : column * (2 * order_of_a(call) - column - 1) / 2;
        return test_element_get(call->routine->type, call->data[TEST_A], start + row);
    }
    double complex value = stored(call, TEST_A, row, column);
    return mirrored && test_routine_is_hermitian(call->routine) ? conj(value) : value;
}

static double complex triangular_a(const struct test_call *call, size_t i, size_t j)
{
    if (i == j && call->diag == CUBLAS_DIAG_UNIT)
        return 1;
    bool inside = call->transa == CUBLAS_OP_N ? in_triangle(call, i, j) : in_triangle(call, j, i);
    return inside ? operated(call, TEST_A, call->transa, i, j) : 0;
}

/* scale A B or scale B A, for the routines that take a side. */
static void add_sided(struct sum *sum, const struct test_call *call, double complex scale, size_t i,
                      size_t j)
{
    double complex (*a)(const struct test_call *, size_t, size_t) =
        test_routine_is_triangular(call->routine) ? triangular_a : symmetric_a;
    for (size_t l = 0; l < order_of_a(call); l++) {
        if (call->side == CUBLAS_SIDE_LEFT)
            sum_add(sum, scale * a(call, i, l) * stored(call, TEST_B, l, j));
        else
            sum_add(sum, scale * stored(call, TEST_B, i, l) * a(call, l, j));
    }
}

/* scale op(X) op(Y)', where ' also conjugates in the Hermitian routines. */
static void add_outer(struct sum *sum, const struct test_call *call, double complex scale,
                      enum test_operand x, enum test_operand y, size_t i, size_t j)
{
    bool hermitian = test_routine_is_hermitian(call->routine);
    for (size_t l = 0; l < call->k; l++) {
        double complex right = operated(call, y, call->transa, j, l);
        sum_add(sum,
                scale * operated(call, x, call->transa, i, l) * (hermitian ? conj(right) : right));
    }
}

static void add_product(struct sum *sum, const struct test_call *call, size_t i, size_t j)
{
    cublasXtBlasOp_t family = call->routine->family;
    double complex alpha = call->alpha;
    if (family == CUBLASXT_GEMM) {
        for (size_t l = 0; l < call->k; l++)
            sum_add(sum, alpha * operated(call, TEST_A, call->transa, i, l) *
                             operated(call, TEST_B, call->transb, l, j));
    } else if (test_routine_is_rank_update(call->routine)) {
        add_outer(sum, call, alpha, TEST_A, test_call_shape(call, TEST_B).used ? TEST_B : TEST_A, i,
                  j);
        if (family == CUBLASXT_SYR2K || family == CUBLASXT_HER2K)
            add_outer(sum, call, family == CUBLASXT_HER2K ? conj(alpha) : alpha, TEST_B, TEST_A, i,
                      j);
    } else {
        add_sided(sum, call, alpha, i, j);
    }
}

bool test_reference_accepts(const struct test_call *before, const void *output, size_t row,
                            size_t column)
{
    const struct test_routine *routine = before->routine;
    struct test_call after = *before;
    after.data[test_routine_output(routine)] = (void *)output;

    struct sum residual = {0};
    if (routine->family == CUBLASXT_TRSM) {
        add_sided(&residual, &after, 1, row, column);
        sum_add(&residual, -before->alpha * stored(before, TEST_B, row, column));
    } else {
        if (before->alpha != 0)
            add_product(&residual, before, row, column);
        if (routine->family != CUBLASXT_TRMM && before->beta != 0)
            sum_add(&residual, before->beta * stored(before, TEST_C, row, column));
        sum_add(&residual, -stored(&after, TEST_C, row, column));
    }
    bool single = routine->type == CUBLASXT_FLOAT || routine->type == CUBLASXT_COMPLEX;
    double tolerance = (single ? FLT_EPSILON : DBL_EPSILON) * (16 + sqrt((double)residual.terms));
    return isfinite(residual.size) && cabs(residual.value) <= tolerance * residual.size;
}
