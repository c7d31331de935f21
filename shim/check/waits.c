#include "shim/check/waits.h"

#include "shim/registry/handles.h"
#include "shim/registry/pointer.h"

bool waits_find_context(const struct hook_call *call, struct context_ref *context)
{
    CUcontext named = hook_pointer(call, ARG_CONTEXT);
    return contexts_find(named ? named : contexts_current(), context);
}

static struct clock *begin_explicit(const struct hook_call *call)
{
    struct stream_info stream;
    if (hook_find(call, ARG_EVENT) != HOOK_NO_ARG)
        return order_begin_event_wait(hook_pointer(call, ARG_EVENT));
    if (hook_find(call, ARG_STREAM) != HOOK_NO_ARG)
        return streams_find(hook_stream(call), &stream) ? order_begin_stream_wait(&stream) : NULL;
    if (!waits_find_context(call, &stream.context))
        return NULL;
    return order_begin_context_wait(&stream.context);
}

/* Freeing pool memory waits for nothing, even by cuMemFree. */
static device_set devices_of_free(const void *pointer)
{
    struct pointer_facts facts;
    if (!pointer || !pointer_ask_driver(pointer, &facts))
        return 0;
    if (facts.kind == MEMORY_LEGACY)
        return device_bit(facts.device);
    return facts.kind == MEMORY_PINNED || facts.kind == MEMORY_MANAGED ? ALL_DEVICES : 0;
}

/* The devices that a call drains as a side effect. */
static device_set devices_drained(const struct hook_call *call)
{
    struct handle_info handle;
    struct context_ref context;
    switch (call->id) {
    case HOOK_cuMemFree_v2:
    case HOOK_cuMemFreeHost:
    case HOOK_cuMemHostUnregister:
        return devices_of_free(hook_pointer(call, ARG_POINTER));
    case HOOK_cublasXtDestroy:
        return handles_find(hook_pointer(call, ARG_HANDLE), &handle) ? handle.selected : 0;
    case HOOK_cublasDestroy_v2:
        return waits_find_context(call, &context) ? device_bit(context.device) : 0;
    default:
        return 0;
    }
}

struct clock *waits_begin(const struct hook_call *call)
{
    if (call->row->flags & HOOK_WAIT)
        return begin_explicit(call);
    device_set devices = devices_drained(call);
    return devices ? order_begin_device_wait(devices) : NULL;
}
