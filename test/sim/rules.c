/* The simulator's own rules that no scenario of the shim depends on directly. The argument names
 * the rule; test_simulator.py gives the machine that it needs. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/support/support.h"

enum {
    N = 32,
    MIB = 1 << 20,
    THREADS = 16
};

static void grant_default_pool(int owner, int to)
{
    CUmemoryPool pool;
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, to},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK_OK(cuDeviceGetDefaultMemPool(&pool, owner));
    CHECK_OK(cuMemPoolSetAccess(pool, &access, 1));
}

static void report_product(const char *name, enum test_memory kind, cublasXtHandle_t handle)
{
    struct test_product product = test_product_create(N, kind, 0);
    test_outcome(name, "%s", test_product_verdict(&product, test_product_run(&product, handle)));
    test_product_destroy(&product);
}

static void reach(void)
{
    cublasXtHandle_t handle = test_xt_create_on_all();
    report_product("one_tile", TEST_POOL, handle);
    CHECK_OK(cublasXtSetBlockDim(handle, N / 2));
    report_product("legacy", TEST_LEGACY, handle);
    CHECK(simulator_figure("tiles", 0) == 3 && simulator_figure("tiles", 1) == 2);
    report_product("pool", TEST_POOL, handle);
    report_product("vmm", TEST_VMM, handle);
    int peers;
    CHECK_OK(cuDeviceCanAccessPeer(&peers, 1, 0));
    if (peers) {
        grant_default_pool(0, 1);
        report_product("granted", TEST_POOL, handle);
    }
    CHECK_OK(cublasXtDestroy(handle));
}

static void pool_cache(void)
{
    CUdeviceptr pooled, legacy;
    size_t available, total;
    CHECK_OK(cuMemAllocAsync(&pooled, 8 * MIB, NULL));
    CHECK(cuMemAlloc(&legacy, MIB) == CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_OK(cuMemFreeAsync(pooled, NULL));
    CHECK_OK(cuMemGetInfo(&available, &total));
    CHECK(available == 0 && total == 8 * MIB);
    CHECK_OK(cuMemAlloc(&legacy, 8 * MIB));
}

static void stale_handles(void)
{
    CUcontext context = test_create_context(0);
    CUstream stream = test_create_stream(0);
    CUevent event;
    CHECK_OK(cuEventCreate(&event, 0));
    CHECK_OK(cuCtxDestroy(context));
    CHECK(cuCtxSetCurrent(context) == CUDA_ERROR_CONTEXT_IS_DESTROYED);
    CHECK(cuStreamQuery(stream) == CUDA_ERROR_INVALID_HANDLE);
    CHECK(cuEventQuery(event) == CUDA_ERROR_INVALID_HANDLE);

    void *older = dlopen("libcublas.so.12", RTLD_NOW);
    CHECK(older);
    __typeof__(cublasXtDestroy) *destroy = dlvsym(older, "cublasXtDestroy", "libcublas.so.12");
    cublasXtHandle_t handle = test_xt_create_on_all();
    CHECK(destroy && destroy(handle) == CUBLAS_STATUS_NOT_INITIALIZED);
    CHECK_OK(cublasXtDestroy(handle));
}

static void check_look_up(const char *name, int version, int flags, const char *symbol)
{
    void *found;
    CHECK_OK(cuGetProcAddress(name, &found, version, (cuuint64_t)flags, NULL));
    CHECK(found == (symbol ? dlsym(RTLD_DEFAULT, symbol) : NULL) && (found || !symbol));
}

static void look_ups(void)
{
    int version;
    CHECK_OK(cuDriverGetVersion(&version));
    check_look_up("cuCtxCreate", 11040, 0, "cuCtxCreate_v3");
    check_look_up("cuMemcpyHtoD", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM,
                  "cuMemcpyHtoD_v2_ptds");
    check_look_up("cuCtxRecordEvent", 12040, 0, NULL);
    check_look_up("cuCtxRecordEvent", 13000, 0, version < 12050 ? NULL : "cuCtxRecordEvent");
    check_look_up("", 13000, 0, NULL);
}

/* Plain cuBLAS is asynchronous, so an operand out of reach is an error of a later call. */
static void sticky_error(void)
{
    cublasHandle_t handle;
    double one = 1, pageable = 1;
    CUdeviceptr address;
    CHECK_OK(cublasCreate(&handle));
    CHECK_OK(cublasDgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, &pageable, 1, &pageable,
                         1, &one, &pageable, 1));
    CHECK(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK(cuMemAlloc(&address, 1) == CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_OK(cublasDestroy(handle));
}

static void replay_graph(CUstream stream, CUfunction fill)
{
    struct test_buffer result = test_buffer_create(TEST_PINNED, 0, N * sizeof(double));
    CUdeviceptr scratch;
    CUgraph graph;
    CUgraphExec executable;
    CHECK_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    CHECK_OK(cuMemAllocAsync(&scratch, result.size, stream));
    test_launch_fill(fill, stream, (void *)scratch, 3, N);
    CHECK_OK(cuMemcpyDtoHAsync(result.data, scratch, result.size, stream));
    CHECK_OK(cuMemFreeAsync(scratch, stream));
    CHECK_OK(cuStreamEndCapture(stream, &graph));
    CHECK_OK(cuGraphInstantiate(&executable, graph, 0));
    CHECK_OK(cuGraphLaunch(executable, stream));
    CHECK_OK(cuGraphDestroy(graph));
    CHECK_OK(cuGraphExecDestroy(executable));
    CHECK_OK(cuStreamSynchronize(stream));
    for (int i = 0; i < N; i++)
        CHECK(((double *)result.data)[i] == 3);
    CHECK_OK(cuMemFreeHost(result.data));
}

/* A context of its own, so that its synchronisations break no other thread's capture. */
static void *busy_thread(void *handle)
{
    CUcontext context = test_create_context(0);
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    CUfunction fill = test_load_kernel("fill_f64");
    for (enum test_memory kind = 0; kind < TEST_MEMORY_KINDS; kind++) {
        struct test_product product = test_product_create(N, kind, 0);
        CHECK_OK(test_product_run(&product, handle));
        CHECK(test_product_is_right(&product));
        test_product_destroy(&product);
        replay_graph(stream, fill);
    }
    CHECK_OK(cuCtxDestroy(context));
    return NULL;
}

static void threads(void)
{
    cublasXtHandle_t handle = test_xt_create_on_all();
    pthread_t started[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK_OK(pthread_create(&started[i], NULL, busy_thread, handle));
    for (int i = 0; i < THREADS; i++)
        CHECK_OK(pthread_join(started[i], NULL));
    CHECK_OK(cublasXtDestroy(handle));
    CHECK(simulator_figure("live_bytes", -1) == 0 && simulator_figure("pinned_bytes", -1) == 0);
}

static void forked_child(void)
{
    CHECK_OK(cuCtxSynchronize());
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(cuCtxSynchronize() == CUDA_ERROR_NOT_INITIALIZED ? 0 : 1);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Prints the statuses of three calls, and how many calls came before them. */
static void three_calls(void)
{
    CUdeviceptr address;
    cublasHandle_t handle;
    long long before = simulator_figure("calls", -1);
    int first = cuMemAlloc(&address, 1000);
    int second = cublasCreate(&handle);
    int third = cuCtxSynchronize();
    test_outcome("statuses", "%d %d %d", first, second, third);
    test_outcome("before", "%lld", before);
}

int main(int argc, char **argv)
{
#define RULE(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }
    static const struct {
        const char *name;
        void (*check)(void);
    } rules[] = {RULE(reach),        RULE(pool_cache), RULE(stale_handles), RULE(look_ups),
                 RULE(sticky_error), RULE(threads),    RULE(forked_child),  RULE(three_calls)};
    size_t rule = 0;
    while (argc == 2 && rule < COUNT_OF(rules) && strcmp(argv[1], rules[rule].name) != 0)
        rule++;
    CHECK(argc == 2 && rule < COUNT_OF(rules));
    test_use_device(0);
    rules[rule].check();
    return 0;
}
