/* Makes its mistakes through the library of relay.h. The last one is fatal. */
#include "test/check/relay.h"
#include "test/support/support.h"

#include <sys/resource.h>

enum {
    RUNTIME_FRAMES = 3,
    BLAS_FRAMES = 10 /* more than a hazard shows of the program */
};

static struct relay_job job;

void user_allocates(void)
{
    CHECK_OK(relay(RELAY_ALLOCATE, &job, RUNTIME_FRAMES));
}

void user_clears(void)
{
    CHECK_OK(relay(RELAY_CLEAR, &job, RUNTIME_FRAMES));
}

void user_frees(void)
{
    CHECK_OK(relay(RELAY_FREE, &job, RUNTIME_FRAMES));
}

void user_multiplies(int frames)
{
    relay(RELAY_MULTIPLY, &job, frames);
}

int main(void)
{
    CHECK_OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
    test_use_device(0);
    job.handle = test_xt_create_on_all();
    job.stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    user_allocates();
    CHECK_OK(cuStreamSynchronize(job.stream));
    user_clears();
    user_multiplies(BLAS_FRAMES);
    user_frees();
    user_multiplies(1);
    return 0;
}
