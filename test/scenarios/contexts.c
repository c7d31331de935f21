/* Which context is current after each Xt function. */
#include "test/scenarios/scenario.h"

struct watch {
    CUcontext caller;
    const char *changes;
};

static void watch_after(struct watch *watch, const char *function)
{
    if (test_current_context() == watch->caller)
        return;
    watch->changes = outcome_format("%s, %s changes it", watch->changes, function);
    watch->caller = test_current_context();
}

/* A handle's whole life, from a caller whose context is the one now current. */
static const char *handle_life(const struct test_product *product)
{
    struct watch watch = {test_current_context(), ""};
    cublasXtHandle_t handle;
    cublasXtPinnedMemMode_t pinning;
    int number;
    CHECK_OK(cublasXtCreate(&handle));
    watch_after(&watch, "create");
    CHECK_OK(cublasXtDeviceSelect(handle, 1, (int[]){0}));
    watch_after(&watch, "select");
    CHECK_OK(cublasXtSetBlockDim(handle, SCENARIO_N / 2));
    CHECK_OK(cublasXtGetBlockDim(handle, &number));
    CHECK_OK(cublasXtGetPinningMemMode(handle, &pinning));
    CHECK_OK(cublasXtSetPinningMemMode(handle, pinning));
    watch_after(&watch, "a setting");
    cublasStatus_t status = test_product_run(product, handle);
    watch_after(&watch, "gemm");
    CHECK_OK(cublasXtDestroy(handle));
    watch_after(&watch, "destroy");
    return outcome_format("%s%s", test_product_verdict(product, status), watch.changes);
}

/* primary|created|none|other_device */
static const char *caller(const char *const *parameters)
{
    struct test_product product = test_product_create(SCENARIO_N, TEST_POOL, 0);
    CUcontext created = word_is(parameters[0], "created") ? test_create_context(0) : NULL;
    if (word_is(parameters[0], "none"))
        CHECK_OK(cuCtxSetCurrent(NULL));
    if (word_is(parameters[0], "other_device"))
        test_use_device(1);
    const char *outcome = handle_life(&product);
    if (created)
        CHECK_OK(cuCtxDestroy(created));
    test_product_destroy(&product);
    return outcome;
}

/* Neither the depth of the caller's stack of contexts nor what lies below its top changes. */
static const char *stack(const char *const *parameters)
{
    (void)parameters;
    struct test_product product = test_product_create(SCENARIO_N, TEST_POOL, 0);
    CUcontext top = test_create_context(0), popped;
    handle_life(&product);
    CHECK_OK(cuCtxPopCurrent(&popped));
    bool kept = popped == top;
    CHECK_OK(cuCtxPopCurrent(&popped));
    kept &= popped == test_primary_context(0) && !test_current_context();
    CHECK_OK(cuCtxDestroy(top));
    test_product_destroy(&product);
    return kept ? "kept" : "changed";
}

/* Programs may rely on the context that select leaves on a thread that had none. */
static const char *select_without_context(const char *const *parameters)
{
    (void)parameters;
    cublasXtHandle_t handle;
    CHECK_OK(cublasXtCreate(&handle));
    CHECK_OK(cuCtxSetCurrent(NULL));
    CHECK_OK(cublasXtDeviceSelect(handle, 1, (int[]){0}));
    bool leaves_primary = test_current_context() == test_primary_context(0);
    CHECK_OK(cublasXtDestroy(handle));
    return leaves_primary ? "leaves the primary context" : "leaves another or none";
}

static void call_from_new_thread(void *argument)
{
    CHECK_OK(test_product_run(argument, scenario_handle()));
    CHECK(!test_current_context());
}

/* MEMORY: gemm from a thread that has never made a CUDA call. */
static const char *new_thread(const char *const *parameters)
{
    struct test_product product =
        test_product_create(SCENARIO_N, test_memory_by_name(parameters[0]), 0);
    scenario_warm_up(&product, scenario_handle());
    struct test_worker worker;
    test_worker_start(&worker);
    test_worker_do(&worker, call_from_new_thread, &product);
    test_worker_stop(&worker);
    const char *verdict = test_product_verdict(&product, CUBLAS_STATUS_SUCCESS);
    test_product_destroy(&product);
    return verdict;
}

const struct scenario scenarios[] = {
    {"caller", caller},
    {"stack", stack},
    {"select_without_context", select_without_context},
    {"new_thread", new_thread},
    {0},
};
