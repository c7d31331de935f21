#include "test/check/relay.h"

#include <pthread.h>

enum {
    N = 8,
    BYTES = N * N * sizeof(double)
};

static struct relay_job *first_job;
static CUresult first_status;

/* cudart does its first work under pthread_once, which puts libc among its frames. */
static void allocate_first(void)
{
    first_status = cuMemAllocAsync(&first_job->matrix, BYTES, first_job->stream);
}

static int allocate_once(struct relay_job *job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    first_job = job;
    pthread_once(&once, allocate_first);
    return (int)first_status;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth of the stack is the point
int relay(enum relay_kind kind, struct relay_job *job, int frames)
{
    static const double one = 1;
    static double b[N * N], c[N * N];
    if (frames > 1)
        return relay(kind, job, frames - 1);
    if (kind == RELAY_ALLOCATE)
        return allocate_once(job);
    if (kind == RELAY_CLEAR)
        return (int)cuMemsetD8Async(job->matrix, 0, BYTES, job->stream);
    if (kind == RELAY_FREE)
        return (int)cuMemFreeAsync(job->matrix, job->stream);
    return (int)cublasXtDgemm(job->handle, CUBLAS_OP_N, CUBLAS_OP_N, N, N, N, &one,
                              (const double *)job->matrix, N, b, N, &one, c, N);
}
