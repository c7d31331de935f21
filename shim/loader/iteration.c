#include "shim/loader/iteration.h"

#include "shim/base/thread.h"
#include "shim/loader/early.h"
#include "shim/loader/module.h"
#include "shim/loader/policy.h"

#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* A walk can be stuck behind the forking thread itself. */
#define LONGEST_WAIT_NS (2 * (uint64_t)NANOSECONDS_PER_SECOND)

typedef int (*visitor)(struct dl_phdr_info *module, size_t size, void *data);

int __real_dl_iterate_phdr(visitor visit, void *data);

static atomic_int iterations;
static atomic_int forks;
static SHIM_THREAD_LOCAL int own_depth; /* of walks and forks: neither waits for its own thread */

static _Atomic pid_t safe_process;
static pid_t child_process;
static atomic_int inherited_modules; /* how many that child began with; 0 once it is safe */

/* Modules are counted without the lock, so never while one may be unloaded. */
static atomic_int counts;
static atomic_int unloads;

static void wait_for_none(atomic_int *count)
{
    uint64_t since = thread_now_ns();
    for (uint64_t waited = 0; atomic_load(count) > 0 && waited < LONGEST_WAIT_NS;
         waited = thread_now_ns() - since)
        thread_back_off(waited);
}

/* Stops at one more than `limit`, without touching that one: its dlopen may yet fail. */
BEFORE_SANITIZERS static int count_modules(int limit)
{
    int count = 0;
    const struct link_map *map = _r_debug.r_map;
    while (map && ++count <= limit)
        map = map->l_next;
    return count;
}

BEFORE_SANITIZERS void iteration_note_safe(void)
{
    atomic_store(&safe_process, getpid());
    atomic_store(&inherited_modules, 0);
}

static void notice_changed_modules(void)
{
    int inherited = atomic_load(&inherited_modules);
    if (inherited == 0 || child_process != getpid())
        return;
    atomic_fetch_add(&counts, 1);
    if (atomic_load(&unloads) <= 0 && count_modules(inherited) != inherited)
        iteration_note_safe();
    atomic_fetch_sub(&counts, 1);
}

bool iteration_is_safe(void)
{
    notice_changed_modules();
    return atomic_load(&safe_process) == getpid();
}

void iteration_before_unload(void)
{
    atomic_fetch_add(&unloads, 1);
    if (atomic_load(&counts) > 0)
        wait_for_none(&counts);
}

void iteration_after_unload(void)
{
    atomic_fetch_sub(&unloads, 1);
    notice_changed_modules(); /* before another library makes up the number */
}

/* The linker sends all of the library's own calls here, which the optimiser cannot know. */
__attribute__((used)) int __wrap_dl_iterate_phdr(visitor visit, void *data)
{
    atomic_fetch_add(&iterations, 1);
    if (own_depth++ == 0 && atomic_load(&forks) > 0) {
        atomic_fetch_sub(&iterations, 1);
        wait_for_none(&forks);
        atomic_fetch_add(&iterations, 1);
    }
    int result = __real_dl_iterate_phdr(visit, data);
    own_depth--;
    atomic_fetch_sub(&iterations, 1);
    if (atomic_load(&inherited_modules) > 0)
        iteration_note_safe();
    return result;
}

static void before_fork(void)
{
    atomic_fetch_add(&forks, 1);
    if (own_depth++ == 0)
        wait_for_none(&iterations);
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
    atomic_store(&iterations, 0);
    atomic_store(&counts, 0);
    atomic_store(&unloads, 0);
    atomic_store(&safe_process, 0);
    child_process = getpid();
    atomic_store(&inherited_modules, count_modules(INT_MAX));
    module_mark_inherited(policy_hooks_library);
}

void iteration_exclude_forks(void)
{
    static atomic_bool done;
    if (!atomic_exchange(&done, true))
        pthread_atfork(before_fork, in_parent, in_child);
}
