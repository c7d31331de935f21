#include "test/check/relay.h"

enum {
    N = 8,
    BYTES = N * N * sizeof(double)
};

// NOLINTNEXTLINE(misc-no-recursion): the depth of the stack is the point
int relay(enum relay_kind kind, struct relay_job *job, int frames)
{
    static const double one = 1;
    static double b[N * N], c[N * N];
    if (frames > 1)
        return relay(kind, job, frames - 1);
    if (kind == RELAY_ALLOCATE)
        return (int)cuMemAllocAsync(&job->matrix, BYTES, job->stream);
    if (kind == RELAY_CLEAR)
        return (int)cuMemsetD8Async(job->matrix, 0, BYTES, job->stream);
    if (kind == RELAY_FREE)
        return (int)cuMemFreeAsync(job->matrix, job->stream);
    return (int)cublasXtDgemm(job->handle, CUBLAS_OP_N, CUBLAS_OP_N, N, N, N, &one,
                              (const double *)job->matrix, N, b, N, &one, c, N);
}
