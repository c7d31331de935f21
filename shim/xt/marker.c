#include "shim/xt/marker.h"

#include "shim/real/driver.h"

#include <stdlib.h>

static CUresult record_event(const struct stream_info *stream, CUevent *event)
{
    CUresult result = DRIVER_INSIST(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
    if (result != CUDA_SUCCESS)
        return result;
    result = stream->handle ? DRIVER_INSIST(cuEventRecord, *event, stream->handle)
                            : DRIVER_INSIST(cuCtxRecordEvent, stream->context.handle, *event);
    if (result != CUDA_SUCCESS)
        (void)DRIVER_INSIST(cuEventDestroy_v2, *event);
    return result;
}

CUresult marker_record(const struct stream_info *stream, struct marker **marker)
{
    struct driver_scope scope;
    struct marker *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *fresh = (struct marker){.stream = *stream, .references = 1};
    CUresult result = driver_scope_open_in(&scope, stream->context.handle);
    if (result == CUDA_SUCCESS) {
        result = record_event(stream, &fresh->event);
        driver_scope_close(&scope);
    }
    if (result == CUDA_SUCCESS)
        *marker = fresh;
    else
        free(fresh);
    return result;
}

CUresult marker_poll(const struct marker *marker)
{
    enum context_hold hold = contexts_hold(&marker->stream.context);
    if (hold != CONTEXT_HELD)
        return hold == CONTEXT_GONE ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    CUresult result = DRIVER(cuEventQuery, marker->event);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
        result = DRIVER(cuEventQuery, marker->event);
    contexts_drop(&marker->stream.context);
    return result;
}

void marker_release(struct marker *marker)
{
    if (atomic_fetch_sub(&marker->references, 1) != 1)
        return;
    /* An event goes with its context. */
    if (contexts_hold(&marker->stream.context) == CONTEXT_HELD) {
        (void)DRIVER_INSIST(cuEventDestroy_v2, marker->event);
        contexts_drop(&marker->stream.context);
    }
    free(marker);
}

CUresult marker_list_add(struct marker_list *list, struct marker *marker)
{
    if (list->count == list->capacity) {
        size_t capacity = list->capacity * 2 + 4;
        struct marker **items = realloc(list->items, capacity * sizeof(struct marker *));
        if (!items)
            return CUDA_ERROR_OUT_OF_MEMORY;
        list->items = items;
        list->capacity = capacity;
    }
    atomic_fetch_add(&marker->references, 1);
    list->items[list->count++] = marker;
    return CUDA_SUCCESS;
}

void marker_list_clear(struct marker_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        marker_release(list->items[i]);
    free(list->items);
    *list = (struct marker_list){0};
}
