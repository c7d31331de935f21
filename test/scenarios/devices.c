/* Which other devices an Xt call on device 0 waits for. Needs two devices. */
#include "test/scenarios/late.h"

/* MEMORY: device 1 is busy with work that cannot reach the operands. */
static const char *unrelated(const char *const *parameters)
{
    struct test_product product =
        test_product_create(SCENARIO_N, test_memory_by_name(parameters[0]), 0);
    cublasXtHandle_t handle = scenario_handle();
    struct late_work late;
    test_use_device(1);
    late_prepare(&late, LATE_NOTHING, &product);
    late.gate.opens_on_change = NULL;
    late_queue(&late, "other_thread");
    test_use_device(0);
    cublasStatus_t status = test_product_run(&product, handle);
    bool waited = !test_gate_is_closed(&late.gate);
    const char *verdict = late_finish(&late, status);
    test_product_destroy(&product);
    return waited ? "waited" : verdict;
}

static void open_to_device_1(const struct test_buffer *buffer)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemoryPool pool;
    if (buffer->kind == TEST_LEGACY) {
        CHECK_OK(cuCtxEnablePeerAccess(buffer->context, 0));
    } else if (buffer->kind == TEST_POOL) {
        CHECK_OK(cuDeviceGetDefaultMemPool(&pool, 0));
        CHECK_OK(cuMemPoolSetAccess(pool, &access, 1));
    } else if (buffer->kind == TEST_VMM) {
        CHECK_OK(cuMemSetAccess((CUdeviceptr)buffer->data, test_vmm_granularity(0), &access, 1));
    }
}

static const char *call_on_device_0(struct late_work *late, struct test_product *product)
{
    test_use_device(0);
    const char *verdict = late_finish(late, test_product_run(product, scenario_handle()));
    test_product_destroy(product);
    return verdict;
}

/* MEMORY: a kernel on device 1 writes A, which is host memory or has been opened to it. */
static const char *remote_kernel(const char *const *parameters)
{
    struct test_product product =
        test_product_create(SCENARIO_N, test_memory_by_name(parameters[0]), 0);
    scenario_warm_up(&product, scenario_handle());
    struct late_work late;
    test_use_device(1);
    open_to_device_1(&product.a);
    late_prepare(&late, LATE_WRITE_A, &product);
    late_queue(&late, "nonblocking");
    return call_on_device_0(&late, &product);
}

/* DEVICE: A straddles two mappings. Device 1 has access to the second alone, which is memory of
 * DEVICE, and writes that half. */
static const char *remote_half(const char *const *parameters)
{
    struct test_product product = test_product_create(SCENARIO_N, TEST_VMM, 0);
    scenario_warm_up(&product, scenario_handle());
    size_t piece = test_vmm_granularity(0);
    CUdeviceptr base;
    CHECK_OK(cuMemAddressReserve(&base, 2 * piece, 0, 0, 0));
    test_vmm_map(base, piece, 0);
    test_vmm_map(base + piece, piece, word_is(parameters[0], "1"));
    CUmemAccessDesc both[] = {
        {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
        {{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}};
    CHECK_OK(cuMemSetAccess(base + piece, piece, both, COUNT_OF(both)));

    struct test_product straddling = product;
    straddling.a.data = (void *)(base + piece - product.a.size / 2);
    test_product_load(&straddling);
    struct test_buffer half = product.a;
    half.data = (void *)(base + piece);
    half.size /= 2;
    test_buffer_fill(&half, 0);
    struct late_work late;
    test_use_device(1);
    late_prepare(&late, LATE_NOTHING, &straddling);
    late_queue(&late, "nonblocking");
    test_launch_fill(late.fill, late.stream, half.data, TEST_PRODUCT_A, half.size / sizeof(double));
    test_use_device(0);
    const char *verdict = late_finish(&late, test_product_run(&straddling, scenario_handle()));
    CHECK_OK(cuMemUnmap(base, 2 * piece));
    CHECK_OK(cuMemAddressFree(base, 2 * piece));
    test_product_destroy(&product);
    return verdict;
}

static void queue_copy(const char *how, const struct test_buffer *target,
                       const struct test_buffer *source, CUstream stream)
{
    CUdeviceptr to = (CUdeviceptr)target->data, from = (CUdeviceptr)source->data;
    size_t size = source->size;
    CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = from,
                          .srcPitch = size,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = to,
                          .dstPitch = size,
                          .WidthInBytes = size,
                          .Height = 1};
    if (word_is(how, "peer"))
        CHECK_OK(cuMemcpyPeerAsync(to, target->context, from, source->context, size, stream));
    else if (word_is(how, "device"))
        CHECK_OK(cuMemcpyDtoDAsync(to, from, size, stream));
    else if (word_is(how, "2d"))
        CHECK_OK(cuMemcpy2DAsync(&rows, stream));
    else
        CHECK_OK(cuMemcpyAsync(to, from, size, stream));
}

/* peer|device|2d|unified: a stream of device 1 copies into A, which needs no peer access. */
static const char *remote_copy(const char *const *parameters)
{
    struct test_product product = test_product_create(SCENARIO_N, TEST_LEGACY, 0);
    scenario_warm_up(&product, scenario_handle());
    struct test_buffer source = test_buffer_create(TEST_LEGACY, 1, product.a.size);
    test_buffer_fill(&source, TEST_PRODUCT_A);
    test_buffer_fill(&product.a, 0);
    struct late_work late;
    test_use_device(1);
    late_prepare(&late, LATE_NOTHING, &product);
    late_queue(&late, "nonblocking");
    queue_copy(parameters[0], &product.a, &source, late.stream);
    const char *verdict = call_on_device_0(&late, &product);
    test_buffer_destroy(&source);
    return verdict;
}

/* The operands and their writer are on device 1, which is not selected. */
static const char *unselected(const char *const *parameters)
{
    (void)parameters;
    struct test_product product = test_product_create(SCENARIO_N, TEST_LEGACY, 1);
    scenario_warm_up(&product, scenario_handle());
    struct late_work late;
    test_use_device(1);
    late_prepare(&late, LATE_WRITE_A, &product);
    late_queue(&late, "nonblocking");
    return call_on_device_0(&late, &product);
}

/* Device 1 could reach pinned operands, but has no context that could be waited for. */
static const char *unused_device(const char *const *parameters)
{
    (void)parameters;
    struct test_product product = test_product_create(SCENARIO_N, TEST_PINNED, 0);
    CHECK_OK(test_product_run(&product, scenario_handle()));
    test_product_destroy(&product);
    unsigned flags;
    int active;
    CHECK_OK(cuDevicePrimaryCtxGetState(1, &flags, &active));
    return active ? "has a context" : "has no context";
}

const struct scenario scenarios[] = {
    {"unrelated", unrelated},
    {"remote_kernel", remote_kernel},
    {"remote_copy", remote_copy},
    {"unselected", unselected},
    {"unused_device", unused_device},
    {"remote_half", remote_half},
    {0},
};
