/* Fortran's level-3 BLAS on cuBLASXt, for Netlib's testers. It assumes legal arguments. At exit it
 * prints how many calls it made, and the shim's counters. */
#include "test/support/routine.h"
#include "test/support/support.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static cublasXtHandle_t handle;
static long long calls, calls_with_work;

static void report(void)
{
    test_outcome("calls", "%lld", calls);
    test_outcome("calls_with_work", "%lld", calls_with_work);
    test_print_counters();
    CHECK_OK(cublasXtDestroy(handle));
}

static void issue(cublasXtBlasOp_t family, cublasXtOpType_t type, struct test_call *call,
                  const void *alpha, const void *beta)
{
    if (!handle) {
        test_use_device(0);
        handle = test_xt_create_on_all();
        CHECK_OK(atexit(report));
    }
    call->routine = test_routines;
    while (call->routine->family != family || call->routine->type != type)
        call->routine++;

    cublasXtOpType_t real = type == CUBLASXT_COMPLEX ? CUBLASXT_FLOAT : CUBLASXT_DOUBLE;
    bool real_beta = family == CUBLASXT_HERK || family == CUBLASXT_HER2K;
    call->alpha = test_element_get(family == CUBLASXT_HERK ? real : type, alpha, 0);
    call->beta = beta ? test_element_get(real_beta ? real : type, beta, 0) : 0;

    calls++;
    calls_with_work += call->m > 0 && call->n > 0 && call->k > 0;
    CHECK_OK(test_call_issue(call, handle));
}

/* The index of a Fortran option among letters that are in the order of cuBLAS's values. */
static int option(const char *letters, const char *text)
{
    return (int)(strchr(letters, toupper((unsigned char)*text)) - letters);
}

#define OP(text) option("NTC", text)
#define UPLO option("LU", uplo)
#define SIDE option("LR", side)
#define MATRICES .data = {a, b, c}, .ld = {(size_t)*lda, (size_t)*ldb, (size_t)*ldc}

#define GEMM(name, family, type)                                                                   \
    void name(char *transa, char *transb, int *m, int *n, int *k, void *alpha, void *a, int *lda,  \
              void *b, int *ldb, void *beta, void *c, int *ldc)                                    \
    {                                                                                              \
        struct test_call call = {                                                                  \
            .transa = OP(transa), .transb = OP(transb), .m = *m, .n = *n, .k = *k, MATRICES};      \
        issue(family, type, &call, alpha, beta);                                                   \
    }

#define SYMM(name, family, type)                                                                   \
    void name(char *side, char *uplo, int *m, int *n, void *alpha, void *a, int *lda, void *b,     \
              int *ldb, void *beta, void *c, int *ldc)                                             \
    {                                                                                              \
        struct test_call call = {.side = SIDE, .uplo = UPLO, .m = *m, .n = *n, .k = 1, MATRICES};  \
        issue(family, type, &call, alpha, beta);                                                   \
    }

#define SYR2K(name, family, type)                                                                  \
    void name(char *uplo, char *trans, int *n, int *k, void *alpha, void *a, int *lda, void *b,    \
              int *ldb, void *beta, void *c, int *ldc)                                             \
    {                                                                                              \
        struct test_call call = {                                                                  \
            .uplo = UPLO, .transa = OP(trans), .m = *n, .n = *n, .k = *k, MATRICES};               \
        issue(family, type, &call, alpha, beta);                                                   \
    }

#define SYRK(name, family, type)                                                                   \
    void name(char *uplo, char *trans, int *n, int *k, void *alpha, void *a, int *lda, void *beta, \
              void *c, int *ldc)                                                                   \
    {                                                                                              \
        struct test_call call = {.uplo = UPLO,                                                     \
                                 .transa = OP(trans),                                              \
                                 .m = *n,                                                          \
                                 .n = *n,                                                          \
                                 .k = *k,                                                          \
                                 .data = {a, NULL, c},                                             \
                                 .ld = {*lda, 0, *ldc}};                                           \
        issue(family, type, &call, alpha, beta);                                                   \
    }

#define TRMM(name, family, type)                                                                   \
    void name(char *side, char *uplo, char *trans, char *diag, int *m, int *n, void *alpha,        \
              void *a, int *lda, void *b, int *ldb)                                                \
    {                                                                                              \
        struct test_call call = {.side = SIDE,                                                     \
                                 .uplo = UPLO,                                                     \
                                 .transa = OP(trans),                                              \
                                 .diag = option("NU", diag),                                       \
                                 .m = *m,                                                          \
                                 .n = *n,                                                          \
                                 .k = 1,                                                           \
                                 .data = {a, b, b},                                                \
                                 .ld = {*lda, *ldb, *ldb}};                                        \
        issue(family, type, &call, alpha, NULL);                                                   \
    }

#define COMPLEX_PAIR(FORM, name, family)                                                           \
    FORM(c##name##_, CUBLASXT_##family, CUBLASXT_COMPLEX)                                          \
    FORM(z##name##_, CUBLASXT_##family, CUBLASXT_DOUBLECOMPLEX)
#define ALL_FOUR(FORM, name, family)                                                               \
    FORM(s##name##_, CUBLASXT_##family, CUBLASXT_FLOAT)                                            \
    FORM(d##name##_, CUBLASXT_##family, CUBLASXT_DOUBLE)                                           \
    COMPLEX_PAIR(FORM, name, family)

ALL_FOUR(GEMM, gemm, GEMM)
ALL_FOUR(SYMM, symm, SYMM)
ALL_FOUR(SYRK, syrk, SYRK)
ALL_FOUR(SYR2K, syr2k, SYR2K)
ALL_FOUR(TRMM, trmm, TRMM)
ALL_FOUR(TRMM, trsm, TRSM)
COMPLEX_PAIR(SYMM, hemm, HEMM)
COMPLEX_PAIR(SYRK, herk, HERK)
COMPLEX_PAIR(SYR2K, her2k, HER2K)
