/* What tests read to find leaks and to see where work went. */
#include "test/sim/cusim.h"
#include "test/sim/driver/process.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char *const names[FIGURE_COUNT] = {
    [FIGURE_LIVE_BYTES] = "live_bytes",
    [FIGURE_PEAK_BYTES] = "peak_bytes",
    [FIGURE_LIVE_ALLOCATIONS] = "live_allocations",
    [FIGURE_PINNED_BYTES] = "pinned_bytes",
    [FIGURE_STREAMS] = "streams",
    [FIGURE_EVENTS] = "events",
    [FIGURE_CONTEXTS] = "contexts",
    [FIGURE_POOLS] = "pools",
    [FIGURE_CUBLAS_HANDLES] = "cublas_handles",
    [FIGURE_XT_HANDLES] = "xt_handles",
    [FIGURE_BYTES_UP] = "bytes_up",
    [FIGURE_BYTES_DOWN] = "bytes_down",
    [FIGURE_BYTES_PEER] = "bytes_peer",
    [FIGURE_DROPPED_WRITES] = "dropped_writes",
    [FIGURE_TILES] = "tiles",
    [FIGURE_XT_TILES] = "xt_tiles",
};

static long long figures[MAX_DEVICES][FIGURE_COUNT];

void figure_add(enum figure figure, int device, long long change)
{
    long long *values = figures[device];
    values[figure] += change;
    if (values[FIGURE_LIVE_BYTES] > values[FIGURE_PEAK_BYTES])
        values[FIGURE_PEAK_BYTES] = values[FIGURE_LIVE_BYTES];
}

static long long figure_sum(int figure, int device)
{
    long long sum = 0;
    process_lock();
    for (int i = 0; i < settings()->devices; i++)
        if (device == -1 || device == i)
            sum += figures[i][figure];
    process_unlock();
    return sum;
}

EXPORT long long cusim_stat(const char *name, int device)
{
    if (!name || device < -1 || device >= settings()->devices)
        return -1;
    if (strcmp(name, "calls") == 0)
        return fault_calls();
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        if (strcmp(name, names[figure]) == 0)
            return figure_sum(figure, device);
    return -1;
}

static void print_report(FILE *file)
{
    fprintf(file, "{\"calls\": %lld, \"failed\": ", fault_calls());
    if (fault_failed_function())
        fprintf(file, "\"%s\"", fault_failed_function());
    else
        fputs("null", file);
    fputs(", \"devices\": [", file);
    for (int device = 0; device < settings()->devices; device++) {
        fputs(device ? ", {" : "{", file);
        for (int i = 0; i < FIGURE_COUNT; i++)
            fprintf(file, "%s\"%s\": %lld", i ? ", " : "", names[i], figures[device][i]);
        fputc('}', file);
    }
    fputs("]}\n", file);
}

__attribute__((destructor)) static void write_report(void)
{
    const char *path = settings()->report;
    if (!path || process_is_forked())
        return;
    FILE *file = fopen(path, "we");
    if (file) {
        process_lock();
        print_report(file);
        process_unlock();
    }
    if (!file || fclose(file) != 0)
        fprintf(stderr, "cusim: cannot write %s: %s\n", path, strerror(errno));
}
