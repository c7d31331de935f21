/* NAME/wrong makes a mistake that the call's arguments show; NAME/cured follows the advice. */
#include "test/check/verdict.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const size_t n = SCENARIO_N;

static bool is_wrong(const char *const *parameters)
{
    CHECK(word_is(parameters[0], "wrong") || word_is(parameters[0], "cured"));
    return word_is(parameters[0], "wrong");
}

static const char *finish(struct test_product *product, cublasStatus_t status)
{
    const char *result = outcome_format("%s, status %d", verdict_take(), status);
    test_product_destroy(product);
    return result;
}

static cublasStatus_t multiply(const struct test_product *product, const void *alpha, const void *a)
{
    const double zero = 0;
    return cublasXtDgemm(scenario_handle(), CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, alpha, a, n,
                         product->b.data, n, &zero, product->c.data, n);
}

static const char *use_freed(const char *const *parameters, double alpha)
{
    struct test_product product = test_product_create(n, TEST_POOL, 0);
    struct test_buffer gone = test_buffer_create(TEST_POOL, 0, product.a.size);
    const void *a = is_wrong(parameters) ? gone.data : product.a.data;
    scenario_warm_up(&product, scenario_handle());
    test_buffer_destroy(&gone);
    return finish(&product, multiply(&product, &alpha, a));
}

static const char *freed(const char *const *parameters)
{
    return use_freed(parameters, 1);
}

static const char *zero_alpha(const char *const *parameters)
{
    return use_freed(parameters, 0);
}

/* A is one element short. It is only read, and the rest of its page is there. */
static const char *overrun(const char *const *parameters)
{
    const double one = 1;
    struct test_product product = test_product_create(n, TEST_POOL, 0);
    size_t size = product.a.size - (is_wrong(parameters) ? sizeof one : 0);
    struct test_buffer a = test_buffer_create(TEST_POOL, 0, size);
    multiply(&product, &one, a.data);
    test_buffer_destroy(&a);
    test_product_destroy(&product);
    return verdict_take();
}

static const char *device_scalar(const char *const *parameters)
{
    struct test_product product = test_product_create(n, TEST_POOL, 0);
    struct test_buffer alpha =
        test_buffer_create(is_wrong(parameters) ? TEST_LEGACY : TEST_PINNED, 0, sizeof(double));
    test_buffer_fill(&alpha, 1);
    cublasStatus_t status = multiply(&product, alpha.data, product.a.data);
    test_buffer_destroy(&alpha);
    return finish(&product, status);
}

static const char *device_packed(const char *const *parameters)
{
    const double one = 1, zero = 0;
    struct test_product product = test_product_create(n, TEST_LEGACY, 0);
    struct test_buffer packed =
        test_buffer_create(is_wrong(parameters) ? TEST_LEGACY : TEST_PAGEABLE, 0, product.a.size);
    test_buffer_fill(&packed, 1);
    cublasStatus_t status =
        cublasXtDspmm(scenario_handle(), CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, n, n, &one,
                      packed.data, product.b.data, n, &zero, product.c.data, n);
    test_buffer_destroy(&packed);
    return finish(&product, status);
}

/* context_changed/WHAT_NEXT: the outcome also says whose context is current in the end. */
static const char *context_changed(const char *const *parameters)
{
    cublasXtHandle_t handle;
    CUcontext own = test_create_context(0), popped;
    CHECK_OK(cublasXtCreate(&handle));
    if (word_is(parameters[0], "pop"))
        CHECK_OK(cuCtxPushCurrent(own));
    CHECK_OK(cublasXtDeviceSelect(handle, 1, (int[]){0}));
    CHECK_OK(cublasXtDestroy(handle));
    if (word_is(parameters[0], "exit"))
        return verdict_take();
    if (word_is(parameters[0], "restore"))
        CHECK_OK(cuCtxSetCurrent(own));
    if (word_is(parameters[0], "push_and_pop"))
        CHECK_OK(cuCtxPushCurrent(own));
    if (strstr(parameters[0], "pop"))
        CHECK_OK(cuCtxPopCurrent(&popped));
    CHECK_OK(cuStreamDestroy(test_create_stream(0)));
    const char *current = test_current_context() == own ? "own" : "primary";
    CHECK_OK(cuCtxDestroy(own));
    return outcome_format("%s, %s", verdict_take(), current);
}

