#include "test/support/routine.h"

#define ROUTINE(letter, name, family, type)                                                        \
    {                                                                                              \
        "cublasXt" #letter #name, CUBLASXT_##family, CUBLASXT_##type,                              \
            (void (*)(void))cublasXt##letter##name                                                 \
    }
#define COMPLEX_PAIR(name, family)                                                                 \
    ROUTINE(C, name, family, COMPLEX), ROUTINE(Z, name, family, DOUBLECOMPLEX)
#define ALL_FOUR(name, family)                                                                     \
    ROUTINE(S, name, family, FLOAT), ROUTINE(D, name, family, DOUBLE), COMPLEX_PAIR(name, family)

const struct test_routine test_routines[TEST_ROUTINE_COUNT] = {
    ALL_FOUR(gemm, GEMM),       ALL_FOUR(syrk, SYRK),       COMPLEX_PAIR(herk, HERK),
    ALL_FOUR(syr2k, SYR2K),     COMPLEX_PAIR(her2k, HER2K), ALL_FOUR(syrkx, SYRKX),
    COMPLEX_PAIR(herkx, HERKX), ALL_FOUR(symm, SYMM),       COMPLEX_PAIR(hemm, HEMM),
    ALL_FOUR(spmm, SPMM),       ALL_FOUR(trsm, TRSM),       ALL_FOUR(trmm, TRMM),
};

bool test_routine_is_complex(const struct test_routine *routine)
{
    return routine->type == CUBLASXT_COMPLEX || routine->type == CUBLASXT_DOUBLECOMPLEX;
}

bool test_routine_is_hermitian(const struct test_routine *routine)
{
    cublasXtBlasOp_t family = routine->family;
    return family == CUBLASXT_HERK || family == CUBLASXT_HER2K || family == CUBLASXT_HERKX ||
           family == CUBLASXT_HEMM;
}

bool test_routine_is_rank_update(const struct test_routine *routine)
{
    cublasXtBlasOp_t family = routine->family;
    return family == CUBLASXT_SYRK || family == CUBLASXT_SYR2K || family == CUBLASXT_SYRKX ||
           (test_routine_is_hermitian(routine) && family != CUBLASXT_HEMM);
}

bool test_routine_is_triangular(const struct test_routine *routine)
{
    return routine->family == CUBLASXT_TRSM || routine->family == CUBLASXT_TRMM;
}

static bool type_is_single(cublasXtOpType_t type)
{
    return type == CUBLASXT_FLOAT || type == CUBLASXT_COMPLEX;
}

size_t test_routine_element_size(const struct test_routine *routine)
{
    size_t part = type_is_single(routine->type) ? sizeof(float) : sizeof(double);
    return test_routine_is_complex(routine) ? 2 * part : part;
}

enum test_operand test_routine_output(const struct test_routine *routine)
{
    return routine->family == CUBLASXT_TRSM ? TEST_B : TEST_C;
}

double complex test_element_get(cublasXtOpType_t type, const void *data, size_t index)
{
    switch (type) {
    case CUBLASXT_FLOAT:
        return ((const float *)data)[index];
    case CUBLASXT_DOUBLE:
        return ((const double *)data)[index];
    case CUBLASXT_COMPLEX:
        return ((const float complex *)data)[index];
    default:
        return ((const double complex *)data)[index];
    }
}

void test_element_set(cublasXtOpType_t type, void *data, size_t index, double complex value)
{
    switch (type) {
    case CUBLASXT_FLOAT:
        ((float *)data)[index] = (float)creal(value);
        break;
    case CUBLASXT_DOUBLE:
        ((double *)data)[index] = creal(value);
        break;
    case CUBLASXT_COMPLEX:
        ((float complex *)data)[index] = (float complex)value;
        break;
    default:
        ((double complex *)data)[index] = value;
    }
}

static struct test_shape stored_shape(cublasOperation_t operation, size_t rows, size_t columns)
{
    if (operation == CUBLAS_OP_N)
        return (struct test_shape){true, rows, columns};
    return (struct test_shape){true, columns, rows};
}

