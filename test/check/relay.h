/* Stands in for cudart and NVBLAS, which do not run on the simulator: it makes each CUDA
 * call from several frames down. */
#ifndef XTFIX_TEST_CHECK_RELAY_H
#define XTFIX_TEST_CHECK_RELAY_H

#include <cublasXt.h>
#include <cuda.h>

enum relay_kind {
    RELAY_ALLOCATE,
    RELAY_CLEAR,
    RELAY_FREE,
    RELAY_MULTIPLY,
};

struct relay_job {
    CUdeviceptr matrix;
    CUstream stream;
    cublasXtHandle_t handle;
};

__attribute__((visibility("default"))) int relay(enum relay_kind kind, struct relay_job *job,
                                                 int frames);

#endif
