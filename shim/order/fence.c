#include "shim/order/fence.h"

#include "shim/cuda/driver.h"

#include <stdlib.h>

static void destroy(void *fence)
{
    (void)DRIVER(cuEventDestroy_v2, ((struct fence *)fence)->event);
}

/* Creating and destroying an event would be most of the cost of an idle wait. A cure takes one for
 * each allocation, and a training step frees hundreds together. */
static const struct cache_kind fences = {.bit = CACHE_FENCES, .destroy = destroy, .max_idle = 512};

static CUresult obtain(const struct context_ref *context, struct fence **fence)
{
    if ((*fence = cache_take(&fences, context, NULL)))
        return CUDA_SUCCESS;
    struct driver_scope scope;
    *fence = calloc(1, sizeof **fence);
    CUresult result =
        *fence ? driver_scope_open_in(&scope, context->handle) : CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS) {
        result = DRIVER_INSIST(cuEventCreate, &(*fence)->event, CU_EVENT_DISABLE_TIMING);
        driver_scope_close(&scope);
    }
    if (result == CUDA_SUCCESS)
        cache_add(&fences, context, &(*fence)->cached);
    else
        free(*fence);
    return result;
}

CUresult fence_record(const struct stream_info *stream, struct fence **fence)
{
    struct fence *fresh;
    CUresult result = obtain(&stream->context, &fresh);
    if (result != CUDA_SUCCESS)
        return result;
    fresh->stream = *stream;
    atomic_init(&fresh->references, 1);
    fresh->stuck = false;
    fresh->behind = fresh->next = NULL;
    result = stream->handle ? DRIVER_INSIST(cuEventRecord, fresh->event, stream->handle)
                            : DRIVER_INSIST(cuCtxRecordEvent, stream->context.handle, fresh->event);
    if (result == CUDA_SUCCESS)
        *fence = fresh;
    else
        cache_destroy(&fresh->cached);
    return result;
}

CUresult fence_poll(const struct fence *fence)
{
    enum context_hold hold = contexts_hold(&fence->stream.context);
    if (hold != CONTEXT_HELD)
        return hold == CONTEXT_GONE ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    CUresult result = DRIVER(cuEventQuery, fence->event);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
        result = DRIVER(cuEventQuery, fence->event);
    contexts_drop(&fence->stream.context);
    return result;
}

void fence_release(struct fence *fence)
{
    if (atomic_fetch_sub(&fence->references, 1) != 1)
        return;
    if (fence->behind)
        fence_release(fence->behind);
    /* Nothing tells when a context that the hooks never saw is destroyed. */
    if (fence->stream.context.serial == 0)
        cache_destroy(&fence->cached);
    else
        cache_give_back(&fence->cached);
}

CUresult fence_list_add(struct fence_list *list, struct fence *fence)
{
    if (list->count == list->capacity) {
        size_t capacity = list->capacity * 2 + 4;
        struct fence **items = realloc(list->items, capacity * sizeof(struct fence *));
        if (!items)
            return CUDA_ERROR_OUT_OF_MEMORY;
        list->items = items;
        list->capacity = capacity;
    }
    atomic_fetch_add(&fence->references, 1);
    list->items[list->count++] = fence;
    return CUDA_SUCCESS;
}

void fence_list_clear(struct fence_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        fence_release(list->items[i]);
    free(list->items);
    *list = (struct fence_list){0};
}
