#include "shim/base/lock.h"

enum {
    SPINS = 4000
};

SHIM_THREAD_LOCAL volatile int locks_held;

void lock_begin_holding(void)
{
    thread_defer_cancel();
    locks_held++;
}

void lock_end_holding(void)
{
    locks_held--;
    thread_allow_cancel();
}

void lock_take(struct lock *lock)
{
    lock_begin_holding();
    pthread_mutex_lock(&lock->mutex);
}

bool lock_try(struct lock *lock)
{
    lock_begin_holding();
    if (pthread_mutex_trylock(&lock->mutex) == 0)
        return true;
    lock_end_holding();
    return false;
}

void lock_release(struct lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
    lock_end_holding();
}

__attribute__((cold)) void spin_lock_await(const struct spin_lock *lock)
{
    for (int i = 0; i < SPINS; i++) {
        if (!atomic_load_explicit(&lock->is_taken, memory_order_relaxed))
            return;
    }
    uint64_t since = thread_now_ns();
    while (atomic_load_explicit(&lock->is_taken, memory_order_relaxed))
        thread_back_off(thread_now_ns() - since);
}
