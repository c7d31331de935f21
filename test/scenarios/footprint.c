/* How the process's memory grows with its allocations. Outcomes are in bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/scenarios/scenario.h"

enum {
    WINDOW = 4096
};

static long resident_bytes(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    CHECK(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* PAIRS: growth after the first tenth. Sizes vary, so that many different addresses are freed. */
static const char *pairs(const char *const *parameters)
{
    static CUdeviceptr window[WINDOW];
    size_t count = strtoul(parameters[0], NULL, 10);
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    long settled = 0;
    for (size_t i = 0; i < count; i++) {
        CUdeviceptr *slot = &window[i % WINDOW];
        if (*slot)
            CHECK_OK(cuMemFreeAsync(*slot, stream));
        CHECK_OK(cuMemAllocAsync(slot, 512 * (1 + i * 2654435761U % 61), stream));
        if (i % WINDOW == 0)
            CHECK_OK(cuStreamSynchronize(stream));
        if (i == count / 10)
            settled = resident_bytes();
    }
    return outcome_format("%ld", resident_bytes() - settled);
}

/* COUNT: growth with that many allocations live. */
static const char *live(const char *const *parameters)
{
    size_t count = strtoul(parameters[0], NULL, 10);
    CUstream stream = test_create_stream(CU_STREAM_NON_BLOCKING);
    long before = resident_bytes();
    for (size_t i = 0; i < count; i++) {
        CUdeviceptr address;
        CHECK_OK(cuMemAllocAsync(&address, 256, stream));
        if (i % WINDOW == 0)
            CHECK_OK(cuStreamSynchronize(stream));
    }
    return outcome_format("%ld", resident_bytes() - before);
}

const struct scenario scenarios[] = {{"pairs", pairs}, {"live", live}, {0}};
