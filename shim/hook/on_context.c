#include "shim/hook/handlers.h"

#include "shim/process/thread.h"
#include "shim/real/driver.h"
#include "shim/registry/handles.h"
#include "shim/registry/peers.h"
#include "shim/xt/backlog.h"
#include "shim/xt/run.h"

static int device_argument(const struct hook_call *call)
{
    return (int)hook_word(call, ARG_DEVICE);
}

void after_context_create(struct hook_call *call)
{
    CUcontext context = hook_result(call, ARG_NEW_CONTEXT);
    if (!context)
        return;
    contexts_add(context, device_argument(call), false);
    contexts_set_current(context);
}

void after_primary_retain(struct hook_call *call)
{
    CUcontext context = hook_result(call, ARG_NEW_CONTEXT);
    if (context)
        contexts_add(context, device_argument(call), true);
}

void after_context_set(struct hook_call *call)
{
    CUcontext context = *(CUcontext *)call->args[0];
    /* Setting none pops the stack, and uncovers whatever lay below. */
    if (call->status == CUDA_SUCCESS)
        contexts_set_current(context ? context : driver_current_context());
}

void after_context_pop(struct hook_call *call)
{
    if (call->status == CUDA_SUCCESS)
        contexts_set_current(driver_current_context());
}

static void begin_destruction(const struct context_ref *context)
{
    xt_release_context(context);
    contexts_begin_close(context);
}

static void finish_close(const struct hook_call *call, bool destroyed)
{
    const struct context_ref *context = &call->kept.context;
    contexts_end_close(context, destroyed);
    if (!destroyed)
        return;
    struct freeing freeing = {.site = call->site, .thread = thread_id(), .with_context = true};
    allocations_retire_context(context->handle, &freeing);
    if (context->primary)
        handles_note_reset(context->device);
    backlog_lock(context->device);
    streams_remove_context(context);
    backlog_after_capture(context->device);
    backlog_unlock(context->device);
    contexts_set_current(driver_current_context());
}

bool before_context_destroy(struct hook_call *call)
{
    struct context_ref context;
    /* The driver refuses to destroy a primary context. */
    if (contexts_find(hook_pointer(call, ARG_CONTEXT), &context) && !context.primary) {
        call->kept.context = context;
        begin_destruction(&context);
    }
    return true;
}

bool before_primary_reset(struct hook_call *call)
{
    if (contexts_find_primary(device_argument(call), &call->kept.context))
        begin_destruction(&call->kept.context);
    return true;
}

void after_context_destroy(struct hook_call *call)
{
    if (call->kept.context.handle)
        finish_close(call, call->status == CUDA_SUCCESS);
}

/* Only afterwards can it be told whether a release was the last one. */
bool before_primary_release(struct hook_call *call)
{
    /* When cuBLAS releases on the shim's behalf, the shim holds the context, and waiting for that
     * would never end. */
    if (!driver_scope_active() && contexts_find_primary(device_argument(call), &call->kept.context))
        contexts_begin_close(&call->kept.context);
    return true;
}

void after_primary_release(struct hook_call *call)
{
    unsigned flags;
    int active = 1;
    if (!call->kept.context.handle)
        return;
    (void)DRIVER_INSIST(cuDevicePrimaryCtxGetState, call->kept.context.device, &flags, &active);
    finish_close(call, !active);
}

void after_peer_enable(struct hook_call *call)
{
    if (call->status != CUDA_SUCCESS)
        return;
    peers_note_visitor(contexts_device_of(hook_pointer(call, ARG_CONTEXT)),
                       contexts_device_of(driver_current_context()));
    peers_note_change();
}
