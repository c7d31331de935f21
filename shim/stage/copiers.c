#include "shim/stage/copiers.h"

#include "shim/process/thread.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>
#include <utlist.h>

enum {
    /* One core copies about a seventh of what PCIe 5 carries each way. */
    MAX_COPIERS = 12,
    PIECE_BYTES = 256 << 10,
    /* Waking a thread takes longer than the usual gap between two jobs. */
    SPIN_NS = 300000,
    FEW_COPIERS = 6,
    IDLE_SECONDS = 2,
};

static struct crew {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct copy_job *queue;
    atomic_bool has_work;
    atomic_int threads;
    int sleepers;
    bool staffed; /* as many threads were started as can be, and none has ended since */
} crew = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

/* Call with the lock held; releases it. */
static bool copy_piece_and_unlock(void)
{
    struct copy_job *job = crew.queue;
    if (!job) {
        pthread_mutex_unlock(&crew.lock);
        return false;
    }
    size_t total = job->copy.rows * job->copy.columns;
    size_t first = job->claimed, end = first + PIECE_BYTES / job->copy.element_size;
    if (end >= total) {
        end = total;
        DL_DELETE(crew.queue, job);
        atomic_store(&crew.has_work, crew.queue != NULL);
    }
    job->claimed = end;
    pthread_mutex_unlock(&crew.lock);

    host_copy_range(&job->copy, first, end);
    atomic_fetch_sub(&job->unfinished, end - first);
    return true;
}

static bool try_copy_piece(void)
{
    return atomic_load(&crew.has_work) && pthread_mutex_trylock(&crew.lock) == 0 &&
           copy_piece_and_unlock();
}

/* Returns false when the thread is to end. */
static bool sleep_until_work(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += IDLE_SECONDS;

    pthread_mutex_lock(&crew.lock);
    crew.sleepers++;
    bool woken = crew.queue || pthread_cond_timedwait(&crew.wake, &crew.lock, &deadline) == 0;
    crew.sleepers--;
    bool stays = woken || crew.queue;
    if (!stays) {
        atomic_fetch_sub(&crew.threads, 1);
        crew.staffed = false;
    }
    pthread_mutex_unlock(&crew.lock);
    return stays;
}

static void *copier_main(void *unused)
{
    pthread_setname_np(pthread_self(), "xtfix-copy");
    do {
        for (uint64_t busy_at = thread_now_ns(); thread_now_ns() - busy_at < SPIN_NS;) {
            if (try_copy_piece())
                busy_at = thread_now_ns();
            else
                sched_yield();
        }
    } while (sleep_until_work());
    return unused;
}

/* The CPUs are the process's, not the calling thread's, which a runtime may have bound to one.
 * One of them is left for the caller. The program's signals are never delivered here, except for
 * faults in its memory: blocked, those would kill a program that has a handler for them. */
static void start_copiers(void)
{
    cpu_set_t cpus[8];
    pthread_attr_t attributes;
    if (sched_getaffinity(getpid(), sizeof cpus, cpus) != 0 || pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setaffinity_np(&attributes, sizeof cpus, cpus);
    int wanted = CPU_COUNT_S(sizeof cpus, cpus) - 1;
    if (wanted > MAX_COPIERS)
        wanted = MAX_COPIERS;

    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    while (atomic_load(&crew.threads) < wanted &&
           pthread_create(&thread, &attributes, copier_main, NULL) == 0)
        atomic_fetch_add(&crew.threads, 1);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

void copiers_submit(struct copy_job *job)
{
    size_t total = job->copy.rows * job->copy.columns;
    if (total * job->copy.element_size <= PIECE_BYTES) {
        host_copy_range(&job->copy, 0, total);
        atomic_store(&job->unfinished, 0);
        return;
    }
    job->claimed = 0;
    atomic_store(&job->unfinished, total);

    pthread_mutex_lock(&crew.lock);
    DL_APPEND(crew.queue, job);
    atomic_store(&crew.has_work, true);
    bool needs_staff = !crew.staffed, has_sleepers = crew.sleepers > 0;
    crew.staffed = true;
    pthread_mutex_unlock(&crew.lock);

    if (has_sleepers)
        pthread_cond_broadcast(&crew.wake);
    if (needs_staff)
        start_copiers();
}

bool copiers_help(void)
{
    return atomic_load(&crew.threads) < FEW_COPIERS && try_copy_piece();
}

void copiers_after_fork(void)
{
    crew = (struct crew){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
}
