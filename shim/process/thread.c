#include "shim/process/thread.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SPIN_NS = 200 * 1000,
    LONGEST_PAUSE_NS = 1000 * 1000,
    PAUSE_SHARE = 64
};

SHIM_THREAD_LOCAL int thread_known_id;

int thread_ask_id(void)
{
    thread_known_id = (int)syscall(SYS_gettid);
    return thread_known_id;
}

void thread_after_fork(void)
{
    thread_known_id = 0;
}

uint64_t thread_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)now.tv_nsec;
}

void thread_back_off(uint64_t waited_ns)
{
    if (waited_ns < SPIN_NS) {
        sched_yield();
        return;
    }
    /* A pause in proportion to the wait so far makes a long wait hardly any longer. */
    uint64_t pause_ns = waited_ns / PAUSE_SHARE;
    struct timespec pause = {.tv_nsec =
                                 pause_ns < LONGEST_PAUSE_NS ? (long)pause_ns : LONGEST_PAUSE_NS};
    nanosleep(&pause, NULL);
}
