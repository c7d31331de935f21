#include "shim/registry/follow.h"

#include "shim/base/settings.h"
#include "shim/base/thread.h"
#include "shim/call/accesses.h"
#include "shim/call/kernel.h"
#include "shim/cuda/cublas.h"
#include "shim/cuda/driver.h"
#include "shim/registry/peers.h"
#include "shim/registry/pointer.h"
#include "shim/registry/streams.h"

/* Work that can reach beyond its own device, which matters only to a wait beside another device. */
static const event_set reaching = EVENTS(TRANSFER) | EVENTS(GRAPH_LAUNCH) | EVENTS(HOST_FUNCTION) |
                                  EVENTS_BETWEEN(WRITE_VALUE, UNKNOWN_WORK);
static const event_set lasting = EVENTS(POOL_ALLOCATE) | EVENTS(POOL_FREE) |
                                 EVENTS_BETWEEN(ALLOCATE_LEGACY, RELEASE) |
                                 EVENTS_BETWEEN(PEER_ENABLE, CAPTURE_END) | EVENTS(UNLOAD);

void registry_subscribe(void)
{
    events_subscribe(SUBSCRIBER_REGISTRY, lasting | (shim_settings.sync ? reaching : 0));
}

bool registry_skips_streams_of(const struct hook_call *call)
{
    return shim_settings.mode == MODE_FIX && cublas_holds_code(call->site);
}

static bool find_stream(const struct hook_call *call, struct stream_info *stream)
{
    const struct call_event *event = &call->event;
    CUstream handle = event->stream_handle;
    if (event->kind == EVENT_BLAS && !event->names_stream)
        return CUBLAS(cublas_library_of(call->real), cublasGetStream_v2, event->object, &handle) ==
                   CUBLAS_STATUS_SUCCESS &&
               streams_find(handle ? handle : CU_STREAM_LEGACY, stream);
    if (event->kind == EVENT_STREAM_END &&
        (stream_is_default(handle) || (registry_skips_streams_of(call) && !streams_has(handle))))
        return false;
    if (event->names_stream ||
        !event_is_among(event->kind, EVENTS(FOLLOW) | EVENTS(RECORD) | EVENTS(WAIT)))
        return streams_find(handle, stream);
    *stream = (struct stream_info){0};
    return contexts_find(event->context_handle ? event->context_handle : driver_current_context(),
                         &stream->context);
}

const struct stream_info *registry_stream_of(struct hook_call *call)
{
    if (call->event.stream_answer == ANSWER_NOT_ASKED)
        call->event.stream_answer =
            find_stream(call, &call->stream) ? ANSWER_FOUND : ANSWER_UNKNOWN;
    return call->event.stream_answer == ANSWER_FOUND ? &call->stream : NULL;
}

int registry_allocating_device(struct hook_call *call)
{
    if (call->event.kind == EVENT_ALLOCATE_LEGACY)
        return contexts_device_of(driver_current_context());
    bool known =
        call->event.kind == EVENT_POOL_ALLOCATE && !call->event.pool && registry_stream_of(call);
    return known ? call->stream.context.device : NO_DEVICE;
}

CUmemoryPool registry_pool_of(struct hook_call *call)
{
    CUmemoryPool pool = call->event.pool;
    if (call->event.kind != EVENT_POOL_ALLOCATE || !registry_stream_of(call) ||
        (!pool && DRIVER(cuDeviceGetMemPool, &pool, call->stream.context.device) != CUDA_SUCCESS))
        return NULL;
    return pool;
}

static CUcontext context_of_green(CUgreenCtx green)
{
    CUcontext context;
    return green && DRIVER(cuCtxFromGreenCtx, &context, green) == CUDA_SUCCESS ? context : NULL;
}

static bool find_ending_context(const struct call_event *event, struct context_ref *context)
{
    if (event->kind == EVENT_RESET || event->kind == EVENT_RELEASE)
        return device_bit(event->device) && contexts_find_primary(event->device, context);
    CUcontext handle =
        event->kind == EVENT_GREEN_END ? context_of_green(event->object) : event->context_handle;
    /* The driver refuses to destroy a primary context, and detaches only the current one. */
    if (!handle || !contexts_find(handle, context) || context->primary)
        return false;
    return event->kind != EVENT_DETACH ||
           (handle == driver_current_context() && contexts_attach(context, 0) == 0);
}

const struct context_ref *registry_ending_context(struct hook_call *call)
{
    struct call_event *event = &call->event;
    if (event->context_answer == ANSWER_NOT_ASKED &&
        event_is_among(event->kind, EVENTS_ENDING_CONTEXT))
        event->context_answer =
            find_ending_context(event, &call->context) ? ANSWER_FOUND : ANSWER_UNKNOWN;
    return event->context_answer == ANSWER_FOUND ? &call->context : NULL;
}

#define FREEING_OF(call) (&(struct freeing){.site = (call)->site, .thread = thread_id()})

