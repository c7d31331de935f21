/* Programs that run out of memory, leak it, or share it wrongly. Tests find a line by its <mark>.
 */
#include "test/scenarios/scenario.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define TOO_MUCH ((size_t)1 << 46)

static const CUmemLocation device_0 = {CU_MEM_LOCATION_TYPE_DEVICE, 0};

static const char *status_of(CUresult status)
{
    return outcome_format("status %d", (int)status);
}

static CUmemoryPool create_pool(size_t max_size, cuuint64_t threshold)
{
    CUmemoryPool pool;
    CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = device_0, .maxSize = max_size};
    CHECK_OK(cuMemPoolCreate(&pool, &properties));
    CHECK_OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
    return pool;
}

static CUmemAllocationProp physical_memory(void)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = device_0};
}

static CUresult ask_too_much(const char *how, CUstream stream)
{
    CUdeviceptr block;
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = physical_memory();
    size_t pitch;
    void *host;
    if (word_is(how, "legacy"))
        return cuMemAlloc(&block, TOO_MUCH); /* <too much> */
    if (word_is(how, "pitched"))
        return cuMemAllocPitch(&block, &pitch, MIB, MIB, 4);
    if (word_is(how, "pool"))
        return cuMemAllocAsync(&block, MIB * MIB, stream);
    if (word_is(how, "vmm"))
        return cuMemCreate(&handle, MIB * MIB, &properties, 0);
    if (word_is(how, "managed"))
        return cuMemAllocManaged(&block, TOO_MUCH << 16, CU_MEM_ATTACH_GLOBAL);
    CHECK(word_is(how, "pinned"));
    return cuMemAllocHost(&host, TOO_MUCH << 16);
}

/* oversized/HOW[/die] */
static const char *oversized(const char *const *parameters)
{
    CUdeviceptr large;
    CUdeviceptr small;
    void *host;
    CHECK_OK(cuMemAlloc(&small, 2 * MIB));             /* <small> */
    CHECK_OK(cuMemAllocAsync(&large, 32 * MIB, NULL)); /* <large> */
    CHECK_OK(cuMemAllocHost(&host, MIB));              /* <host> */
    CUresult status = ask_too_much(parameters[0], NULL);
    if (word_is(parameters[1], "die"))
        _exit(0);
    CHECK_OK(cuMemFreeHost(host));
    CHECK_OK(cuMemFreeAsync(large, NULL));
    CHECK_OK(cuMemFree(small));
    return status_of(status);
}

/* For a device of 256 MiB. */
static const char *full(const char *const *parameters)
{
    (void)parameters;
    CUdeviceptr block;
    CUresult status;
    while ((status = cuMemAlloc(&block, 100 * MIB)) == CUDA_SUCCESS)
        continue;
    return status_of(status);
}

/* One free is reached before its stream gets busy, and two are not. The last failure comes after
 * the stream has moved on. waiting/capture fails beside an open capture. */
