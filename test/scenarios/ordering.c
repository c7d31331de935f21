/* Xt calls that overtake work on their operands. */
#include "test/scenarios/late.h"
#include "test/support/routine.h"

static CUcontext created_context(void)
{
    static CUcontext context;
    if (!context)
        context = test_create_context(0);
    return context;
}

/* CONTEXT/STREAM/MEMORY. The work runs in the primary context, in a created one from which Xt is
 * called too, or in a created one other than the caller's. */
static const char *race(enum late_action action, const char *const *parameters)
{
    const char *context = parameters[0], *stream = parameters[1];
    cublasXtHandle_t handle = scenario_handle();
    if (!word_is(context, "primary"))
        CHECK_OK(cuCtxSetCurrent(created_context()));
    struct test_product product =
        test_product_create(SCENARIO_N, test_memory_by_name(parameters[2]), 0);
    scenario_warm_up(&product, handle);

    struct late_work late;
    late_prepare(&late, action, &product);
    if (word_is(context, "primary") && word_is(stream, "legacy"))
        late.gate.limit = 0.05; /* Stock Xt waits for this stream. */
    late_queue(&late, stream);
    if (word_is(context, "other"))
        test_use_device(0);
    const char *verdict = late_finish(&late, test_product_run(&product, handle));
    test_product_destroy(&product);
    return verdict;
}

static const char *writer(const char *const *parameters)
{
    return race(LATE_WRITE_A, parameters);
}

static const char *reader(const char *const *parameters)
{
    return race(LATE_READ_C, parameters);
}

/* The stream has not even reached A's allocation. */
static const char *pending_allocation(const char *const *parameters)
{
    (void)parameters;
    struct test_product product = test_product_create(SCENARIO_N, TEST_POOL, 0);
    scenario_warm_up(&product, scenario_handle());
    struct late_work late;
    late_prepare(&late, LATE_NOTHING, &product);
    late_queue(&late, "nonblocking");

    struct test_buffer first_a = product.a;
    CHECK_OK(cuMemAllocAsync((CUdeviceptr *)&product.a.data, product.a.size, late.stream));
    test_launch_fill(late.fill, late.stream, product.a.data, TEST_PRODUCT_A, product.n * product.n);
    const char *verdict = late_finish(&late, test_product_run(&product, scenario_handle()));
    test_buffer_destroy(&first_a);
    test_product_destroy(&product);
    return verdict;
}

static const char *every_routine(const char *const *parameters)
{
    (void)parameters;
    struct test_product product = test_product_create(SCENARIO_N, TEST_POOL, 0);
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    cublasXtHandle_t handle = scenario_handle();
    struct test_call call = {.m = 8, .n = 8, .k = 8, .alpha = 1, .ld = {8, 8, 8}};
    call.data[TEST_A] = product.a.data;
    call.data[TEST_B] = product.b.data;
    call.data[TEST_C] = product.c.data;
    call.diag = CUBLAS_DIAG_UNIT;

    int waited = 0;
    for (size_t i = 0; i < TEST_ROUTINE_COUNT; i++) {
        struct test_gate gate = {.opens_when_awaited = true, .limit = 3};
        call.routine = &test_routines[i];
        test_gate_close(&gate, stream);
        CHECK_OK(test_call_issue(&call, handle));
        waited += !test_gate_is_closed(&gate) && !gate.expired;
        test_gate_open(&gate);
    }
    CHECK_OK(cuStreamDestroy(stream));
    test_product_destroy(&product);
    return outcome_format("%d waited", waited);
}

const struct scenario scenarios[] = {
    {"writer", writer},
    {"reader", reader},
    {"pending_allocation", pending_allocation},
    {"every_routine", every_routine},
    {0},
};
