/* Thread identity and time, cheap enough for every hooked call. */
#ifndef XTFIX_PROCESS_THREAD_H
#define XTFIX_PROCESS_THREAD_H

#include <stdint.h>

/* One instruction to reach. The loader has little such room, so keep these variables small. */
#define SHIM_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

enum {
    NANOSECONDS_PER_SECOND = 1000000000
};

/* The kernel's id of the calling thread. */
int thread_id(void);
void thread_after_fork(void);

/* CLOCK_MONOTONIC. */
uint64_t thread_now_ns(void);

/* Pauses between two polls: hardly at all at first, longer as `waited_ns` grows. */
void thread_back_off(uint64_t waited_ns);

#endif
