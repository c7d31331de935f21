/* Contexts, streams, kernels and Xt handles. Any failure ends the program. */
#ifndef TEST_SUPPORT_DEVICE_H
#define TEST_SUPPORT_DEVICE_H

#include <cublasXt.h>
#include <cuda.h>

enum {
    TEST_MAX_DEVICES = 16
};

int test_device_count(void);

/* The device's primary context, retained once for the whole run. */
CUcontext test_primary_context(int device);
/* Makes that context current. Most programs start with test_use_device(0). */
CUcontext test_use_device(int device);
/* A cuCtxCreate context, which becomes current. */
CUcontext test_create_context(int device);
CUcontext test_current_context(void);

CUstream test_create_stream(unsigned flags);

/* A kernel of kernels.h in the current context. Loading may wait for the device, so load before
 * closing a gate. */
CUfunction test_load_kernel(const char *name);
void test_launch_fill(CUfunction fill_f64, CUstream stream, void *out, double value, size_t count);

/* A handle with these devices selected. The caller's context stays current. */
cublasXtHandle_t test_xt_create(int count, const int *devices);
/* The same, with every device. */
cublasXtHandle_t test_xt_create_on_all(void);

#endif
