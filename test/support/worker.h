/* A second thread that runs what it is handed, so that it and its per-thread stream stay alive
 * between the steps of a test. It starts with no current context. */
#ifndef TEST_SUPPORT_WORKER_H
#define TEST_SUPPORT_WORKER_H

#include <pthread.h>

struct test_worker {
    pthread_t thread;
    pthread_barrier_t handover;
    void (*job)(void *);
    void *argument;
};

void test_worker_start(struct test_worker *worker);
void test_worker_stop(struct test_worker *worker);

/* Runs the job on the worker and waits for it. */
void test_worker_do(struct test_worker *worker, void (*job)(void *), void *argument);
/* The two halves of that. */
void test_worker_begin(struct test_worker *worker, void (*job)(void *), void *argument);
void test_worker_finish(struct test_worker *worker);

#endif
