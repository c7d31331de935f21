/* The arithmetic. BLAS is opened privately, so that a dgemm_ in the program is never entered. */
#include "test/sim/cublas/problem.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TYPES = 4
};

/* Fortran passes everything by reference, and then the length of each character argument. */
typedef const void *ref;
typedef void gemm_function(ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, size_t,
                           size_t);
typedef void syrk_function(ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, size_t, size_t);
typedef void symm_function(ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, size_t,
                           size_t);
typedef void trsm_function(ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, ref, size_t, size_t,
                           size_t, size_t);

union scalar {
    float complex narrow;
    double complex wide;
};

struct fortran {
    char side, uplo, transa, transb, diag;
    int m, n, k, lda, ldb, ldc;
    union scalar alpha, beta;
};

static void *functions[CUBLASXT_ROUTINE_MAX][TYPES];

bool blas_load(void)
{
    static const char *const names[CUBLASXT_ROUTINE_MAX] = {
        [CUBLASXT_GEMM] = "gemm",   [CUBLASXT_SYRK] = "syrk",   [CUBLASXT_HERK] = "herk",
        [CUBLASXT_SYMM] = "symm",   [CUBLASXT_HEMM] = "hemm",   [CUBLASXT_TRSM] = "trsm",
        [CUBLASXT_SYR2K] = "syr2k", [CUBLASXT_HER2K] = "her2k", [CUBLASXT_TRMM] = "trmm"};
    void *library = dlopen("libblas.so.3", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
    for (int family = 0; family < CUBLASXT_ROUTINE_MAX; family++) {
        int first = names[family] && names[family][0] == 'h' ? CUBLASXT_COMPLEX : 0;
        for (int type = first; names[family] && type < TYPES; type++) {
            char symbol[16];
            snprintf(symbol, sizeof symbol, "%c%s_", "sdcz"[type], names[family]);
            functions[family][type] = dlsym(library, symbol);
            if (!functions[family][type])
                return false;
        }
    }
    return true;
}

static union scalar to_scalar(const struct problem *problem, double complex value)
{
    if (problem->type == CUBLASXT_FLOAT || problem->type == CUBLASXT_COMPLEX)
        return (union scalar){.narrow = (float complex)value};
    return (union scalar){.wide = value};
}

static struct fortran to_fortran(const struct problem *problem)
{
    bool mirrored = problem_is_rank_k(problem) && problem->transa != CUBLAS_OP_N;
    return (struct fortran){.side = "LR"[problem->side],
                            .uplo = "LU"[problem->uplo],
                            .transa = "NTC"[mirrored ? problem_mirror(problem) : problem->transa],
                            .transb = "NTC"[problem->transb],
                            .diag = "NU"[problem->diag],
                            .m = (int)problem->m,
                            .n = (int)problem->n,
                            .k = (int)problem->k,
                            .lda = (int)problem->a.ld,
                            .ldb = (int)problem->b.ld,
                            .ldc = (int)problem->c.ld,
                            .alpha = to_scalar(problem, problem->alpha),
                            .beta = to_scalar(problem, problem->beta)};
}

void blas_call_gemm(void *function, const struct problem *problem)
{
    struct fortran f = to_fortran(problem);
    if (problem->alpha == 0)
        f.k = 0;
    ((gemm_function *)function)(&f.transa, &f.transb, &f.m, &f.n, &f.k, &f.alpha, problem->a.data,
                                &f.lda, problem->b.data, &f.ldb, &f.beta, problem->c.data, &f.ldc,
                                1, 1);
}

static void copy_matrix(const struct problem *problem, struct matrix to, struct matrix from,
                        struct shape shape)
{
    for (int64_t column = 0; column < shape.columns; column++)
        memmove((void *)problem_offset(problem, to, 0, column).data,
                problem_offset(problem, from, 0, column).data,
                (size_t)shape.rows * problem_element_bytes(problem));
}

static struct matrix packed_copy(const struct problem *problem, enum operand operand)
{
    struct shape shape = problem_shape(problem, operand);
    size_t bytes = (size_t)(shape.rows * shape.columns) * problem_element_bytes(problem);
    struct matrix copy = {.data = library_allocate(bytes + 1), .ld = shape.rows ? shape.rows : 1};
    copy_matrix(problem, copy, problem->operands[operand], shape);
    return copy;
}

/* BLAS has no syrkx or herkx: each column of the triangle is a gemm. */
static void compute_rank_kx(const struct problem *problem)
{
    bool plain = problem->transa == CUBLAS_OP_N, upper = problem->uplo == CUBLAS_FILL_MODE_UPPER;
    size_t half = problem_element_bytes(problem) / 2;
    for (int64_t column = 0; column < problem->n; column++) {
        int64_t row = upper ? 0 : column;
        struct problem part = *problem;
        part.family = CUBLASXT_GEMM;
        part.transa = plain ? CUBLAS_OP_N : problem_mirror(problem);
        part.transb = plain ? problem_mirror(problem) : CUBLAS_OP_N;
        part.m = upper ? column + 1 : problem->n - column;
        part.n = 1;
        part.a = problem_offset(problem, problem->a, plain ? row : 0, plain ? 0 : row);
        part.b = problem_offset(problem, problem->b, plain ? column : 0, plain ? 0 : column);
        part.c = problem_offset(problem, problem->c, row, column);
        char *diagonal = (char *)problem_offset(problem, problem->c, column, column).data;
        if (problem_is_hermitian(problem))
            memset(diagonal + half, 0, half);
        blas_call_gemm(functions[CUBLASXT_GEMM][problem->type], &part);
        if (problem_is_hermitian(problem))
            memset(diagonal + half, 0, half);
    }
}

static void dispatch(const struct problem *problem)
{
    struct fortran f = to_fortran(problem);
    void *function = functions[problem->family][problem->type];
    ref a = problem->a.data, b = problem->b.data, c = problem->c.data;
    if (problem->family == CUBLASXT_TRMM)
        copy_matrix(problem, problem->c, problem->b, problem_shape(problem, C_OPERAND));

    if (problem->family == CUBLASXT_GEMM)
        blas_call_gemm(function, problem);
    else if (!function)
        compute_rank_kx(problem);
    else if (problem_is_triangular(problem))
        ((trsm_function *)function)(&f.side, &f.uplo, &f.transa, &f.diag, &f.m, &f.n, &f.alpha, a,
                                    &f.lda, c, &f.ldc, 1, 1, 1, 1);
    else if (!problem_is_rank_k(problem))
        ((symm_function *)function)(&f.side, &f.uplo, &f.m, &f.n, &f.alpha, a, &f.lda, b, &f.ldb,
                                    &f.beta, c, &f.ldc, 1, 1);
    else if (problem_uses(problem, B_OPERAND))
        ((symm_function *)function)(&f.uplo, &f.transa, &f.n, &f.k, &f.alpha, a, &f.lda, b, &f.ldb,
                                    &f.beta, c, &f.ldc, 1, 1);
    else
        ((syrk_function *)function)(&f.uplo, &f.transa, &f.n, &f.k, &f.alpha, a, &f.lda, &f.beta, c,
                                    &f.ldc, 1, 1);
}

/* Unlike BLAS, cuBLAS's symm, hemm and trmm multiply by a zero alpha, so that NaN comes through. */
static bool multiplies_by_zero(const struct problem *problem)
{
    return problem->alpha == 0 &&
           (problem->family == CUBLASXT_SYMM || problem->family == CUBLASXT_HEMM ||
            problem->family == CUBLASXT_TRMM);
}

static void move_zero_into_b(struct problem *problem)
{
    size_t bytes = (size_t)(problem->m * problem->n) * problem_element_bytes(problem);
    if (problem->type == CUBLASXT_FLOAT || problem->type == CUBLASXT_COMPLEX)
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            ((float *)problem->b.data)[i] *= 0;
    else
        for (size_t i = 0; i < bytes / sizeof(double); i++)
            ((double *)problem->b.data)[i] *= 0;
    problem->alpha = 1;
}

/* BLAS takes 32-bit leading dimensions, so an operand with a larger one is packed first. */
void blas_compute(struct problem problem)
{
    struct matrix output = problem.c;
    void *copies[OPERAND_COUNT] = {0};
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        if (problem.operands[operand].ld <= INT_MAX &&
            !(operand == B_OPERAND && multiplies_by_zero(&problem)))
            continue;
        problem.operands[operand] = packed_copy(&problem, operand);
        copies[operand] = (void *)problem.operands[operand].data;
    }
    if (multiplies_by_zero(&problem))
        move_zero_into_b(&problem);
    dispatch(&problem);
    if (copies[C_OPERAND])
        copy_matrix(&problem, output, problem.c, problem_shape(&problem, C_OPERAND));
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++)
        free(copies[operand]);
}
