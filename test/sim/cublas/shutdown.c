/* OpenBLAS unmaps its buffers in a destructor, which runs after this library's. When a program
 * exits with threads running, their kernels must be out of it by then, and stay out. */
#include "test/sim/cublas/library.h"

#include <unistd.h>

static pid_t computing_process;
static int computing;
static pthread_t exiting_thread;

void shutdown_enter_kernel(pthread_t submitter)
{
    __atomic_store_n(&computing_process, getpid(), __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&computing, 1, __ATOMIC_SEQ_CST);
    pthread_t exiting = __atomic_load_n(&exiting_thread, __ATOMIC_SEQ_CST);
    if (!exiting || pthread_equal(exiting, submitter))
        return;
    shutdown_leave_kernel();
    for (;;)
        pause();
}

void shutdown_leave_kernel(void)
{
    __atomic_sub_fetch(&computing, 1, __ATOMIC_SEQ_CST);
}

/* A forked child inherits the count but none of the threads. */
__attribute__((destructor)) static void wait_for_kernels(void)
{
    __atomic_store_n(&exiting_thread, pthread_self(), __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&computing, __ATOMIC_SEQ_CST) &&
           __atomic_load_n(&computing_process, __ATOMIC_SEQ_CST) == getpid())
        usleep(100);
}