static const char *run_on_all(struct test_product *product)
{
    cublasXtHandle_t handle = test_xt_create_on_all();
    CHECK_OK(cublasXtSetBlockDim(handle, SCENARIO_N / 2));
    cublasStatus_t status = test_product_run(product, handle);
    CHECK_OK(cublasXtDestroy(handle));
    return finish(product, status);
}

/* unreachable/wrong|cured/MEMORY, on two devices. Only A is out of reach. */
static const char *unreachable(const char *const *parameters)
{
    struct test_product product = test_product_create(n, TEST_LEGACY, 0);
    test_buffer_destroy(&product.a);
    product.a = test_buffer_create(test_memory_by_name(parameters[1]), 0, product.b.size);
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemoryPool pool;
    CHECK_OK(cuDeviceGetMemPool(&pool, 0));
    if (!is_wrong(parameters) && product.a.kind == TEST_POOL)
        CHECK_OK(cuMemPoolSetAccess(pool, &access, 1));
    else if (!is_wrong(parameters))
        CHECK_OK(cuMemSetAccess((CUdeviceptr)product.a.data, test_vmm_granularity(0), &access, 1));
    return run_on_all(&product);
}

/* A is written on the legacy stream of device 1, which the cure selects. */
static const char *unselected(const char *const *parameters)
{
    test_use_device(1);
    struct test_product product = test_product_create(n, TEST_LEGACY, 1);
    test_launch_fill(test_load_kernel("fill_f64"), NULL, product.a.data, TEST_PRODUCT_A, 1);
    if (is_wrong(parameters))
        return finish(&product, test_product_run(&product, scenario_handle()));
    return run_on_all(&product);
}

/* Calls with A one element short, from two places. */
__attribute__((noinline)) static void overrun_often(const struct test_product *product, long count)
{
    const double one = 1;
    for (long i = 0; i < count; i++)
        multiply(product, &one, (double *)product->a.data + 1);
}

static const char *repeats(const char *const *parameters)
{
    struct test_product product = test_product_create(n, TEST_POOL, 0);
    overrun_often(&product, strtol(parameters[0], NULL, 10));
    overrun_often(&product, strtol(parameters[1], NULL, 10));
    test_product_destroy(&product);
    return verdict_take();
}

/* Every round is awaited. */
static void *run_rounds(void *argument)
{
    const struct test_product *product = argument;
    CUevent done;
    test_use_device(0);
    CUfunction fill = test_load_kernel("fill_f64");
    CHECK_OK(cuEventCreate(&done, 0));
    for (int round = 0; round < 25; round++) {
        CUstream stream = test_create_stream(round % 2 ? CU_STREAM_NON_BLOCKING : 0);
        test_launch_fill(fill, stream, product->a.data, TEST_PRODUCT_A, product->n * product->n);
        CHECK_OK(cuEventRecord(done, stream));
        CHECK_OK(cuStreamDestroy(stream));
        CHECK_OK(cuEventSynchronize(done));
        CHECK_OK(test_product_run(product, scenario_handle()));
    }
    CHECK_OK(cuEventDestroy(done));
    return NULL;
}

static const char *crowd(const char *const *parameters)
{
    (void)parameters;
    struct test_product products[6];
    pthread_t threads[COUNT_OF(products)];
    scenario_handle();
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        products[i] = test_product_create(16, TEST_POOL, 0);
        CHECK_OK(pthread_create(&threads[i], NULL, run_rounds, &products[i]));
    }
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        CHECK_OK(pthread_join(threads[i], NULL));
        CHECK(test_product_is_right(&products[i]));
        test_product_destroy(&products[i]);
    }
    return verdict_take();
}

const struct scenario scenarios[] = {
    {"freed", freed},
    {"zero_alpha", zero_alpha},
    {"overrun", overrun},
    {"device_scalar", device_scalar},
    {"device_packed", device_packed},
    {"context_changed", context_changed},
    {"unreachable", unreachable},
    {"unselected", unselected},
    {"repeats", repeats},
    {"crowd", crowd},
    {0},
};
