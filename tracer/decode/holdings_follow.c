#include "tracer/decode/holdings_follow.h"

#include "shim/cuda/driver.h"
#include "shim/registry/contexts.h"
#include "shim/registry/follow.h"
#include "shim/registry/pools.h"
#include "tracer/decode/holdings.h"
#include "tracer/decode/waiting_frees.h"

/* What IPC or an import opens is another process's, and is left out. */
static const event_set taking =
    EVENTS(POOL_ALLOCATE) | EVENTS_BETWEEN(ALLOCATE_LEGACY, ALLOCATE_PINNED);
static const event_set giving = EVENTS(POOL_FREE) | EVENTS(FREE);

int holdings_device_asked(struct hook_call *call)
{
    const struct call_event *event = &call->event;
    if (call->id == HOOK_cuMemCreate) {
        const CUmemAllocationProp *properties = hook_pointer(call, ARG_ADDRESS);
        bool on_device = properties && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
        return on_device ? properties->location.id : NO_DEVICE;
    }
    if (event->kind == EVENT_ALLOCATE_PINNED || event->kind == EVENT_ALLOCATE_MANAGED)
        return NO_DEVICE;
    if (hook_find(call, ARG_DEVICE) != HOOK_NO_ARG)
        return event->device;
    if (event->pool)
        return pools_device_of(event->pool);
    if (event->names_stream && registry_stream_of(call))
        return call->stream.context.device;
    return contexts_device_of(driver_current_context());
}

static void add_block(const struct hook_call *call, struct new_block *block)
{
    block->origin = origin_of(call);
    if (block->origin == ORIGIN_PROGRAM)
        block->stack = stack_capture(call->site);
    if (!device_bit(block->device))
        block->device = NO_DEVICE;
    holdings_add(block);
}

static void add_allocation(struct hook_call *call)
{
    struct allocation record;
    if (registry_allocation_of(call, &record))
        add_block(call, &(struct new_block){record.base, record.size, record.kind,
                                            .device = holdings_device_asked(call)});
}

void holdings_enter(const struct hook_call *call)
{
    if (call->id == HOOK_cuMemRelease)
        holdings_begin_release(hook_word(call, ARG_ADDRESS));
    else if (event_is_among(call->event.kind, taking) && stack_of_site(call->site))
        __builtin_prefetch(&stack_of_site(call->site)->place);
}

/* A destructor that frees after the driver has shut down has not leaked. */
static bool has_let_go(const struct hook_call *call)
{
    return call->status == CUDA_SUCCESS || call->status == CUDA_ERROR_DEINITIALIZED;
}

static void end_free(struct hook_call *call)
{
    int device;
    if (call->status != CUDA_SUCCESS && has_let_go(call))
        allocations_set_account((uintptr_t)call->event.pointer, LEDGER_HOLDINGS, 0);
    size_t size = holdings_take_freed(&device);
    if (size > 0 && call->event.ended && call->event.kind == EVENT_POOL_FREE &&
        call->status == CUDA_SUCCESS && !driver_scope_active() && registry_stream_of(call))
        waiting_frees_add(&call->stream, device, size);
}

void holdings_leave(struct hook_call *call)
{
    const struct call_event *event = &call->event;
    if (event_is_among(event->kind, giving))
        end_free(call);
    else if (call->id == HOOK_cuMemRelease)
        holdings_end_release(has_let_go(call));
    else if (call->status != CUDA_SUCCESS)
        return;
    else if (event_is_among(event->kind, taking))
        add_allocation(call);
    else if (call->id == HOOK_cuMemCreate)
        add_block(call,
                  &(struct new_block){(uintptr_t)event->made, event->bytes, .kind = MEMORY_VMM,
                                      .device = holdings_device_asked(call)});
    else if (event->kind == EVENT_MAP)
        holdings_map((uintptr_t)event->pointer, event->bytes, hook_word(call, ARG_ADDRESS));
    else if (event->kind == EVENT_UNMAP)
        holdings_unmap((uintptr_t)event->pointer, event->bytes);
}
