/* Turns events into steps of order.h. */
#include "shim/order/follow.h"

#include "shim/base/settings.h"
#include "shim/base/thread.h"
#include "shim/order/escapes.h"
#include "shim/order/gather.h"
#include "shim/order/graph_follow.h"
#include "shim/order/host_waits.h"
#include "shim/registry/follow.h"
#include "shim/registry/pointer.h"
#include "tracer/stack/origin.h"

enum {
    JOINED_CONTEXTS = 3
};

/* From entry to return. The program's own calls never nest, and no free is made inside another. */
static SHIM_THREAD_LOCAL struct clock *open_wait, *open_likely_wait;
static SHIM_THREAD_LOCAL bool open_free_ended_life;

void order_subscribe(void)
{
    event_set kinds = EVENTS_BETWEEN(KERNEL, UNMAP) | EVENTS_ENDING_CONTEXT |
                      EVENTS_BETWEEN(STREAM_END, GRAPH_END) | EVENTS(HANDLE_BEGIN) |
                      EVENTS(HANDLE_END);
    events_subscribe(SUBSCRIBER_ORDER, settings_follow_all_work(&shim_settings) ? kinds : 0);
}

bool order_follows(const struct hook_call *call)
{
    return call->outer_id == HOOK_COUNT &&
           (call->row->flags & HOOK_XT || origin_of(call) == ORIGIN_PROGRAM);
}

static void look_for_freed_memory(const struct hook_call *call)
{
    struct verdict verdict;
    verdict_begin(&verdict, CHECK_DEATH);
    gather_preview(call, &verdict);
    order_tell(call, &verdict);
}

/* Another thread can be given a handle or an address as soon as it is given up, and can be woken by
 * a host function or a written flag before this call returns. So those are noted on entry. */
void order_enter(struct hook_call *call)
{
    const struct call_event *event = &call->event;
    if (event_is_among(event->kind, EVENTS(KERNEL) | EVENTS(POOL_ALLOCATE)))
        return;
    graph_follow_enter(call);
    bool followed = order_follows(call);
    if (followed) {
        open_wait = host_waits_begin(call);
        open_likely_wait = host_waits_begin_likely(call);
    }
    if (event_is_among(event->kind, EVENTS_FREEING))
        open_free_ended_life = gather_free(call, followed ? open_wait : NULL, followed);
    if (!followed)
        return;
    if (shim_settings.scope_all && gather_may_crash(call) && registry_stream_of(call))
        look_for_freed_memory(call);
    else if (event->kind == EVENT_CUEVENT_END)
        order_forget_event(event->object);
    else if (event->kind == EVENT_STREAM_END && registry_stream_of(call))
        order_close_stream(&call->stream);
    else if (event_is_among(event->kind, EVENTS(HOST_FUNCTION) | EVENTS(WRITE_VALUE)) &&
             registry_stream_of(call))
        order_signal(&call->stream);
}

/* Pool and VMM memory have no context; the primary one stands for their device. */
static bool find_owner(const struct hook_span *span, struct stream_info *owner)
{
    struct pointer_facts facts;
    if (!span->start || !span->width || !pointer_ask_driver(span->start, &facts) ||
        !facts.on_device)
        return false;
    return facts.context ? contexts_resolve(facts.context, &owner->context)
                         : contexts_find_primary(facts.device, &owner->context);
}

/* A copy between two devices on the default stream comes after all earlier work, and before all
 * later work, of both ends' contexts and the caller's. */
static bool joins_contexts(const struct hook_call *call, struct stream_info *joined)
{
    const struct stream_info *stream = &call->stream;
    struct hook_span to, from;
    if (!(contexts_devices() & ~device_bit(stream->context.device)) ||
        (stream->handle != CU_STREAM_LEGACY && call->event.names_stream) ||
        hook_transfer_count(call) != 1)
        return false;
    hook_transfer(call, 0, &to, &from);
    joined[2].context = stream->context;
    return find_owner(&from, &joined[0]) && find_owner(&to, &joined[1]) &&
           joined[0].context.device != joined[1].context.device;
}

/* Returns whether the call waited for the work that was on its stream. */
static bool submit_transfer(const struct hook_call *call)
{
    struct stream_info joined[JOINED_CONTEXTS] = {0};
    int count = joins_contexts(call, joined) ? JOINED_CONTEXTS : 0;
    enum transfer_wait wait = host_waits_of_transfer(call);
    for (int i = 0; i < count; i++)
        order_add_edge(&joined[i], &call->stream);
    gather_submit(call, wait == TRANSFER_COMPLETE ? GATHER_FINISHED
                        : wait == TRANSFER_STAGED ? GATHER_TAIL
                                                  : GATHER_ALL);
    for (int i = 0; i < count; i++)
        order_add_edge(&call->stream, &joined[i]);
    /* NVIDIA says only that such a copy may wait. */
    if (call->event.names_stream && wait == TRANSFER_COMPLETE)
        order_signal(&call->stream);
    return wait != TRANSFER_QUEUED;
}

