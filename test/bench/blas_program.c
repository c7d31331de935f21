/* A program that knows only BLAS, to be run on the CPU and under NVBLAS. It prints the time of
 * each of its square products as JSON. */
#include "test/bench/data.h"
#include "test/bench/fortran_blas.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    SAMPLES = 256
};

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Spoils the elements that it looks at, so that the next product must write them again. */
static bool check_and_spoil(size_t n, const double *a, const double *b, double *c)
{
    bool right = true;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        size_t index = data_hash(sample) % (n * n);
        double sum = 0;
        for (size_t l = 0; l < n; l++)
            sum += a[index % n + l * n] * b[l + index / n * n];
        right &= fabs(c[index] - sum) <= 16 * DBL_EPSILON * (double)n;
    }
    for (size_t sample = 0; sample < SAMPLES; sample++)
        c[data_hash(sample) % (n * n)] = NAN;
    return right;
}

int main(int argc, char **argv)
{
    int n = argc == 3 ? (int)strtol(argv[1], NULL, 10) : 0;
    long calls = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    size_t count = (size_t)n * (size_t)n;
    double *a = n > 0 && calls > 0 ? malloc(TEST_OPERAND_COUNT * count * sizeof *a) : NULL;
    if (!a) {
        fputs("usage: blas_program ORDER CALLS, with an order that fits in memory\n", stderr);
        return 2;
    }
    for (size_t i = 0; i < TEST_OPERAND_COUNT * count; i++)
        a[i] = data_value(TEST_A, i, sizeof *a);

    double *b = a + count, *c = b + count, times[calls];
    bool right = true;
    for (long call = 0; call < calls; call++) {
        double start = now_ms();
        dgemm_("N", "N", &n, &n, &n, &(double){1}, a, &n, b, &n, &(double){0}, c, &n);
        times[call] = now_ms() - start;
        right &= check_and_spoil((size_t)n, a, b, c);
    }
    printf("{\"right\": %s, \"ms\": [", right ? "true" : "false");
    for (long call = 0; call < calls; call++)
        printf("%.3f%s", times[call], call + 1 < calls ? ", " : "]}\n");
    free(a);
    return 0;
}
