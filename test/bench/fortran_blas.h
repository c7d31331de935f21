/* dgemm as Fortran BLAS libraries export it. */
#ifndef TEST_BENCH_FORTRAN_BLAS_H
#define TEST_BENCH_FORTRAN_BLAS_H

void dgemm_(const char *transa, const char *transb, const int *m, const int *n, const int *k,
            const double *alpha, const double *a, const int *lda, const double *b, const int *ldb,
            const double *beta, double *c, const int *ldc);

#endif
