/* The CPU BLAS that NVBLAS insists on: an untransposed dgemm that counts its calls. */
#ifndef TEST_CLIENTS_TINY_BLAS_H
#define TEST_CLIENTS_TINY_BLAS_H

void dgemm_(const char *transa, const char *transb, const int *m, const int *n, const int *k,
            const double *alpha, const double *a, const int *lda, const double *b, const int *ldb,
            const double *beta, double *c, const int *ldc);

int tiny_blas_calls(void);

#endif