static bool frees_at_once(enum event_kind kind)
{
    return event_is_among(kind, EVENTS_FREEING & ~EVENTS(UNMAP));
}

/* Kept apart from registry_enter(), whose usual cases then need no large frame. */
__attribute__((noinline)) static void enter_rare(struct hook_call *call)
{
    struct call_event *event = &call->event;
    if (event->kind == EVENT_POOL_END) {
        pools_note_destroyed(event->pool);
    } else if (event->kind == EVENT_STREAM_END && registry_stream_of(call)) {
        captures_remove(&call->stream);
        streams_remove(call->stream.handle);
    } else if (event->kind == EVENT_UNLOAD) {
        kernel_forget_all();
    } else if (registry_ending_context(call)) {
        (event->kind == EVENT_RELEASE ? contexts_begin_release
                                      : contexts_begin_close)(&call->context);
    }
}

/* What ends a handle's life is noted on entry: another thread can be given the handle at once. */
void registry_enter(struct hook_call *call)
{
    struct call_event *event = &call->event;
    if (frees_at_once(event->kind))
        event->ended = allocations_retire((uintptr_t)event->pointer, FREEING_OF(call)) > 0;
    else if (event->kind != EVENT_POOL_ALLOCATE)
        enter_rare(call);
}

static void leave_ending_context(struct hook_call *call)
{
    struct call_event *event = &call->event;
    event->ended = call->status == CUDA_SUCCESS;
    if (event->kind == EVENT_RELEASE)
        event->ended = contexts_end_release(&call->context, call->site);
    else
        contexts_end_close(&call->context, event->ended, call->site);
    if (!event->ended)
        return;
    kernel_forget_all();
    peers_note_rights_change(); /* peer access ends with either context */
}

/* Some failures end the capture and some leave it open, so the driver is asked. */
static void leave_capture_end(struct hook_call *call)
{
    const struct stream_info *stream = registry_stream_of(call);
    CUstreamCaptureStatus status;
    call->event.ended =
        stream && DRIVER_INSIST(cuStreamIsCapturing, stream->handle, &status) == CUDA_SUCCESS &&
        status == CU_STREAM_CAPTURE_STATUS_NONE;
    if (call->event.ended)
        captures_remove(stream);
}

static bool note_access(void *user, const struct access *access)
{
    const struct hook_call *call = user;
    int device = call->stream.context.device;
    struct pointer_facts facts;
    if (!pointer_ask_driver((const void *)access->region.start, &facts))
        peers_note_unknown_work(device);
    else if (facts.on_device && facts.device != device)
        peers_note_visitor(device);
    /* The copies that take no stream have written pageable memory when they return. */
    else if (facts.kind == MEMORY_PAGEABLE && access->use == USE_WRITE && call->event.names_stream)
        peers_note_host_writer(device);
    return true;
}

/* A copy, a memset or an allocation needs no leave to touch another device's memory. */
static void note_reach(struct hook_call *call)
{
    if (driver_devices() == device_bit(0) || !shim_settings.sync) {
        if (call->event.kind != EVENT_POOL_ALLOCATE)
            events_subscribe(SUBSCRIBER_REGISTRY, lasting);
        return;
    }
    if (driver_scope_active() || !registry_stream_of(call))
        return;
    if (call->event.kind == EVENT_HOST_FUNCTION)
        peers_note_host_writer(call->stream.context.device);
    else if (event_is_among(call->event.kind, EVENTS(GRAPH_LAUNCH) | EVENTS(UNKNOWN_WORK)))
        peers_note_unknown_work(call->stream.context.device);
    else
        accesses_visit(call, note_access, call);
}

static void add_allocation(const struct hook_call *call, enum memory_kind kind)
{
    const struct call_event *event = &call->event;
    const void *base = event_memory(event);
    struct pointer_facts facts;
    /* A pitched or imported allocation has a size that only the driver knows. */
    size_t size = event->bytes == 0 && pointer_ask_driver(base, &facts) ? facts.size : event->bytes;
    CUcontext context = event->replaced       ? call->stream.context.handle
                        : kind == MEMORY_POOL ? NULL
                                              : driver_current_context();
    allocations_add(&(struct allocation){
        .base = (uintptr_t)base,
        .size = size,
        .context = context,
        .site = call->site,
        .thread = thread_id(),
        .kind = kind,
    });
}

static void add_stream(const struct hook_call *call)
{
    struct stream_info stream = {
        .handle = call->event.made,
        .site = call->site,
        .thread = thread_id(),
        .blocking = !(call->event.flags & CU_STREAM_NON_BLOCKING),
    };
    CUcontext context;
    if (stream.handle && !registry_skips_streams_of(call) &&
        DRIVER_INSIST(cuStreamGetCtx, stream.handle, &context) == CUDA_SUCCESS &&
        contexts_resolve(context, &stream.context))
        streams_add(&stream);
}

/* Any grant counts, since the same memory may be mapped at another address, or bound to a multicast
 * object, and a grant that is taken back leaves its work running. */
