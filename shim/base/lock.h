/* The library's locks. A thread that holds one acts on no deferred cancellation, and the hooks pass
 * its calls straight on: such a call comes from a signal handler or a profiler's callback, which
 * would otherwise wait for the lock that its own thread holds.
 *
 * Each lock and turn states its rank, and a thread takes one only if it holds none of that rank or
 * a later one. ThreadSanitizer reports two mutexes that are taken in both orders.
 *
 *   1  a device's turn in the memory budget; a thread takes several in the order of the devices
 *   2  the turn at a cuBLAS handle; the delayed frees
 *   3  a device's gate for fences; the births of allocations, for a cure
 *   4  a lock whose holder takes one of rank 5: the context cache, a shard of the allocations, the
 *      opening of the log or the recorder, the flags of held streams
 *   5  all others: no lock of the library's is taken under them */
#ifndef XTFIX_BASE_LOCK_H
#define XTFIX_BASE_LOCK_H

#include "shim/base/thread.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* All zeros is an unlocked lock, which is also how a forked child resets one. */
struct lock {
    pthread_mutex_t mutex;
};

void lock_take(struct lock *lock);
bool lock_try(struct lock *lock);
void lock_release(struct lock *lock);

/* Bracket any other wait that a thread must not come back into, such as a pthread_once. */
void lock_begin_holding(void);
void lock_end_holding(void);

static inline void lock_reset(struct lock *lock)
{
    *lock = (struct lock){PTHREAD_MUTEX_INITIALIZER};
}

/* How many locks this thread holds or is waiting for. */
extern SHIM_THREAD_LOCAL volatile int locks_held;

static inline bool thread_holds_lock(void)
{
    return locks_held != 0;
}

/* For work that nearly always costs no more than a mutex would. Nothing under it may be a
 * cancellation point or call the driver. All zeros is unlocked. */
struct spin_lock {
    atomic_bool is_taken;
};

void spin_lock_await(const struct spin_lock *lock);

static inline void spin_lock_take(struct spin_lock *lock)
{
    locks_held++;
    while (atomic_exchange_explicit(&lock->is_taken, true, memory_order_acquire))
        spin_lock_await(lock);
}

static inline void spin_lock_release(struct spin_lock *lock)
{
    atomic_store_explicit(&lock->is_taken, false, memory_order_release);
    locks_held--;
}

static inline void spin_lock_reset(struct spin_lock *lock)
{
    lock->is_taken = false;
}

#endif
