/* A kernel writes far outside its buffer. The launch succeeds, and an innocent dgemm fails. */
#include "test/support/support.h"

#include <stdio.h>

enum {
    N = 256
};

__attribute__((noinline)) void mark_boundary(CUfunction write_at, void *matrix, uint64_t offset)
{
    void *parameters[] = {&matrix, &offset};
    CHECK_OK(cuLaunchKernel(write_at, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL));
}

int main(void)
{
    test_use_device(0);
    CUfunction write_at = test_load_kernel("write_at");
    cublasXtHandle_t handle = test_xt_create(1, (int[]){0});
    struct test_product product = test_product_create(N, TEST_LEGACY, 0);

    mark_boundary(write_at, product.a.data, 0);
    CHECK_OK(cuCtxSynchronize());
    mark_boundary(write_at, product.a.data, (uint64_t)1 << 40);
    printf("cublasXtDgemm returned %d\n", test_product_run(&product, handle));
    fflush(stdout);
    printf("cuMemFree returned %d\n", cuMemFree((CUdeviceptr)product.a.data));
    return 0;
}
