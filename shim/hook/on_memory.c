#include "shim/hook/handlers.h"

#include "shim/process/settings.h"
#include "shim/process/thread.h"
#include "shim/real/driver.h"
#include "shim/registry/peers.h"
#include "shim/registry/pointer.h"
#include "shim/registry/pools.h"
#include "shim/xt/legacy.h"

/* Stream-ordered allocations and frees take about a microsecond, too little to search their rows.
 * Their arguments are (result, size, [pool,] stream) and (pointer, [stream]). */
static void *pointer_at(const struct hook_call *call, int index)
{
    void *pointer;
    memcpy(&pointer, call->args[index], sizeof pointer);
    return pointer;
}

static CUstream last_as_stream(const struct hook_call *call)
{
    CUstream stream = pointer_at(call, call->row->arg_count - 1);
    return stream ? stream : hook_stream(call);
}

static size_t allocated_size(const struct hook_call *call, const void *base)
{
    size_t size = hook_word(call, ARG_BYTES);
    struct pointer_facts facts;
    /* A pitched or imported allocation has a size that only the driver knows. */
    return size == 0 && pointer_ask_driver(base, &facts) ? facts.size : size;
}

static void record_allocation(const struct hook_call *call, const void *base, enum memory_kind kind)
{
    if (!base || call->status != CUDA_SUCCESS)
        return;
    allocations_add(&(struct allocation){
        .base = (uintptr_t)base,
        .size = allocated_size(call, base),
        .context = driver_current_context(),
        .pool = hook_pointer(call, ARG_POOL),
        .site = call->site,
        .thread = thread_id(),
        .kind = kind,
    });
}

void after_legacy_alloc(struct hook_call *call)
{
    record_allocation(call, hook_result(call, ARG_NEW_POINTER), MEMORY_LEGACY);
}

void after_managed_alloc(struct hook_call *call)
{
    record_allocation(call, hook_result(call, ARG_NEW_POINTER), MEMORY_MANAGED);
}

void after_pinned_alloc(struct hook_call *call)
{
    void *registered = hook_pointer(call, ARG_POINTER);
    record_allocation(call, registered ? registered : hook_result(call, ARG_NEW_POINTER),
                      MEMORY_PINNED);
}

void after_map(struct hook_call *call)
{
    record_allocation(call, hook_pointer(call, ARG_POINTER), MEMORY_VMM);
}

bool before_pool_alloc(struct hook_call *call)
{
    if (shim_settings.pool != POOL_LEGACY)
        return true;
    struct stream_info stream;
    CUdeviceptr *result = hook_pointer(call, ARG_NEW_POINTER);
    CUmemoryPool pool = hook_pointer(call, ARG_POOL);
    bool pool_is_missing = !pool && hook_find(call, ARG_POOL) != HOOK_NO_ARG;
    if (!result || pool_is_missing || !streams_find(hook_stream(call), &stream))
        return true;
    CUdeviceptr pointer = legacy_allocate(pool, &stream, hook_word(call, ARG_BYTES));
    if (!pointer)
        return true;
    *result = pointer;
    call->status = CUDA_SUCCESS;
    call->kept.replaced = true;
    return false;
}

void after_pool_alloc(struct hook_call *call)
{
    const CUdeviceptr *result = pointer_at(call, 0);
    if (call->status != CUDA_SUCCESS || !result)
        return;
    bool replaced = call->kept.replaced;
    allocations_add(&(struct allocation){
        .base = *result,
        .size = *(const size_t *)call->args[1],
        .stream = last_as_stream(call),
        .context = replaced ? driver_current_context() : contexts_current(),
        .pool = call->row->arg_count > 3 && !replaced ? pointer_at(call, 2) : NULL,
        .site = call->site,
        .thread = thread_id(),
        .kind = replaced ? MEMORY_LEGACY : MEMORY_POOL,
    });
}

void after_pool_import(struct hook_call *call)
{
    record_allocation(call, hook_result(call, ARG_NEW_POINTER), MEMORY_POOL);
}

static struct freeing freeing_of(const struct hook_call *call)
{
    return (struct freeing){
        .stream = call->row->flags & HOOK_QUEUES ? last_as_stream(call) : NULL,
        .site = call->site,
        .thread = thread_id(),
    };
}

bool before_free(struct hook_call *call)
{
    struct freeing freeing = freeing_of(call);
    uintptr_t base = (uintptr_t)pointer_at(call, 0);
    call->kept.retired = allocations_retire(base, &freeing) > 0 ? base : 0;
    return true;
}

void after_free(struct hook_call *call)
{
    if (call->status != CUDA_SUCCESS && call->kept.retired)
        allocations_revive(call->kept.retired);
}

/* One call can unmap several mappings. The range stays the program's, so none can be reused yet. */
void after_unmap(struct hook_call *call)
{
    struct freeing freeing = freeing_of(call);
    if (call->status == CUDA_SUCCESS)
        allocations_retire_mappings(hook_word(call, ARG_POINTER), hook_word(call, ARG_BYTES),
                                    &freeing);
}

void after_pool_create(struct hook_call *call)
{
    CUmemoryPool pool = hook_result(call, ARG_NEW_POOL);
    if (pool)
        pools_add(pool, hook_pointer(call, ARG_POOL_PROPS));
}

bool before_pool_destroy(struct hook_call *call)
{
    pools_remove(hook_pointer(call, ARG_POOL));
    return true;
}

void after_pool_set_access(struct hook_call *call)
{
    if (call->status == CUDA_SUCCESS)
        peers_note_change();
}

static void note_visit(const void *pointer, int device)
{
    struct pointer_facts facts;
    if (!pointer_ask_driver(pointer, &facts) || !facts.on_device || facts.device == device)
        return;
    /* An operand can span several VMM mappings, so a note on one would not be enough. */
    if (facts.kind == MEMORY_VMM || !allocations_note_visitor(facts.base, device))
        peers_note_visitor(facts.device, device);
}

/* A copy on one device's stream can write another's memory, so waiting must know of it. */
void after_copy(struct hook_call *call)
{
    device_set devices = contexts_devices();
    struct stream_info stream;
    if ((devices & (devices - 1)) == 0 || !shim_settings.sync || call->status != CUDA_SUCCESS ||
        driver_scope_active() || !streams_find(hook_stream(call), &stream))
        return;
    for (size_t i = 0; i < hook_transfer_count(call); i++) {
        struct hook_span to;
        struct hook_span from;
        hook_transfer(call, i, &to, &from);
        note_visit(to.start, stream.context.device);
        note_visit(from.start, stream.context.device);
    }
}
