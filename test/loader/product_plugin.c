/* A plugin with the fault that the shim repairs: pool operands, and every device selected. */
#include <cublas_v2.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "test/support/support.h"

enum {
    ORDER = 64,
    THREADS = 4
};

static const char *multiply(void)
{
    test_use_device(0);
    cublasXtHandle_t handle = test_xt_create_on_all();
    struct test_product product = test_product_create(ORDER, TEST_POOL, 0);
    CHECK_OK(cublasXtSetBlockDim(handle, ORDER / 2));
    const char *verdict = test_product_verdict(&product, test_product_run(&product, handle));
    test_product_destroy(&product);
    CHECK_OK(cublasXtDestroy(handle));
    return verdict;
}

int plugin_run(void)
{
    int major = 0;
    CHECK_OK(cublasGetProperty(MAJOR_VERSION, &major));
    printf("cuBLAS %d: %s\n", major, multiply());
    return 0;
}

/* From here RTLD_NEXT leads straight to the driver. */
int plugin_free_unseen_memory(void)
{
    __typeof__(&cuMemAlloc) allocate = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
    CUdeviceptr address;
    CHECK(allocate);
    test_use_device(0);
    CHECK_OK(allocate(&address, ORDER));
    CHECK_OK(cuMemFree(address));
    CHECK(cuMemFree(address) == CUDA_ERROR_INVALID_VALUE);
    return 0;
}

static pthread_barrier_t under_way;

/* Once the process is ending any call may fail, so none is checked. */
static void *work_for_ever(void *argument)
{
    test_use_device(0);
    cublasXtHandle_t handle = test_xt_create_on_all();
    struct test_product product = test_product_create(ORDER, TEST_POOL, 0);
    CHECK_OK(cublasXtSetBlockDim(handle, ORDER / 2));
    CHECK_OK(test_product_run(&product, handle));
    pthread_barrier_wait(&under_way);
    for (;;) {
        CUdeviceptr scratch;
        if (cuMemAllocAsync(&scratch, ORDER, CU_STREAM_PER_THREAD) == CUDA_SUCCESS)
            cuMemFreeAsync(scratch, CU_STREAM_PER_THREAD);
        test_product_run(&product, handle);
    }
    return argument;
}

int plugin_start_threads(void)
{
    CHECK_OK(pthread_barrier_init(&under_way, NULL, THREADS + 1));
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        CHECK_OK(pthread_create(&thread, NULL, work_for_ever, NULL));
    }
    pthread_barrier_wait(&under_way);
    return 0;
}
