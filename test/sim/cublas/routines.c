/* The exported level-3 routines. Each only describes its arguments as a problem. */
#include "test/sim/cublas/problem.h"

/* A family is a macro of the routine's name, its interface (handle, index type and runner), and
 * its precision (type code, element, and the types of alpha and beta). */
#define ROUTINE(name, Handle, run, code, family_name, parameters, ...)                             \
    cublasStatus_t name(Handle handle, UNWRAP parameters)                                          \
    {                                                                                              \
        SERVE(run(handle, (struct problem){.family = CUBLASXT_##family_name,                       \
                                           .type = CUBLASXT_##code,                                \
                                           .n = (int64_t)n,                                        \
                                           .alpha_pointer = alpha,                                 \
                                           __VA_ARGS__}));                                         \
    }
#define UNWRAP(...) __VA_ARGS__
#define MATRIX(pointer, leading)                                                                   \
    {                                                                                              \
        .data = (pointer), .ld = (int64_t)(leading)                                                \
    }

#define GEMM(name, family, Handle, Index, run, code, T, Alpha, Beta)                               \
    ROUTINE(name, Handle, run, code, family,                                                       \
            (cublasOperation_t transa, cublasOperation_t transb, Index m, Index n, Index k,        \
             const Alpha *alpha, const T *A, Index lda, const T *B, Index ldb, const Beta *beta,   \
             T *C, Index ldc),                                                                     \
            .transa = transa, .transb = transb, .m = (int64_t)m, .k = (int64_t)k,                  \
            .beta_pointer = beta, .a = MATRIX(A, lda), .b = MATRIX(B, ldb), .c = MATRIX(C, ldc))

#define RANK_K(name, family, Handle, Index, run, code, T, Alpha, Beta)                             \
    ROUTINE(name, Handle, run, code, family,                                                       \
            (cublasFillMode_t uplo, cublasOperation_t trans, Index n, Index k, const Alpha *alpha, \
             const T *A, Index lda, const Beta *beta, T *C, Index ldc),                            \
            .uplo = uplo, .transa = trans, .m = (int64_t)n, .k = (int64_t)k, .beta_pointer = beta, \
            .a = MATRIX(A, lda), .c = MATRIX(C, ldc))

#define RANK_2K(name, family, Handle, Index, run, code, T, Alpha, Beta)                            \
    ROUTINE(name, Handle, run, code, family,                                                       \
            (cublasFillMode_t uplo, cublasOperation_t trans, Index n, Index k, const Alpha *alpha, \
             const T *A, Index lda, const T *B, Index ldb, const Beta *beta, T *C, Index ldc),     \
            .uplo = uplo, .transa = trans, .m = (int64_t)n, .k = (int64_t)k, .beta_pointer = beta, \
            .a = MATRIX(A, lda), .b = MATRIX(B, ldb), .c = MATRIX(C, ldc))

#define SYMM(name, family, Handle, Index, run, code, T, Alpha, Beta)                               \
    ROUTINE(name, Handle, run, code, family,                                                       \
            (cublasSideMode_t side, cublasFillMode_t uplo, Index m, Index n, const Alpha *alpha,   \
             const T *A, Index lda, const T *B, Index ldb, const Beta *beta, T *C, Index ldc),     \
            .side = side, .uplo = uplo, .m = (int64_t)m, .beta_pointer = beta,                     \
            .a = MATRIX(A, lda), .b = MATRIX(B, ldb), .c = MATRIX(C, ldc))

#define SPMM(name, family, Handle, Index, run, code, T, Alpha, Beta)                               \
    ROUTINE(name, Handle, run, code, family,                                                       \
            (cublasSideMode_t side, cublasFillMode_t uplo, Index m, Index n, const Alpha *alpha,   \
             const T *AP, const T *B, Index ldb, const Beta *beta, T *C, Index ldc),               \
            .side = side, .uplo = uplo, .m = (int64_t)m, .beta_pointer = beta, .a = MATRIX(AP, 0), \
            .b = MATRIX(B, ldb), .c = MATRIX(C, ldc))

