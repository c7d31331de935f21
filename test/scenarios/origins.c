/* Less common ways for A to come into being and to go. */
#include "test/scenarios/late.h"

struct origin {
    CUdeviceptr address;
    CUstream stream;
    CUmemoryPool pool;
    CUgraph graph;
    CUgraphExec executable;
};

static void allocate_from_new_pool(struct origin *origin, CUmemLocationType where, size_t size)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {where}};
    CHECK_OK(cuMemPoolCreate(&origin->pool, &properties));
    CHECK_OK(cuMemAllocFromPoolAsync(&origin->address, size, origin->pool, origin->stream));
}

static void allocate_in_graph(struct origin *origin, size_t size)
{
    CHECK_OK(cuStreamBeginCapture(origin->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_OK(cuMemAllocAsync(&origin->address, size, origin->stream));
    CHECK_OK(cuStreamEndCapture(origin->stream, &origin->graph));
    CHECK_OK(cuGraphInstantiate(&origin->executable, origin->graph, 0));
    CHECK_OK(cuGraphLaunch(origin->executable, origin->stream));
}

static void allocate_in_ended_context(struct origin *origin, enum test_memory kind, size_t size)
{
    CUcontext context = test_create_context(0);
    origin->address = (CUdeviceptr)test_buffer_create(kind, 0, size).data;
    CHECK_OK(cuCtxDestroy(context));
}

static struct origin origin_create(const char *way, size_t size)
{
    struct origin origin = {.stream = test_create_stream(CU_STREAM_NON_BLOCKING)};
    size_t pitch;
    if (word_is(way, "pitched")) {
        CHECK_OK(cuMemAllocPitch(&origin.address, &pitch, size / SCENARIO_N - 8, SCENARIO_N, 8));
        CHECK(pitch == size / SCENARIO_N); /* A fills the padding too. */
    } else if (word_is(way, "host_pool")) {
        allocate_from_new_pool(&origin, CU_MEM_LOCATION_TYPE_HOST_NUMA, size);
    } else if (word_is(way, "own_pool")) {
        allocate_from_new_pool(&origin, CU_MEM_LOCATION_TYPE_DEVICE, size);
    } else if (word_is(way, "graph")) {
        allocate_in_graph(&origin, size);
    } else {
        allocate_in_ended_context(&origin, test_memory_by_name(way), size);
    }
    CHECK_OK(cuStreamSynchronize(origin.stream));
    return origin;
}

static void origin_destroy(const struct origin *origin)
{
    CHECK_OK(cuStreamDestroy(origin->stream));
    if (origin->pool)
        CHECK_OK(cuMemPoolDestroy(origin->pool));
    if (origin->graph) {
        CHECK_OK(cuGraphExecDestroy(origin->executable));
        CHECK_OK(cuGraphDestroy(origin->graph));
    }
}

static const char *verdict_on_all_devices(const struct test_product *product)
{
    cublasXtHandle_t handle = test_xt_create_on_all();
    CHECK_OK(cublasXtSetBlockDim(handle, SCENARIO_N / 2));
    const char *verdict = test_product_verdict(product, test_product_run(product, handle));
    CHECK_OK(cublasXtDestroy(handle));
    return verdict;
}

/* pitched|host_pool|own_pool|graph, or the MEMORY that a destroyed context allocated, then
 * [/sync|async|gone]: how A is freed before the call, if it is. */
static const char *a_from(const char *const *parameters)
{
    const char *end = parameters[1];
    struct test_product own = test_product_create(SCENARIO_N, TEST_LEGACY, 0), product = own;
    struct origin origin = origin_create(parameters[0], own.a.size);
    product.a.data = (void *)origin.address;
    product.a.kind = word_is(parameters[0], "host_pool") ? TEST_PINNED : TEST_LEGACY;
    if (!*end)
        test_product_load(&product);
    if (word_is(end, "sync"))
        CHECK_OK(cuMemFree(origin.address));
    if (word_is(end, "async"))
        CHECK_OK(cuMemFreeAsync(origin.address, origin.stream));
    CHECK_OK(cuStreamSynchronize(origin.stream));

    const char *verdict = verdict_on_all_devices(&product);
    if (!*end)
        CHECK_OK(cuMemFreeAsync(origin.address, origin.stream));
    CHECK_OK(cuStreamSynchronize(origin.stream));
    origin_destroy(&origin);
    test_product_destroy(&own);
    return verdict;
}

/* The late writer is a graph. */
static const char *graph_writer(const char *const *parameters)
{
    (void)parameters;
    struct test_product product = test_product_create(SCENARIO_N, TEST_POOL, 0);
    scenario_warm_up(&product, scenario_handle());
    struct late_work late;
    late_prepare(&late, LATE_NOTHING, &product);
    struct origin origin = {.stream = test_create_stream(CU_STREAM_NON_BLOCKING)};
    CHECK_OK(cuStreamBeginCapture(origin.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    test_launch_fill(late.fill, origin.stream, product.a.data, TEST_PRODUCT_A,
                     product.n * product.n);
    CHECK_OK(cuStreamEndCapture(origin.stream, &origin.graph));
    CHECK_OK(cuGraphInstantiate(&origin.executable, origin.graph, 0));
    CHECK_OK(cuGraphLaunch(origin.executable, origin.stream)); /* The first launch uploads it. */
    CHECK_OK(cuStreamSynchronize(origin.stream));
    test_buffer_fill(&product.a, 0);

    late_queue_on(&late, origin.stream);
    CHECK_OK(cuGraphLaunch(origin.executable, origin.stream));
    const char *verdict = late_finish(&late, test_product_run(&product, scenario_handle()));
    origin_destroy(&origin);
    test_product_destroy(&product);
    return verdict;
}

const struct scenario scenarios[] = {{"a_from", a_from}, {"graph_writer", graph_writer}, {0}};
