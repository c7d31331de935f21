/* A busy stream may be long past a free, so frees are followed by fences. A fence costs as much as
 * a launch, so small frees share the one before them: while that waits, they do. */
#include "tracer/decode/waiting_frees.h"

#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/base/tables.h"
#include "shim/cuda/driver.h"
#include "shim/order/fence.h"

#include <stdlib.h>

enum {
    BATCH_BYTES = 64 << 20,
    BATCH_FREES = 64,
    /* So many stay even when finished, or streams that take turns would discard each other's. */
    KEPT_BATCHES = 32,
    MAX_BATCHES = 1024
};

/* A free, its fence, and some later frees of the same stream. */
struct batch {
    struct fence *fence;
    int device;
    uint64_t count;
    uint64_t bytes;
    struct batch *prev, *next;
};

/* A thread takes a batch out of the list to ask the driver about it. */
static struct spin_lock lock; /* rank 5: the list, oldest first */
static struct batch *batches;
static atomic_int batch_count;

static void put_in(struct batch *list)
{
    spin_lock_take(&lock);
    DL_CONCAT(batches, list);
    spin_lock_release(&lock);
}

static struct batch *take_oldest(void)
{
    spin_lock_take(&lock);
    struct batch *batch = batches;
    if (batch) {
        DL_DELETE(batches, batch);
        batch->prev = batch;
        batch->next = NULL;
    }
    spin_lock_release(&lock);
    return batch;
}

static bool join_batch(const struct stream_info *stream, int device, size_t bytes, bool must)
{
    spin_lock_take(&lock);
    struct batch *batch = batches ? batches->prev : NULL;
    while (batch && (batch->device != device || !stream_is_same(&batch->fence->stream, stream)))
        batch = batch == batches ? NULL : batch->prev;
    bool joins =
        batch && (must || (batch->count < BATCH_FREES && batch->bytes + bytes < BATCH_BYTES));
    if (joins) {
        batch->count++;
        batch->bytes += bytes;
    }
    spin_lock_release(&lock);
    return joins;
}

/* Discards the batch unless it is still waiting. */
static bool survives_poll(struct batch *batch)
{
    if (fence_poll(batch->fence) == CUDA_ERROR_NOT_READY)
        return true;
    fence_release(batch->fence);
    free(batch);
    batch_count--;
    return false;
}

/* Two for each that is added, so the list shrinks to about those that are waiting. */
static void discard_some(void)
{
    for (int i = 0; i < 2 && batch_count >= KEPT_BATCHES; i++) {
        struct batch *batch = take_oldest();
        if (!batch || survives_poll(batch)) {
            put_in(batch);
            return;
        }
    }
}

static void add_batch(const struct stream_info *stream, int device, size_t bytes)
{
    discard_some();
    struct batch *batch = batch_count < MAX_BATCHES ? malloc(sizeof *batch) : NULL;
    struct fence *fence;
    if (!batch || fence_record(stream, &fence) != CUDA_SUCCESS) {
        free(batch);
        join_batch(stream, device, bytes, true);
        return;
    }
    *batch = (struct batch){fence, device, 1, bytes, .prev = batch};
    batch_count++;
    put_in(batch);
}

static bool is_outside_capture(const struct stream_info *stream)
{
    CUstreamCaptureStatus capture;
    return DRIVER(cuStreamIsCapturing, stream->handle, &capture) == CUDA_SUCCESS &&
           capture == CU_STREAM_CAPTURE_STATUS_NONE;
}

void waiting_frees_add(const struct stream_info *stream, int device, size_t bytes)
{
    if (!captures_open_anywhere() && join_batch(stream, device, bytes, false))
        return;
    /* A fence must not outlive its context, and nothing tells when an unseen one ends. */
    if (stream->context.serial == 0 || contexts_hold(&stream->context) != CONTEXT_HELD)
        return;
    struct driver_scope scope;
    driver_scope_open(&scope);
    if (is_outside_capture(stream))
        add_batch(stream, device, bytes);
    driver_scope_close(&scope);
    contexts_drop(&stream->context);
}

static void count_batch(struct waiting_frees *found, const struct batch *batch)
{
    found->count += batch->count;
    found->bytes += batch->bytes;
    int i = 0;
    while (i < found->stream_count &&
           !stream_is_same(&found->streams[i].stream, &batch->fence->stream))
        i++;
    if (i == MAX_WAITING_STREAMS)
        return;
    if (i == found->stream_count)
        found->streams[found->stream_count++].stream = batch->fence->stream;
    found->streams[i].count += batch->count;
    found->streams[i].bytes += batch->bytes;
}

void waiting_frees_find(int device, struct waiting_frees *found)
{
    struct driver_scope scope;
    struct batch *waiting = NULL;
    *found = (struct waiting_frees){0};
    driver_scope_open(&scope);
    spin_lock_take(&lock);
    struct batch *all = batches;
    batches = NULL;
    spin_lock_release(&lock);
    for (struct batch *batch = all, *next; batch; batch = next) {
        next = batch->next;
        if (!survives_poll(batch))
            continue;
        DL_APPEND(waiting, batch);
        if (batch->device == device)
            count_batch(found, batch);
    }
    put_in(waiting);
    driver_scope_close(&scope);
}

AFTER_FORK(reset_waiting_frees)
{
    spin_lock_reset(&lock);
    batches = NULL;
    batch_count = 0;
}
