/* Fixed sequences of good and bad calls, whose whole traces are in expected/. Variables are static
 * and nothing is allocated after a free, so that no two things share an address by chance. */
#include "test/support/kernels.h"
#include "test/support/support.h"

#include <cublas_v2.h>
#include <string.h>

#define STEP __attribute__((noinline)) void

enum {
    N = 4,
    BYTES = N * N * sizeof(double)
};

static CUcontext context;
static CUstream stream;
static CUdeviceptr legacy;
static CUdeviceptr pooled;
static void *pinned;
static double pageable[N * N];
static const double one = 1;
static const double half = 0.5;

STEP set_up(void)
{
    CHECK_OK(cuInit(0));
    CHECK_OK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK_OK(cuCtxSetCurrent(context));
    CHECK_OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK_OK(cuMemAlloc(&legacy, BYTES));
    CHECK_OK(cuMemAllocAsync(&pooled, BYTES, stream));
    CHECK_OK(cuMemAllocHost(&pinned, BYTES));
    CHECK_OK(cuStreamSynchronize(stream));
}

STEP ask(void)
{
    static int value;
    static void *function;
    CHECK_OK(cuDeviceGetCount(&value));
    CHECK_OK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 0));
    CHECK(cuDeviceGetAttribute(&value, 9999, 0) == CUDA_ERROR_INVALID_VALUE);
    cuGetProcAddress("cuNoSuchThing", &function, 13000, 0, NULL);
    CHECK(function == NULL);
}

STEP share_pool(void)
{
    static CUmemoryPool pool;
    static const CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0}};
    static const CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1},
                                           CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK_OK(cuMemPoolCreate(&pool, &properties));
    CHECK_OK(cuMemPoolSetAccess(pool, &access, 1));
}

STEP transfer(void)
{
    const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                .srcDevice = pooled,
                                .srcPitch = 32,
                                .dstMemoryType = CU_MEMORYTYPE_HOST,
                                .dstHost = pinned,
                                .dstPitch = 32,
                                .WidthInBytes = 16,
                                .Height = N};
    CHECK_OK(cuMemcpyHtoD(legacy, pageable, BYTES));
    CHECK_OK(cuMemsetD8Async(pooled + 8, 7, 24, stream));
    CHECK_OK(cuMemcpy2DAsync(&copy, stream));
    CHECK(cuMemcpy2DAsync(NULL, stream) == CUDA_ERROR_INVALID_VALUE);
}

STEP launch(void)
{
    static CUmodule module;
    static CUfunction fill;
    static CUevent event;
    static uint64_t count = N;
    static void *parameters[] = {&pooled, (void *)&half, &count};
    const CUlaunchConfig config = {2, 1, 1, 32, 1, 1, .hStream = CU_STREAM_PER_THREAD};
    CHECK_OK(cuModuleLoadData(&module, test_kernels_ptx));
    CHECK_OK(cuModuleGetFunction(&fill, module, "fill_f64"));
    CHECK_OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CHECK_OK(cuLaunchKernel(fill, 4, 1, 1, 64, 1, 1, 0, stream, parameters, NULL));
    CHECK_OK(cuEventRecord(event, stream));
    CHECK_OK(cuEventSynchronize(event));
    CHECK_OK(cuLaunchKernelEx(&config, fill, parameters, NULL));
    CHECK_OK(cuCtxSynchronize());
}

STEP multiply(void)
{
    static cublasHandle_t handle;
    CHECK_OK(cublasCreate(&handle));
    CHECK_OK(cublasSetStream(handle, stream));
    CHECK_OK(cublasDsyrk(handle, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_T, N, N, &one, (double *)legacy,
                         N, &half, (double *)pooled, N));
    CHECK_OK(cuStreamSynchronize(stream));
    CHECK_OK(cublasDestroy(handle));
}

STEP tear_down(void)
{
    CHECK_OK(cuMemFreeAsync(pooled, stream));
    CHECK(cuMemFree(legacy + 8) == CUDA_ERROR_INVALID_VALUE);
    CHECK_OK(cuMemFreeHost(pinned));
    CHECK_OK(cuStreamDestroy(stream));
    CHECK_OK(cuDevicePrimaryCtxRelease(0));
}

STEP call_xt(void)
{
    static cublasXtHandle_t handle;
    static int devices[] = {0, 1};
    static const cuComplex rotation = {0, -1};
    double *in_pool = (double *)pooled;
    CHECK_OK(cublasXtCreate(&handle));
    CHECK_OK(cublasXtDeviceSelect(handle, 2, devices));
    CHECK_OK(cublasXtSetPinningMemMode(handle, CUBLASXT_PINNING_DISABLED));
    CHECK_OK(cublasXtSetCpuRatio(handle, CUBLASXT_GEMM, CUBLASXT_FLOAT, 0.25F));
    CHECK_OK(cublasXtDgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, N, N, N, &one, pageable, N, pinned, N,
                           &half, in_pool, N));
    CHECK_OK(cublasXtCtrsm(handle, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_C,
                           CUBLAS_DIAG_UNIT, 2, 3, &rotation, (cuComplex *)pageable, N,
                           (cuComplex *)legacy, N));
    CHECK(cublasXtDsyrk(handle, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, N, N, &one, pageable, N, &half,
                        in_pool + 1, N) == CUBLAS_STATUS_INVALID_VALUE);
    CHECK(cublasXtDgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, N, N, N, &one, pageable, N - 1, pinned, N,
                        &half, (double *)legacy, N) == CUBLAS_STATUS_INVALID_VALUE);
    CHECK_OK(cublasXtDestroy(handle));
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    set_up();
    if (strcmp(argv[1], "xt") == 0) {
        call_xt();
        return 0;
    }
    ask();
    share_pool();
    transfer();
    launch();
    multiply();
    tear_down();
    return 0;
}
