#include "shim/hook/walks.h"

#include "shim/process/thread.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* A walk can be stuck behind the forking thread itself. */
#define LONGEST_WAIT_NS (2 * (uint64_t)NANOSECONDS_PER_SECOND)

typedef int (*visitor)(struct dl_phdr_info *module, size_t size, void *data);

int __real_dl_iterate_phdr(visitor visit, void *data);

static atomic_int walks;
static atomic_int forks;
static SHIM_THREAD_LOCAL int own_depth; /* of walks and forks: neither waits for its own thread */

static void wait_for_none(atomic_int *count)
{
    int caller_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    uint64_t since = thread_now_ns();
    for (uint64_t waited = 0; atomic_load(count) > 0 && waited < LONGEST_WAIT_NS;
         waited = thread_now_ns() - since)
        thread_back_off(waited);
    pthread_setcancelstate(cancel_state, NULL);
    errno = caller_errno;
}

/* The linker sends all of the library's own calls here. */
int __wrap_dl_iterate_phdr(visitor visit, void *data)
{
    atomic_fetch_add(&walks, 1);
    if (own_depth++ == 0 && atomic_load(&forks) > 0) {
        atomic_fetch_sub(&walks, 1);
        wait_for_none(&forks);
        atomic_fetch_add(&walks, 1);
    }
    int result = __real_dl_iterate_phdr(visit, data);
    own_depth--;
    atomic_fetch_sub(&walks, 1);
    return result;
}

static void before_fork(void)
{
    atomic_fetch_add(&forks, 1);
    if (own_depth++ == 0)
        wait_for_none(&walks);
}

static void in_parent(void)
{
    own_depth--;
    atomic_fetch_sub(&forks, 1);
}

static void in_child(void)
{
    own_depth--;
    atomic_store(&forks, 0);
    atomic_store(&walks, 0);
}

void walks_exclude_forks(void)
{
    static atomic_bool done;
    if (!atomic_exchange(&done, true))
        pthread_atfork(before_fork, in_parent, in_child);
}
