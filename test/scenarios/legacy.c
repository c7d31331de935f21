/* What XTFIX_POOL=legacy does to stream-ordered allocations. */
#include "test/scenarios/scenario.h"

enum {
    COUNT = 1024,
    SIZE = COUNT * sizeof(double)
};

static const char *kind_of(CUdeviceptr address)
{
    CUmemoryPool pool = NULL;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
    CHECK_OK(cuPointerGetAttributes(1, &attribute, (void *[]){&pool}, address));
    return pool ? "pool" : "legacy";
}

static const char *kind_then_free(CUdeviceptr address, CUstream stream)
{
    const char *kind = kind_of(address);
    CHECK_OK(cuMemFreeAsync(address, stream));
    CHECK_OK(cuStreamSynchronize(stream));
    CHECK_OK(cuStreamDestroy(stream));
    return kind;
}

static const char *default_pool(const char *const *parameters)
{
    (void)parameters;
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr address;
    CHECK_OK(cuMemAllocAsync(&address, SIZE, stream));
    return kind_then_free(address, stream);
}

/* [exportable] */
static const char *own_pool(const char *const *parameters)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    if (word_is(parameters[0], "exportable"))
        properties.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmemoryPool pool;
    CUdeviceptr address;
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    CHECK_OK(cuMemPoolCreate(&pool, &properties));
    CHECK_OK(cuMemAllocFromPoolAsync(&address, SIZE, pool, stream));
    const char *kind = kind_then_free(address, stream);
    CHECK_OK(cuMemPoolDestroy(pool));
    return kind;
}

/* An allocation belongs on its stream's device, whichever context is current. */
static const char *other_device(const char *const *parameters)
{
    (void)parameters;
    test_use_device(1);
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    CUcontext caller = test_use_device(0);
    CUdeviceptr address;
    int device;
    CHECK_OK(cuMemAllocAsync(&address, SIZE, stream));
    CHECK(test_current_context() == caller);
    CHECK_OK(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address));
    return outcome_format("%s on device %d", kind_then_free(address, stream), device);
}

/* Allocates scratch memory, passes a value through it to `result`, and frees it, all in order. */
static void queue_round_trip(CUstream stream, CUfunction fill, const struct test_buffer *result)
{
    CUdeviceptr scratch;
    CHECK_OK(cuMemAllocAsync(&scratch, SIZE, stream));
    test_launch_fill(fill, stream, (void *)scratch, 3, COUNT);
    CHECK_OK(cuMemcpyDtoDAsync((CUdeviceptr)result->data, scratch, SIZE, stream));
    CHECK_OK(cuMemFreeAsync(scratch, stream));
}

static const char *round_trip_verdict(CUstream stream, struct test_buffer *result)
{
    CHECK_OK(cuStreamSynchronize(stream));
    CHECK_OK(cuStreamDestroy(stream));
    bool right = test_buffer_holds(result, 3);
    test_buffer_destroy(result);
    return right ? "right" : "wrong";
}

/* The free neither takes effect early nor waits for the stream. */
static const char *ordered_free(const char *const *parameters)
{
    (void)parameters;
    CUfunction fill = test_load_kernel("fill_f64");
    struct test_buffer result = test_buffer_create(TEST_LEGACY, 0, SIZE);
    test_buffer_fill(&result, 0);
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    struct test_gate gate = {.limit = 3};
    test_gate_close(&gate, stream);
    queue_round_trip(stream, fill, &result);
    test_gate_open(&gate);
    const char *verdict = round_trip_verdict(stream, &result);
    return gate.expired ? "blocks the caller" : verdict;
}

/* Freed memory comes back: the allocations add up to several times the device's memory. */
static const char *churn(const char *const *parameters)
{
    (void)parameters;
    size_t available, total;
    CHECK_OK(cuMemGetInfo(&available, &total));
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    CUresult result = CUDA_SUCCESS;
    for (int round = 0; round < 12 && !result; round++) {
        CUdeviceptr address;
        result = cuMemAllocAsync(&address, available / 3, stream);
        if (!result)
            result = cuMemFreeAsync(address, stream);
    }
    CHECK_OK(cuStreamSynchronize(stream));
    CHECK_OK(cuStreamDestroy(stream));
    return outcome_format("status %d", result);
}

static const char *captured(const char *const *parameters)
{
    (void)parameters;
    CUfunction fill = test_load_kernel("fill_f64");
    struct test_buffer result = test_buffer_create(TEST_LEGACY, 0, SIZE);
    test_buffer_fill(&result, 0);
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    long long replaced = test_counter("legacy");
    CUgraph graph;
    CUgraphExec executable;
    CHECK_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    queue_round_trip(stream, fill, &result);
    CHECK_OK(cuStreamEndCapture(stream, &graph));
    CHECK_OK(cuGraphInstantiate(&executable, graph, 0));
    for (int launch = 0; launch < 2; launch++)
        CHECK_OK(cuGraphLaunch(executable, stream));
    const char *verdict = round_trip_verdict(stream, &result);
    CHECK_OK(cuGraphExecDestroy(executable));
    CHECK_OK(cuGraphDestroy(graph));
    return test_counter("legacy") > replaced ? "replaced" : verdict;
}

const struct scenario scenarios[] = {
    {"default_pool", default_pool},
    {"own_pool", own_pool},
    {"other_device", other_device},
    {"ordered_free", ordered_free},
    {"churn", churn},
    {"captured", captured},
    {0},
};
