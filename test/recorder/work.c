/* Ordinary work, and ways to end, for a recording to show. */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/scenarios/scenario.h"

enum {
    BYTES = 1 << 20
};

static int number_in(const char *const *parameters)
{
    return (int)strtol(parameters[0], NULL, 10);
}

static CUstream new_stream(void)
{
    return test_create_stream(CU_STREAM_NON_BLOCKING);
}

static void queue(CUstream stream, int count)
{
    static CUdeviceptr memory;
    static CUfunction fill;
    if (!fill) {
        fill = test_load_kernel("fill_f64");
        CHECK_OK(cuMemAlloc(&memory, sizeof(double)));
    }
    for (int i = 0; i < count; i++)
        test_launch_fill(fill, stream, (void *)memory, 1, 1);
}

static CUevent record(CUstream stream)
{
    CUevent event;
    CHECK_OK(cuEventCreate(&event, 0));
    CHECK_OK(cuEventRecord(event, stream));
    return event;
}

static const char *launches(const char *const *parameters)
{
    CUstream stream = new_stream();
    queue(stream, number_in(parameters));
    CHECK_OK(cuStreamSynchronize(stream));
    return "done";
}

static const char *products(const char *const *parameters)
{
    struct test_product product = test_product_create(SCENARIO_N, TEST_POOL, 0);
    cublasXtHandle_t handle = test_xt_create_on_all();
    for (int i = 0; i < number_in(parameters); i++)
        CHECK_OK(test_product_run(&product, handle));
    return test_product_verdict(&product, CUBLAS_STATUS_SUCCESS);
}

/* Each is refused, or in check mode is a hazard and an error. */
static const char *overruns(const char *const *parameters)
{
    struct test_product product = test_product_create(SCENARIO_N, TEST_LEGACY, 0);
    product.n *= 2;
    for (int i = 0; i < number_in(parameters); i++)
        test_product_run(&product, scenario_handle());
    return "done";
}

/* Leaves 1 MiB of 3 in the pool, and 2 MiB of legacy memory; a third goes with its context. */
static const char *memory(const char *const *parameters)
{
    (void)parameters;
    CUdeviceptr first, second, legacy;
    CHECK_OK(cuMemAllocAsync(&first, BYTES, NULL));
    CHECK_OK(cuMemAllocAsync(&second, 2 * BYTES, NULL));
    CHECK_OK(cuMemFreeAsync(second, NULL));
    CHECK_OK(cuMemAlloc(&legacy, 2 * BYTES));
    CHECK(cuMemFreeHost((void *)legacy) != CUDA_SUCCESS);
    CUcontext context = test_create_context(0);
    CHECK_OK(cuMemAlloc(&legacy, BYTES));
    CHECK_OK(cuCtxDestroy(context));
    return "done";
}

/* Takes 2 blocks from the default pool and 3 from another, by turns and by both routes. */
static const char *two_pools(const char *const *parameters)
{
    (void)parameters;
    CUmemoryPool usual, other;
    CUdeviceptr block;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CHECK_OK(cuDeviceGetDefaultMemPool(&usual, 0));
    CHECK_OK(cuMemPoolCreate(&other, &properties));
    CHECK_OK(cuMemAllocAsync(&block, BYTES, NULL));
    CHECK_OK(cuMemAllocFromPoolAsync(&block, BYTES, other, NULL));
    CHECK_OK(cuMemAllocAsync(&block, BYTES, NULL));
    CHECK_OK(cuDeviceSetMemPool(0, other));
    CHECK_OK(cuMemAllocAsync(&block, BYTES, NULL));
    CHECK_OK(cuMemAllocAsync(&block, BYTES, NULL));
    CHECK_OK(cuDeviceSetMemPool(0, usual));
    return "done";
}

