/* Operands that are blocks of one parent matrix in the pool, with their columns interleaved. */
#include <stdlib.h>
#include <string.h>

#include "test/scenarios/scenario.h"
#include "test/support/routine.h"

enum {
    ORDER = 24,
    LD = 4 * ORDER + 3,
    PARENT_ELEMENTS = LD * (ORDER + 2),
    ROUNDS = 20
};

struct parent {
    struct test_buffer buffer;
    double before[PARENT_ELEMENTS], after[PARENT_ELEMENTS];
};

struct job {
    struct test_call call; /* points into the parent's `before` */
    struct parent *parent;
    cublasXtHandle_t handle;
    cublasStatus_t status;
};

static void parent_load(struct parent *parent)
{
    for (size_t i = 0; i < PARENT_ELEMENTS; i++)
        parent->before[i] = (double)(i * 37 % 101) / 1024;
    test_buffer_upload(&parent->buffer, parent->before);
}

static const struct test_routine *routine_by_name(const char *name)
{
    for (size_t i = 0; i < TEST_ROUTINE_COUNT; i++)
        if (word_is(test_routines[i].name + strlen("cublasXt"), name))
            return &test_routines[i];
    test_fail(__FILE__, __LINE__, "the parameter names a routine", 0);
}

/* A, B and C lie one below the other, one row and one column in from the parent's edge. */
static struct job job_create(struct parent *parent, const char *routine)
{
    struct job job = {.parent = parent, .handle = test_xt_create_on_all()};
    CHECK_OK(cublasXtSetBlockDim(job.handle, 8));
    job.call = (struct test_call){.routine = routine_by_name(routine),
                                  .m = ORDER,
                                  .n = ORDER,
                                  .k = ORDER,
                                  .alpha = 2,
                                  .beta = 3,
                                  .diag = CUBLAS_DIAG_UNIT};
    for (size_t i = 0; i < TEST_OPERAND_COUNT; i++) {
        job.call.data[i] = &parent->before[LD + 1 + i * ORDER];
        job.call.ld[i] = LD;
    }
    return job;
}

static size_t job_offset(const struct job *job, enum test_operand operand)
{
    return (size_t)((double *)job->call.data[operand] - job->parent->before);
}

static void job_run(void *argument)
{
    struct job *job = argument;
    struct test_call call = job->call;
    for (enum test_operand operand = TEST_A; operand < TEST_OPERAND_COUNT; operand++)
        call.data[operand] = (double *)job->parent->buffer.data + job_offset(job, operand);
    job->status = test_call_issue(&call, job->handle);
}

static const char *jobs_verdict(const struct job *jobs, size_t count)
{
    struct parent *parent = jobs->parent;
    bool written[PARENT_ELEMENTS] = {0};
    test_buffer_download(&parent->buffer, parent->after);
    for (const struct job *job = jobs; job < jobs + count; job++) {
        if (job->status)
            return outcome_format("status %d", job->status);
        size_t output = job_offset(job, test_routine_output(job->call.routine));
        for (size_t e = 0; e < (size_t)ORDER * ORDER; e++) {
            size_t i = e % ORDER, j = e / ORDER;
            if (!test_call_writes(&job->call, i, j))
                continue;
            if (!test_reference_accepts(&job->call, &parent->after[output], i, j))
                return "wrong";
            written[output + i + j * LD] = true;
        }
    }
    for (size_t i = 0; i < PARENT_ELEMENTS; i++)
        if (!written[i] && parent->after[i] != parent->before[i])
            return "other elements changed";
    return "right";
}

static struct parent *parent_create(void)
{
    struct parent *parent = malloc(sizeof *parent);
    CHECK(parent);
    parent->buffer = test_buffer_create(TEST_POOL, 0, sizeof parent->before);
    parent_load(parent);
    return parent;
}

static void parent_destroy(struct parent *parent)
{
    test_buffer_destroy(&parent->buffer);
    free(parent);
}

/* DOUBLE PRECISION ROUTINE[/b_is_a|c_is_b] */
static const char *blocks(const char *const *parameters)
{
    struct job job = job_create(parent_create(), parameters[0]);
    if (word_is(parameters[1], "b_is_a"))
        job.call.data[TEST_B] = job.call.data[TEST_A];
    if (word_is(parameters[1], "c_is_b"))
        job.call.data[TEST_C] = job.call.data[TEST_B];
    job_run(&job);
    const char *verdict = jobs_verdict(&job, 1);
    CHECK_OK(cublasXtDestroy(job.handle));
    parent_destroy(job.parent);
    return verdict;
}

/* Two threads write neighbouring blocks at once. Putting back more than the written elements,
 * even unchanged, would undo the other thread's result. */
static const char *neighbours(const char *const *parameters)
{
    (void)parameters;
    struct parent *parent = parent_create();
    struct job jobs[] = {job_create(parent, "Dgemm"), job_create(parent, "Dgemm")};
    jobs[1].call.data[TEST_C] = (double *)jobs[0].call.data[TEST_C] + ORDER;
    struct test_worker worker;
    test_worker_start(&worker);
    const char *verdict = "right";
    for (int round = 0; round < ROUNDS && word_is(verdict, "right"); round++) {
        parent_load(parent);
        test_worker_begin(&worker, job_run, &jobs[1]);
        job_run(&jobs[0]);
        test_worker_finish(&worker);
        verdict = jobs_verdict(jobs, COUNT_OF(jobs));
    }
    test_worker_stop(&worker);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        CHECK_OK(cublasXtDestroy(jobs[i].handle));
    parent_destroy(parent);
    return verdict;
}

/* MEMORY of AP */
static const char *packed(const char *const *parameters)
{
    struct job job = job_create(parent_create(), "Dspmm");
    struct test_buffer ap = test_buffer_create(test_memory_by_name(parameters[0]), 0,
                                               ORDER * (ORDER + 1) / 2 * sizeof(double));
    test_buffer_upload(&ap, job.call.data[TEST_A]);
    struct test_call call = job.call;
    call.data[TEST_A] = ap.data;
    call.data[TEST_B] = (double *)job.parent->buffer.data + job_offset(&job, TEST_B);
    call.data[TEST_C] = (double *)job.parent->buffer.data + job_offset(&job, TEST_C);
    job.status = test_call_issue(&call, job.handle);
    const char *verdict = jobs_verdict(&job, 1);
    test_buffer_destroy(&ap);
    CHECK_OK(cublasXtDestroy(job.handle));
    parent_destroy(job.parent);
    return verdict;
}

const struct scenario scenarios[] = {
    {"blocks", blocks},
    {"neighbours", neighbours},
    {"packed", packed},
    {0},
};
