/* The setting of a race: a product, a stream, some work on it, and a way to wait for that. */
#ifndef TEST_CHECK_STAGE_H
#define TEST_CHECK_STAGE_H

#include "test/scenarios/scenario.h"

struct stage {
    struct test_product product;
    struct test_buffer spare; /* on the device; these three hold the values of A */
    struct test_buffer pinned;
    struct test_buffer pageable;
    CUstream stream;
    CUstream other; /* non-blocking */
    CUevent early;  /* recorded on `stream` before the work */
    CUevent event;
    CUfunction fill;
    const double *alpha;
    /* What a step leaves for the end of the race. */
    CUgraphExec graph;
    CUdeviceptr allocation;
    cublasHandle_t blas;
};

struct step {
    const char *name;
    void (*run)(struct stage *stage);
};

/* Both end with an empty row. */
extern const struct step works[];
extern const struct step waits[];

static inline CUdeviceptr address_of(const struct test_buffer *buffer)
{
    return (CUdeviceptr)buffer->data;
}

static inline void fill_like_a(const struct stage *stage, CUstream stream, void *out)
{
    test_launch_fill(stage->fill, stream, out, TEST_PRODUCT_A, SCENARIO_N * SCENARIO_N);
}

#endif