static void note_grant(const struct hook_call *call)
{
    for (device_set left = hook_granted_devices(call); left;)
        peers_note_visitor(device_set_take(&left));
    peers_note_rights_change();
    if (call->event.pool)
        peers_note_change();
}

static void note_context(const struct call_event *event)
{
    struct context_ref context;
    CUcontext made = event->kind == EVENT_GREEN_BEGIN ? context_of_green(event->made) : event->made;
    if (event->kind == EVENT_ATTACH || event->kind == EVENT_DETACH) {
        if (contexts_find(driver_current_context(), &context) && !context.primary)
            contexts_attach(&context, event->kind == EVENT_ATTACH ? 1 : -1);
    } else if (made) {
        contexts_add(made, event->device, event->kind == EVENT_RETAIN);
    }
}

static void note_peer_access(const struct hook_call *call)
{
    int visitor = contexts_device_of(driver_current_context());
    bool enables = call->event.kind == EVENT_PEER_ENABLE;
    peers_note_enabled(visitor, contexts_device_of(call->event.context_handle), enables);
    peers_note_rights_change();
    if (enables && call->status == CUDA_SUCCESS) {
        peers_note_visitor(visitor);
        peers_note_change();
    }
}

static void leave_successful(struct hook_call *call)
{
    static const uint8_t memory_kinds[] = {
        [EVENT_POOL_ALLOCATE] = MEMORY_POOL,
        [EVENT_ALLOCATE_LEGACY] = MEMORY_LEGACY,
        [EVENT_ALLOCATE_MANAGED] = MEMORY_MANAGED,
        [EVENT_ALLOCATE_PINNED] = MEMORY_PINNED,
        [EVENT_MAP] = MEMORY_VMM,
        [EVENT_OPEN_IPC] = MEMORY_LEGACY,
        [EVENT_POOL_IMPORT] = MEMORY_POOL,
    };
    const struct call_event *event = &call->event;
    enum event_kind kind = event->kind;
    if (event_is_among(kind, EVENTS_ALLOCATING))
        add_allocation(call, event->replaced ? MEMORY_LEGACY : memory_kinds[kind]);
    if (event_is_among(kind, reaching | EVENTS(POOL_ALLOCATE)))
        note_reach(call);
    else if (event_is_among(kind, EVENTS_BETWEEN(CONTEXT_BEGIN, ATTACH) | EVENTS(DETACH)))
        note_context(event);
    else if (kind == EVENT_STREAM_BEGIN)
        add_stream(call);
    else if (kind == EVENT_CAPTURE_BEGIN && registry_stream_of(call))
        captures_add(&call->stream);
    else if (kind == EVENT_POOL_BEGIN)
        pools_add(event->made, hook_pointer(call, ARG_POOL_PROPS));
    else if (kind == EVENT_GRANT)
        note_grant(call);
    else if (kind == EVENT_PEER_ENABLE || kind == EVENT_PEER_DISABLE)
        note_peer_access(call);
    if (kind == EVENT_OPEN_IPC) /* it may have enabled peer access */
        peers_note_visitor(contexts_device_of(driver_current_context()));
    /* One call can unmap several mappings. The range stays the program's, so none is reused yet. */
    if (kind == EVENT_UNMAP)
        allocations_retire_mappings((uintptr_t)event->pointer, event->bytes, FREEING_OF(call));
}

__attribute__((noinline)) static void leave_rare(struct hook_call *call)
{
    if (call->event.context_answer == ANSWER_FOUND)
        leave_ending_context(call);
    else if (call->event.kind == EVENT_CAPTURE_END)
        leave_capture_end(call);
    else if (call->status == CUDA_SUCCESS || call->status == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
        leave_successful(call);
}

static bool is_plain_pool_allocation(const struct call_event *event)
{
    return event->kind == EVENT_POOL_ALLOCATE && event->made && !event->replaced && !event->pool;
}

static struct allocation pool_allocation_of(const struct hook_call *call)
{
    return (struct allocation){.base = (uintptr_t)call->event.made,
                               .size = call->event.bytes,
                               .site = call->site,
                               .thread = thread_id(),
                               .kind = MEMORY_POOL};
}

bool registry_allocation_of(const struct hook_call *call, struct allocation *found)
{
    const struct call_event *event = &call->event;
    if (!is_plain_pool_allocation(event))
        return allocations_find((uintptr_t)event_memory(event), found);
    *found = pool_allocation_of(call);
    return true;
}

void registry_leave(struct hook_call *call)
{
    const struct call_event *event = &call->event;
    if (is_plain_pool_allocation(event)) {
        struct allocation made = pool_allocation_of(call);
        allocations_add(&made);
    } else if (!frees_at_once(event->kind)) {
        leave_rare(call);
    } else if (call->status != CUDA_SUCCESS && event->ended) {
        allocations_revive((uintptr_t)event->pointer);
    }
}