static const char *waiting(const char *const *parameters)
{
    CUmemoryPool pool = create_pool(512 * MIB, 256 * MIB);
    CUstream busy;
    CUstream other = test_create_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr blocks[4];
    CUdeviceptr more;
    CUgraph graph;
    struct test_gate gate = {0};
    bool captures = word_is(parameters[0], "capture");
    CHECK_OK(cuStreamCreate(&busy, CU_STREAM_NON_BLOCKING)); /* <busy> */
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK_OK(cuMemAllocFromPoolAsync(&blocks[i], 64 * MIB, pool, busy)); /* <blocks> */
    CHECK_OK(cuMemFreeAsync(blocks[0], busy));
    CHECK_OK(cuStreamSynchronize(busy));
    test_gate_close(&gate, busy);
    CHECK_OK(cuMemFreeAsync(blocks[1], busy));
    CHECK_OK(cuMemFreeAsync(blocks[2], busy));
    if (captures) {
        CUstreamCaptureMode relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
        CHECK_OK(cuStreamBeginCapture(busy, CU_STREAM_CAPTURE_MODE_GLOBAL));
        CHECK_OK(cuMemAllocAsync(&more, MIB, busy));
        CHECK_OK(cuMemFreeAsync(more, busy));
        CHECK_OK(cuThreadExchangeStreamCaptureMode(&relaxed));
        CHECK(ask_too_much("legacy", NULL) == CUDA_ERROR_OUT_OF_MEMORY);
        CHECK_OK(cuThreadExchangeStreamCaptureMode(&relaxed));
        CHECK_OK(cuStreamEndCapture(busy, &graph));
    } else {
        CHECK(cuMemAllocFromPoolAsync(&more, 1024 * MIB, pool, other) == CUDA_ERROR_OUT_OF_MEMORY);
    }
    bool held = test_gate_is_closed(&gate);
    test_gate_open(&gate);
    CHECK_OK(cuStreamSynchronize(busy));
    CHECK(cuMemAllocFromPoolAsync(&more, 1024 * MIB, pool, other) == CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_OK(cuMemFreeAsync(blocks[3], busy));
    return held ? outcome_format("%p", (void *)busy) : "waited";
}

/* backlog/COUNT/KIB: so many frees of that size behind a gate. */
static const char *backlog(const char *const *parameters)
{
    CUstream busy = test_create_stream(CU_STREAM_NON_BLOCKING);
    struct test_gate gate = {0};
    test_gate_close(&gate, busy);
    for (long i = strtol(parameters[0], NULL, 10); i > 0; i--) {
        CUdeviceptr block;
        CHECK_OK(cuMemAllocAsync(&block, strtoul(parameters[1], NULL, 10) << 10, busy));
        CHECK_OK(cuMemFreeAsync(block, busy));
    }
    CHECK(ask_too_much("legacy", NULL) == CUDA_ERROR_OUT_OF_MEMORY);
    test_gate_open(&gate);
    return outcome_format("%lld events", simulator_figure("events", 0));
}

/* Four streams take turns at small frees, as a framework's do. */
static const char *small_frees(const char *const *parameters)
{
    (void)parameters;
    CUstream streams[4];
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        streams[i] = test_create_stream(CU_STREAM_NON_BLOCKING);
    long long calls = simulator_figure("calls", -1);
    for (size_t i = 0; i < 10000; i++) {
        CUdeviceptr block;
        CHECK_OK(cuMemAllocAsync(&block, 4096, streams[i % COUNT_OF(streams)]));
        CHECK_OK(cuMemFreeAsync(block, streams[i % COUNT_OF(streams)]));
    }
    return outcome_format("%lld calls, %lld events", simulator_figure("calls", -1) - calls,
                          simulator_figure("events", 0));
}

/* NOLINTNEXTLINE(misc-no-recursion): each depth is another stack */
static void fail_at_depth(int depth)
{
    if (depth > 0)
        fail_at_depth(depth - 1);
    else
        CHECK(ask_too_much("legacy", NULL) == CUDA_ERROR_OUT_OF_MEMORY);
}

/* retries/same or retries/different: forty failures from one stack, or each from another. */
static const char *retries(const char *const *parameters)
{
    for (int i = 0; i < 40; i++)
        fail_at_depth(word_is(parameters[0], "same") ? 0 : i);
    return "done";
}

static CUdeviceptr allocate_in_helper(size_t bytes)
{
    CUdeviceptr block;
    CHECK_OK(cuMemAlloc(&block, bytes)); /* <helper> */
    return block;
}

/* The device's peak is 2 + 4 + 3 x 8 + 16 MiB. peaks/reset ends by resetting the context. */
static const char *peaks(const char *const *parameters)
{
    CUdeviceptr early;
    CUdeviceptr late;
    CUdeviceptr pooled[3];
    CUdeviceptr scratch;
    void *host;
    CHECK_OK(cuMemAlloc(&early, 40 * MIB)); /* <early> */
    CHECK_OK(cuMemFree(early));
    allocate_in_helper(2 * MIB);
    allocate_in_helper(4 * MIB);
    for (size_t i = 0; i < COUNT_OF(pooled); i++)
        CHECK_OK(cuMemAllocAsync(&pooled[i], 8 * MIB, NULL)); /* <pooled> */
    CHECK_OK(cuMemAlloc(&scratch, 16 * MIB));                 /* <scratch> */
    CHECK(cuMemFreeHost((void *)scratch) != CUDA_SUCCESS);
    CHECK_OK(cuMemFree(scratch));
    CHECK_OK(cuMemFreeAsync(pooled[0], NULL));
    CHECK_OK(cuMemFreeAsync(pooled[1], NULL));
    CHECK_OK(cuMemAlloc(&late, 10 * MIB)); /* <late> */
    CHECK(cuMemFreeHost((void *)late) != CUDA_SUCCESS);
    CHECK_OK(cuMemAllocHost(&host, MIB)); /* <pinned> */
    if (word_is(parameters[0], "reset"))
        CHECK_OK(cuDevicePrimaryCtxReset(0));
    return "done";
}

/* Two blocks are mapped twice and released; one is then unmapped. A third is never mapped. */
static const char *mappings(const char *const *parameters)
{
    (void)parameters;
    const size_t size = 4 * MIB;
    CUmemAllocationProp properties = physical_memory();
    CUmemGenericAllocationHandle handle;
    for (int i = 0; i < 2; i++) {
        CUdeviceptr range;
        CHECK_OK(cuMemCreate(&handle, size, &properties, 0)); /* <mapped> */
        CHECK_OK(cuMemAddressReserve(&range, 2 * size, 0, 0, 0));
        CHECK_OK(cuMemMap(range, size, 0, handle, 0));
        CHECK_OK(cuMemMap(range + size, size, 0, handle, 0));
        CHECK_OK(cuMemRelease(handle));
        CHECK_OK(cuMemUnmap(range, i == 0 ? 2 * size : size));
    }
    CHECK_OK(cuMemCreate(&handle, 2 * MIB, &properties, 0)); /* <unmapped> */
    return "done";
}

static void *churn(void *device)
{
    CUdeviceptr block;
    test_use_device((int)(intptr_t)device);
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    for (int i = 0; i <= 200; i++) {
        CHECK_OK(cuMemAllocAsync(&block, MIB, stream)); /* <churn> */
        if (i % 100 == 0)
            CHECK(ask_too_much("pool", stream) == CUDA_ERROR_OUT_OF_MEMORY);
        if (i < 200)
            CHECK_OK(cuMemFreeAsync(block, stream));
    }
    return NULL;
}

/* Four threads take turns over the devices, and each leaves one block. */
static const char *threads(const char *const *parameters)
{
    (void)parameters;
    pthread_t workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        CHECK_OK(pthread_create(&workers[i], NULL, churn, (void *)(i % test_device_count())));
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        CHECK_OK(pthread_join(workers[i], NULL));
    return "done";
}

/* So many live at once that the registry needs the heap for some. */
static const char *tidy(const char *const *parameters)
{
    (void)parameters;
    CUdeviceptr blocks[48];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK_OK(cuMemAlloc(&blocks[i], MIB));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK_OK(cuMemFree(blocks[i]));
    return "done";
}

/* share/KIND, where a kind is also "limited" (a pool with a maxSize) or "freed". */
static const char *share(const char *const *parameters)
{
    CUdeviceptr block;
    CUipcMemHandle handle;
    if (word_is(parameters[0], "pool") || word_is(parameters[0], "freed"))
        CHECK_OK(cuMemAllocAsync(&block, MIB, NULL)); /* <shared> */
    else if (word_is(parameters[0], "limited"))
        CHECK_OK(cuMemAllocFromPoolAsync(&block, MIB, create_pool(64 * MIB, 0), NULL));
    else
        block = (CUdeviceptr)test_buffer_create(test_memory_by_name(parameters[0]), 0, MIB).data;
    if (word_is(parameters[0], "freed"))
        CHECK_OK(cuMemFreeAsync(block, NULL)); /* <unshared> */
    CHECK_OK(cuCtxSynchronize());
    CUresult status = cuIpcGetMemHandle(&handle, block); /* <share> */
    CHECK(cuIpcGetMemHandle(&handle, block) == status);
    return status == CUDA_SUCCESS ? "shared" : "refused";
}

const struct scenario scenarios[] = {
    {"oversized", oversized},
    {"waiting", waiting},
    {"backlog", backlog},
    {"retries", retries},
    {"peaks", peaks},
    {"mappings", mappings},
    {"threads", threads},
    {"tidy", tidy},
    {"share", share},
    {"full", full},
    {"small_frees", small_frees},
    {0},
};