#define TRIANGLE_PARAMETERS(Index, T, Alpha)                                                       \
    cublasSideMode_t side, cublasFillMode_t uplo, cublasOperation_t trans, cublasDiagType_t diag,  \
        Index m, Index n, const Alpha *alpha, const T *A, Index lda
#define TRIANGLE_FIELDS                                                                            \
    .side = side, .uplo = uplo, .transa = trans, .diag = diag, .m = (int64_t)m, .a = MATRIX(A, lda)

#define TRSM(name, family, Handle, Index, run, code, T, Alpha, Beta)                               \
    ROUTINE(name, Handle, run, code, family,                                                       \
            (TRIANGLE_PARAMETERS(Index, T, Alpha), T * B, Index ldb), TRIANGLE_FIELDS,             \
            .c = MATRIX(B, ldb))

#define TRMM(name, family, Handle, Index, run, code, T, Alpha, Beta)                               \
    ROUTINE(name, Handle, run, code, family,                                                       \
            (TRIANGLE_PARAMETERS(Index, T, Alpha), const T *B, Index ldb, T *C, Index ldc),        \
            TRIANGLE_FIELDS, .b = MATRIX(B, ldb), .c = MATRIX(C, ldc))

#define XT_ONLY(form, name, suffix, family, ...)                                                   \
    form(cublasXt##name, family, cublasXtHandle_t, size_t, xt_run, __VA_ARGS__)

// clang-format off
#define EVERYWHERE(form, name, suffix, family, ...)                                                \
    XT_ONLY(form, name, suffix, family, __VA_ARGS__)                                               \
    form(cublas##name##suffix, family, cublasHandle_t, int, plain_run, __VA_ARGS__)                \
    form(cublas##name##suffix##_64, family, cublasHandle_t, int64_t, plain_run, __VA_ARGS__)

#define ALL_TYPES(in, form, name, suffix, family)                                                  \
    in(form, S##name, suffix, family, FLOAT, float, float, float)                                  \
    in(form, D##name, suffix, family, DOUBLE, double, double, double)                              \
    COMPLEX_TYPES(in, form, name, suffix, family, cuComplex, cuComplex, cuDoubleComplex, cuDoubleComplex)

#define COMPLEX_TYPES(in, form, name, suffix, family, CAlpha, CBeta, ZAlpha, ZBeta)                \
    in(form, C##name, suffix, family, COMPLEX, cuComplex, CAlpha, CBeta)                           \
    in(form, Z##name, suffix, family, DOUBLECOMPLEX, cuDoubleComplex, ZAlpha, ZBeta)

ALL_TYPES(EVERYWHERE, GEMM, gemm, _v2, GEMM)
ALL_TYPES(EVERYWHERE, RANK_K, syrk, _v2, SYRK)
ALL_TYPES(EVERYWHERE, RANK_2K, syr2k, _v2, SYR2K)
ALL_TYPES(EVERYWHERE, RANK_2K, syrkx, , SYRKX)
ALL_TYPES(EVERYWHERE, SYMM, symm, _v2, SYMM)
ALL_TYPES(EVERYWHERE, TRSM, trsm, _v2, TRSM)
ALL_TYPES(EVERYWHERE, TRMM, trmm, _v2, TRMM)
ALL_TYPES(XT_ONLY, SPMM, spmm, , SPMM)
COMPLEX_TYPES(EVERYWHERE, RANK_K, herk, _v2, HERK, float, float, double, double)
COMPLEX_TYPES(EVERYWHERE, RANK_2K, her2k, _v2, HER2K, cuComplex, float, cuDoubleComplex, double)
COMPLEX_TYPES(EVERYWHERE, RANK_2K, herkx, , HERKX, cuComplex, float, cuDoubleComplex, double)
COMPLEX_TYPES(EVERYWHERE, SYMM, hemm, _v2, HEMM, cuComplex, cuComplex, cuDoubleComplex, cuDoubleComplex)
// clang-format on
