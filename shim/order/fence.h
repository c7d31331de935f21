/* An event of the shim's own that stands for the work queued before it. Record and poll it
 * inside a driver scope. */
#ifndef XTFIX_ORDER_FENCE_H
#define XTFIX_ORDER_FENCE_H

#include "shim/registry/context_cache.h"
#include "shim/registry/streams.h"

#include <stdatomic.h>

struct fence {
    struct cached cached;
    struct stream_info stream; /* a null handle is the whole context, or a destroyed stream */
    CUevent event;
    atomic_int references;
    bool stuck;           /* a wait for it timed out; guarded by the device's gate */
    struct fence *behind; /* a stuck one that its work comes after, or NULL; a reference */
    struct fence *next;   /* among the device's kept fences; guarded likewise */
};

struct fence_list {
    struct fence **items;
    size_t count;
    size_t capacity;
};

/* Marks a stream, or with a null handle the whole context, which breaks any capture open there.
 * The context must be held, and current if the stream is a default one. */
CUresult fence_record(const struct stream_info *stream, struct fence **fence);

/* CUDA_ERROR_NOT_READY while the work is unfinished. A destroyed context has no work left. */
CUresult fence_poll(const struct fence *fence);

void fence_release(struct fence *fence);

/* Takes a reference of its own. */
CUresult fence_list_add(struct fence_list *list, struct fence *fence);
void fence_list_clear(struct fence_list *list);

#endif
