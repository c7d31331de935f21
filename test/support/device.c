#include "test/support/device.h"

#include <pthread.h>
#include <stdint.h>

#include "test/support/check.h"
#include "test/support/kernels.h"

int test_device_count(void)
{
    int count = 0;
    CHECK_OK(cuInit(0));
    CHECK_OK(cuDeviceGetCount(&count));
    CHECK(count > 0 && count <= TEST_MAX_DEVICES);
    return count;
}

CUcontext test_primary_context(int device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static CUcontext contexts[TEST_MAX_DEVICES];
    pthread_mutex_lock(&lock);
    if (!contexts[device]) {
        CHECK_OK(cuInit(0));
        CHECK_OK(cuDevicePrimaryCtxRetain(&contexts[device], device));
    }
    CUcontext context = contexts[device];
    pthread_mutex_unlock(&lock);
    return context;
}

CUcontext test_use_device(int device)
{
    CUcontext context = test_primary_context(device);
    CHECK_OK(cuCtxSetCurrent(context));
    return context;
}

CUcontext test_create_context(int device)
{
    CUcontext context;
    int version;
    CHECK_OK(cuInit(0));
    CHECK_OK(cuDriverGetVersion(&version));
    if (version >= 12050) {
        CHECK_OK(cuCtxCreate(&context, NULL, 0, device));
    } else {
        CUresult (*create_v2)(CUcontext *, unsigned, CUdevice);
        CHECK_OK(cuGetProcAddress("cuCtxCreate", (void **)&create_v2, 3020, 0, NULL));
        CHECK_OK(create_v2(&context, 0, device));
    }
    return context;
}

CUcontext test_current_context(void)
{
    CUcontext context;
    CHECK_OK(cuCtxGetCurrent(&context));
    return context;
}

CUstream test_create_stream(unsigned flags)
{
    CUstream stream;
    CHECK_OK(cuStreamCreate(&stream, flags));
    return stream;
}

CUfunction test_load_kernel(const char *name)
{
    CUmodule module;
    CUfunction function;
    CHECK_OK(cuModuleLoadData(&module, test_kernels_ptx));
    CHECK_OK(cuModuleGetFunction(&function, module, name));
    return function;
}

void test_launch_fill(CUfunction fill_f64, CUstream stream, void *out, double value, size_t count)
{
    uint64_t elements = count;
    void *parameters[] = {&out, &value, &elements};
    CHECK_OK(cuLaunchKernel(fill_f64, 32, 1, 1, 128, 1, 1, 0, stream, parameters, NULL));
}

cublasXtHandle_t test_xt_create(int count, const int *devices)
{
    cublasXtHandle_t handle;
    CHECK_OK(cuInit(0));
    CUcontext caller = test_current_context();
    CHECK_OK(cublasXtCreate(&handle));
    CHECK_OK(cublasXtDeviceSelect(handle, count, (int *)devices));
    if (test_current_context() != caller)
        CHECK_OK(cuCtxSetCurrent(caller));
    return handle;
}

cublasXtHandle_t test_xt_create_on_all(void)
{
    int devices[TEST_MAX_DEVICES];
    for (int i = 0; i < TEST_MAX_DEVICES; i++)
        devices[i] = i;
    return test_xt_create(test_device_count(), devices);
}
