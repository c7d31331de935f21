#include "shim/transfer/copiers.h"

#include "shim/base/cpus.h"
#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/transfer/demotion.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <utlist.h>

enum {
    /* One core copies a seventh to a twelfth of what PCIe 5 carries each way. */
    MAX_COPIERS = 15,
    PIECE_BYTES = 256 << 10,
    /* Waking a thread takes longer than the usual gap between two jobs. */
    SPIN_NS = 300000,
    FEW_COPIERS = 6,
    IDLE_SECONDS = 2,
    /* A job's cpuset and quota can change while it runs. */
    RECOUNT_NS = NANOSECONDS_PER_SECOND,
};

static struct crew {
    struct lock lock; /* rank 5: the queue of jobs */
    struct copy_job *queue;
    atomic_bool has_work;
    atomic_uint jobs; /* ever submitted: the futex that idle threads sleep on */
    atomic_int sleepers;
    atomic_int threads;
    atomic_int wanted;
    atomic_uint counts; /* how often `wanted` has been worked out */
    uint64_t recount_at_ns;
} crew;

/* What one thread has copied and may still hold in its cache. */
struct copied {
    struct demotion_list uploads, downloads;
};

static bool try_copy_piece(struct copied *copied)
{
    if (!atomic_load(&crew.has_work) || !lock_try(&crew.lock))
        return false;
    struct copy_job *job = crew.queue;
    if (!job) {
        lock_release(&crew.lock);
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
    lock_release(&crew.lock);

    host_copy_range(&job->copy, first, end);
    size_t unit = job->copy.element_size;
    if (job->demote)
        demotion_add(job->copy.to_matrix ? &copied->downloads : &copied->uploads,
                     job->copy.dense + first * unit, (end - first) * unit);
    atomic_fetch_sub(&job->unfinished, end - first);
    return true;
}

/* The GPU is about to read an upload, while an emptied buffer first waits its turn. */
static bool try_demote_piece(struct copied *copied)
{
    return demotion_do_one(&copied->uploads) || demotion_do_one(&copied->downloads);
}

/* Returns false if no work has come for a long time. */
static bool sleep_until_work(void)
{
    struct timespec patience = {.tv_sec = IDLE_SECONDS};
    atomic_fetch_add(&crew.sleepers, 1);
    unsigned jobs = atomic_load(&crew.jobs);
    bool timed_out = !atomic_load(&crew.has_work) &&
                     syscall(SYS_futex, &crew.jobs, FUTEX_WAIT_PRIVATE, jobs, &patience) != 0 &&
                     errno == ETIMEDOUT;
    atomic_fetch_sub(&crew.sleepers, 1);
    return !timed_out;
}

static bool leave_if_surplus(void)
{
    int threads = atomic_load(&crew.threads);
    return threads > atomic_load(&crew.wanted) &&
           atomic_compare_exchange_strong(&crew.threads, &threads, threads - 1);
}

static void *copier_main(void *unused)
{
    pthread_setname_np(pthread_self(), "xtfix-copy");
    unsigned counts = atomic_load(&crew.counts);
    struct copied copied = {0};
    for (uint64_t busy_at = thread_now_ns(); !leave_if_surplus();) {
        /* Before Linux 6.2, a change of the cpuset gives every thread the whole of it. */
        if (counts != atomic_load(&crew.counts)) {
            counts = atomic_load(&crew.counts);
            cpus_move_to_start_mask();
        }
        if (!try_copy_piece(&copied) && !try_demote_piece(&copied)) {
            if (thread_now_ns() - busy_at < SPIN_NS) {
                thread_back_off(0);
                continue;
            }
            if (!sleep_until_work()) {
                atomic_fetch_sub(&crew.threads, 1);
                break;
            }
        }
        busy_at = thread_now_ns();
    }
    return unused;
}

/* Runs on a thread of its own, whose masks the copiers inherit: the caller may be bound to one CPU,
 * and must stay so. One CPU is left for the caller. */
static void *staff_crew(void *unused)
{
    int wanted = cpus_move_to_start_mask() ? cpus_count_usable() - 1 : 0;
    atomic_store(&crew.wanted, wanted < MAX_COPIERS ? wanted : MAX_COPIERS);
    atomic_fetch_add(&crew.counts, 1);
    pthread_t thread;
    while (atomic_load(&crew.threads) < atomic_load(&crew.wanted) &&
           pthread_create(&thread, NULL, copier_main, NULL) == 0) {
        atomic_fetch_add(&crew.threads, 1);
        pthread_detach(thread);
    }
    return unused;
}

static void start_copiers(void)
{
    pthread_t thread;
    if (thread_start(&thread, staff_crew))
        pthread_join(thread, NULL);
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

    uint64_t now = thread_now_ns();
    lock_take(&crew.lock);
    DL_APPEND(crew.queue, job);
    atomic_store(&crew.has_work, true);
    bool recount = now >= crew.recount_at_ns;
    if (recount)
        crew.recount_at_ns = now + RECOUNT_NS;
    lock_release(&crew.lock);

    atomic_fetch_add(&crew.jobs, 1);
    if (atomic_load(&crew.sleepers) > 0)
        syscall(SYS_futex, &crew.jobs, FUTEX_WAKE_PRIVATE, INT_MAX);
    if (recount)
        start_copiers();
}

bool copiers_help(void)
{
    return atomic_load(&crew.threads) < FEW_COPIERS && try_copy_piece(&(struct copied){0});
}

AFTER_FORK(reset_copiers)
{
    crew = (struct crew){0};
}