/* Queues 3 kernels and then 2 on one stream, and 4 on another, and waits for some. */
static const char *waits(const char *const *parameters)
{
    const char *way = parameters[0];
    CUstream first =
        word_is(way, "legacy") || word_is(way, "copy") ? test_create_stream(0) : new_stream();
    CUstream second = new_stream();
    queue(first, 3);
    CUevent event = record(first);
    queue(first, 2);
    queue(second, 4);
    if (word_is(way, "stream")) {
        CHECK_OK(cuStreamSynchronize(first));
    } else if (word_is(way, "event")) {
        CHECK_OK(cuEventSynchronize(event));
    } else if (word_is(way, "poll")) {
        while (cuEventQuery(event) != CUDA_SUCCESS)
            test_sleep(0.001);
    } else if (word_is(way, "chain")) {
        CHECK_OK(cuStreamWaitEvent(second, event, 0));
        CHECK_OK(cuStreamSynchronize(second));
    } else if (word_is(way, "context")) {
        CHECK_OK(cuCtxSynchronize());
    } else if (word_is(way, "legacy")) {
        CHECK_OK(cuStreamSynchronize(NULL));
    } else if (word_is(way, "copy")) {
        CUdeviceptr source;
        CHECK_OK(cuMemAlloc(&source, sizeof source));
        CHECK_OK(cuMemcpyDtoH(&source, source, sizeof source));
    } else if (word_is(way, "capture")) {
        CUgraph graph;
        CHECK_OK(cuStreamBeginCapture(second, CU_STREAM_CAPTURE_MODE_GLOBAL));
        queue(second, 7);
        CHECK_OK(cuStreamEndCapture(second, &graph));
    }
    return "done";
}

static const char *streams(const char *const *parameters)
{
    for (int i = 0; i < number_in(parameters); i++) {
        CUstream stream = new_stream();
        queue(stream, 1);
        if (word_is(parameters[1], "awaited"))
            CHECK_OK(cuStreamSynchronize(stream));
    }
    return "done";
}

static const char *queries(const char *const *parameters)
{
    CUstream stream = new_stream();
    for (int i = 0; i < number_in(parameters); i++) {
        CHECK_OK(cuDeviceGetCount(&(int){0}));
        CHECK_OK(cuStreamQuery(stream));
    }
    return "done";
}

/* No two calls have the same stack, for up to 2^depth of them. */
static void descend(CUstream stream, int path, int depth)
{
    static volatile int after;
    if (depth == 0) {
        CHECK_OK(cuStreamSynchronize(stream)); // deep
    } else if (path % 2 == 0) {
        descend(stream, path / 2, depth - 1);
        after = 0;
    } else {
        descend(stream, path / 2, depth - 1);
        after = 1;
    }
    (void)after;
}

static const char *stacks(const char *const *parameters)
{
    CUstream stream = new_stream();
    for (int i = 0; i < number_in(parameters); i++)
        descend(stream, i, 30);
    return "done";
}

/* A child cannot use its parent's CUDA, but it can call it. */
static const char *forks(const char *const *parameters)
{
    fflush(stdout);
    pid_t child = fork();
    for (int i = 0; child == 0 && i < number_in(parameters); i++)
        cuCtxSynchronize();
    if (child == 0)
        exit(7);
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return outcome_format("%d", WEXITSTATUS(status));
}

static const char *fills(const char *const *parameters)
{
    (void)parameters;
    FILE *file = fopen("ballast", "w");
    for (int i = 0; i < 8 * BYTES && !ferror(file); i++)
        putc(0, file);
    bool is_full = ferror(file) && errno == ENOSPC;
    fclose(file);
    return is_full ? "full" : "not full";
}

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static const char *footprint(const char *const *parameters)
{
    (void)parameters;
    int handlers = 0;
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        handlers += sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL;
    errno = EDOM;
    CHECK_OK(cuCtxSetCurrent(test_primary_context(0)));
    bool is_kept = errno == EDOM;
    return outcome_format("errno %s, %d handlers, %d threads, %d descriptors",
                          is_kept ? "kept" : "lost", handlers, count_entries("/proc/self/task"),
                          count_entries("/proc/self/fd"));
}

static const char *end(const char *const *parameters)
{
    test_print_counters();
    fflush(stdout);
    if (word_is(parameters[0], "kill"))
        raise(SIGKILL);
    if (word_is(parameters[0], "exec"))
        execlp("sh", "sh", "-c", "echo replaced; read line", NULL);
    exit(number_in(parameters));
}

const struct scenario scenarios[] = {
    {"launches", launches},
    {"products", products},
    {"overruns", overruns},
    {"memory", memory},
    {"two_pools", two_pools},
    {"waits", waits},
    {"streams", streams},
    {"queries", queries},
    {"stacks", stacks},
    {"forks", forks},
    {"footprint", footprint},
    {"fills", fills},
    {"end", end},
    {0},
};