static bool signal_before(void *stream, const struct access *access)
{
    (void)access;
    order_signal(stream);
    return false;
}

/* The only flag of either call is the one for external events. */
static void add_edge(const struct call_event *event, const struct stream_info *stream)
{
    if (event->kind == EVENT_FOLLOW && stream)
        order_follow_event(stream, event->object, event->flags != 0);
    else if (event->kind == EVENT_FOLLOW)
        order_end_wait(order_begin_event_wait(event->object), true);
    else if (stream)
        order_record_event(stream, event->object, event->flags != 0);
    else
        order_forget_event(event->object);
}

/* A launch can record events itself, for other streams to wait for. */
static void record_launch_events(const struct hook_call *call)
{
    const CUlaunchConfig *config = hook_pointer(call, ARG_LAUNCH_CONFIG);
    for (unsigned i = 0; config && i < config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &config->attrs[i];
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)
            order_record_event(&call->stream, attribute->value.programmaticEvent.event, false);
        else if (attribute->id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
            order_record_event(&call->stream, attribute->value.launchCompletionEvent.event, false);
    }
}

/* Returns whether the call waited for the work that was on its stream. */
static bool submit_work(struct hook_call *call)
{
    enum event_kind kind = call->event.kind;
    if (!registry_stream_of(call))
        return false;
    if (shim_settings.sync_operands)
        escapes_follow(call);
    if (kind == EVENT_TRANSFER)
        return submit_transfer(call);
    if (kind == EVENT_VALUE_BATCH)
        accesses_visit(call, signal_before, &call->stream);
    gather_submit(call, GATHER_ALL);
    if (kind == EVENT_KERNEL)
        record_launch_events(call);
    return true;
}

/* Returns false if the call did not make the wait that its entry prepared for. */
static bool leave_successful(struct hook_call *call)
{
    const struct call_event *event = &call->event;
    if (event_is_among(event->kind, EVENTS_BETWEEN(KERNEL, UNKNOWN_WORK) | EVENTS(BLAS)))
        return submit_work(call);
    if (event->kind == EVENT_FOLLOW || event->kind == EVENT_RECORD)
        add_edge(event, registry_stream_of(call));
    else if (event->kind == EVENT_HANDLE_BEGIN)
        host_waits_note_handle(event->made);
    else if (event->kind == EVENT_CAPTURE_BEGIN && registry_stream_of(call))
        order_begin_capture(&call->stream);
    return true;
}

/* Memory comes and goes whoever makes the call. */
static void follow_lives(struct hook_call *call, bool followed)
{
    const struct call_event *event = &call->event;
    if (event_is_among(event->kind, EVENTS_ALLOCATING) && call->status == 0) {
        gather_allocation(call, followed);
    } else if (event_is_among(event->kind, EVENTS_FREEING)) {
        if (call->status != 0 && open_free_ended_life)
            order_revive((uintptr_t)event->pointer);
    } else if (event->ended && event_is_among(event->kind, EVENTS_ENDING_CONTEXT)) {
        order_close_context(call->context.serial);
        order_free_context(
            call->context.handle,
            &(struct work){call->row->symbol, .site = call->site, .thread = thread_id()});
    }
}

void order_leave(struct hook_call *call)
{
    const struct call_event *event = &call->event;
    bool succeeded = call->status == 0, followed = order_follows(call);
    follow_lives(call, followed);
    if (!followed) {
        /* The kernels inside a cuBLAS call can fault like any other. */
        if (event->kind == EVENT_KERNEL && succeeded && shim_settings.log_level > 0 &&
            origin_of(call) == ORIGIN_PROGRAM && registry_stream_of(call))
            gather_submit(call, GATHER_SUSPECT);
        graph_follow_leave(call);
        return;
    }
    if (event->ended && event->kind == EVENT_CAPTURE_END)
        order_end_capture(&call->stream);
    if (!succeeded && shim_settings.scope_all &&
        event_is_among(event->kind, EVENTS(KERNEL) | EVENTS(TRANSFER) | EVENTS(BLAS)) &&
        registry_stream_of(call))
        gather_failure(call);
    bool waited = succeeded && leave_successful(call);
    order_end_wait(open_wait, waited);
    order_end_likely_wait(open_likely_wait, waited);
    open_wait = open_likely_wait = NULL;
    graph_follow_leave(call);
}
