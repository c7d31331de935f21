/* The CPU's dgemm, from the library that BENCH_OPENBLAS names. The copy of OpenBLAS in SciPy's
 * wheels, often the only one on a GPU machine, puts a prefix before its names. */
#include "test/bench/fortran_blas.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *find_dgemm(void)
{
    const char *path = getenv("BENCH_OPENBLAS");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    void *found = library ? dlsym(library, "scipy_dgemm_") : NULL;
    if (library && !found)
        found = dlsym(library, "dgemm_");
    if (found)
        return found;
    fprintf(stderr, "no dgemm: %s\n", path ? dlerror() : "BENCH_OPENBLAS is not set");
    exit(1);
}

void dgemm_(const char *transa, const char *transb, const int *m, const int *n, const int *k,
            const double *alpha, const double *a, const int *lda, const double *b, const int *ldb,
            const double *beta, double *c, const int *ldc)
{
    static __typeof__(&dgemm_) real;
    if (!real)
        real = (__typeof__(&dgemm_))find_dgemm();
    real(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
