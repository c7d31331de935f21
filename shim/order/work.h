/* What the model remembers of a call that puts work on a stream. */
#ifndef XTFIX_ORDER_WORK_H
#define XTFIX_ORDER_WORK_H

#include "shim/call/accesses.h"

struct work {
    const char *call;   /* "cuMemcpyAsync" */
    const char *kernel; /* its name, or ""; NULL for other work */
    CUgraphExec graph;  /* NULL unless a graph launch replays the call */
    int thread;
    /* Whether `device` must have access to the memory. It is false for a copy or memset that the
     * driver has accepted, since that has found a way. */
    bool needs_access;
    bool is_tail;   /* of a synchronous upload, of which at most the last bytes are on their way */
    int16_t device; /* that runs it, also in a graph; NO_DEVICE stands for the memory's own */
    const void *site;   /* stands for the call's stack, where that was taken */
    const void *launch; /* likewise for the graph's launch */
};

static inline bool work_is_same(const struct work *one, const struct work *other)
{
    return one->call == other->call && one->kernel == other->kernel && one->site == other->site &&
           one->graph == other->graph && one->launch == other->launch &&
           one->thread == other->thread && one->needs_access == other->needs_access &&
           one->is_tail == other->is_tail && one->device == other->device;
}

struct work_access {
    struct access access;
    struct work work;
};

#endif