struct test_shape test_call_shape(const struct test_call *call, enum test_operand operand)
{
    cublasXtBlasOp_t family = call->routine->family;
    bool has_no_b = family == CUBLASXT_SYRK || family == CUBLASXT_HERK;
    if ((operand == TEST_B && has_no_b) || (operand == TEST_C && family == CUBLASXT_TRSM))
        return (struct test_shape){0};
    if (test_routine_is_rank_update(call->routine))
        return stored_shape(call->transa, call->n, operand == TEST_C ? call->n : call->k);
    if (family == CUBLASXT_GEMM && operand == TEST_A)
        return stored_shape(call->transa, call->m, call->k);
    if (family == CUBLASXT_GEMM && operand == TEST_B)
        return stored_shape(call->transb, call->k, call->n);
    if (operand != TEST_A)
        return (struct test_shape){true, call->m, call->n};
    size_t order = call->side == CUBLAS_SIDE_LEFT ? call->m : call->n;
    if (family == CUBLASXT_SPMM)
        return (struct test_shape){true, order * (order + 1) / 2, 1};
    return (struct test_shape){true, order, order};
}

bool test_call_writes(const struct test_call *call, size_t row, size_t column)
{
    if (!test_routine_is_rank_update(call->routine))
        return true;
    return call->uplo == CUBLAS_FILL_MODE_LOWER ? row >= column : row <= column;
}

/* Within a family the precisions differ only in pointer types, and every option is an enum. */
#define MATRIX void *, size_t
#define CALL_AS(...) ((cublasStatus_t(*)(cublasXtHandle_t, __VA_ARGS__))call->routine->function)

cublasStatus_t test_call_issue(const struct test_call *call, cublasXtHandle_t handle)
{
    /* A complex value starts with its real part, so this also serves herk's real scalars. */
    cuDoubleComplex alpha, beta;
    test_element_set(call->routine->type, &alpha, 0, call->alpha);
    test_element_set(call->routine->type, &beta, 0, call->beta);
    void *a = call->data[TEST_A], *b = call->data[TEST_B], *c = call->data[TEST_C];
    size_t lda = call->ld[TEST_A], ldb = call->ld[TEST_B], ldc = call->ld[TEST_C];
    size_t m = call->m, n = call->n, k = call->k;
    int side = call->side, uplo = call->uplo, trans = call->transa, diag = call->diag;

    switch (call->routine->family) {
    case CUBLASXT_GEMM:
        return CALL_AS(int, int, size_t, size_t, size_t, void *, MATRIX, MATRIX, void *, MATRIX)(
            handle, trans, call->transb, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc);
    case CUBLASXT_SYRK:
    case CUBLASXT_HERK:
        return CALL_AS(int, int, size_t, size_t, void *, MATRIX, void *,
                       MATRIX)(handle, uplo, trans, n, k, &alpha, a, lda, &beta, c, ldc);
    case CUBLASXT_SYMM:
    case CUBLASXT_HEMM:
        return CALL_AS(int, int, size_t, size_t, void *, MATRIX, MATRIX, void *,
                       MATRIX)(handle, side, uplo, m, n, &alpha, a, lda, b, ldb, &beta, c, ldc);
    case CUBLASXT_SPMM:
        return CALL_AS(int, int, size_t, size_t, void *, void *, MATRIX, void *,
                       MATRIX)(handle, side, uplo, m, n, &alpha, a, b, ldb, &beta, c, ldc);
    case CUBLASXT_TRSM:
        return CALL_AS(int, int, int, int, size_t, size_t, void *, MATRIX,
                       MATRIX)(handle, side, uplo, trans, diag, m, n, &alpha, a, lda, b, ldb);
    case CUBLASXT_TRMM:
        return CALL_AS(int, int, int, int, size_t, size_t, void *, MATRIX, MATRIX, MATRIX)(
            handle, side, uplo, trans, diag, m, n, &alpha, a, lda, b, ldb, c, ldc);
    default:
        return CALL_AS(int, int, size_t, size_t, void *, MATRIX, MATRIX, void *,
                       MATRIX)(handle, uplo, trans, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc);
    }
}
