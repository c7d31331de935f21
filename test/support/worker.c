#include "test/support/worker.h"

#include "test/support/check.h"

static void *worker_main(void *argument)
{
    struct test_worker *worker = argument;
    for (;;) {
        pthread_barrier_wait(&worker->handover);
        if (!worker->job)
            return NULL;
        worker->job(worker->argument);
        pthread_barrier_wait(&worker->handover);
    }
}

void test_worker_start(struct test_worker *worker)
{
    CHECK_OK(pthread_barrier_init(&worker->handover, NULL, 2));
    CHECK_OK(pthread_create(&worker->thread, NULL, worker_main, worker));
}

void test_worker_stop(struct test_worker *worker)
{
    test_worker_begin(worker, NULL, NULL);
    CHECK_OK(pthread_join(worker->thread, NULL));
    CHECK_OK(pthread_barrier_destroy(&worker->handover));
}

void test_worker_begin(struct test_worker *worker, void (*job)(void *), void *argument)
{
    worker->job = job;
    worker->argument = argument;
    pthread_barrier_wait(&worker->handover);
}

void test_worker_finish(struct test_worker *worker)
{
    pthread_barrier_wait(&worker->handover);
}

void test_worker_do(struct test_worker *worker, void (*job)(void *), void *argument)
{
    test_worker_begin(worker, job, argument);
    test_worker_finish(worker);
}
