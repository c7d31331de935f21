/* Collects the accesses of one call, so that the usual call takes the lock of order.c once. */
#ifndef XTFIX_CHECK_BATCH_H
#define XTFIX_CHECK_BATCH_H

#include "shim/check/order.h"
#include "shim/hook/call.h"
#include "shim/process/thread.h"

enum {
    BATCH_CAPACITY = 16
};

struct batch {
    const struct stream_info *stream;
    struct work work;
    uint64_t kernels;
    size_t count;
    struct access accesses[BATCH_CAPACITY];
};

static inline void batch_begin(struct batch *batch, const struct hook_call *call,
                               const struct stream_info *stream)
{
    batch->stream = stream;
    batch->work = (struct work){call->row->symbol, call->site, .thread = thread_id()};
    batch->kernels = 0;
    batch->count = 0;
}

static inline void batch_submit(struct batch *batch)
{
    order_submit(batch->stream, batch->accesses, batch->count, batch->kernels);
    batch->kernels = 0;
    batch->count = 0;
}

static inline void batch_add(struct batch *batch, struct region region, enum use use)
{
    if (batch->count == BATCH_CAPACITY)
        batch_submit(batch);
    batch->accesses[batch->count++] = (struct access){region, use, batch->work};
}

#endif
