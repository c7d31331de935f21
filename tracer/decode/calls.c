/* Every hooked call but the Xt routines: what to follow, and what to show at each level. */
#include "shim/base/settings.h"
#include "shim/call/kernel.h"
#include "tracer/decode/arguments.h"
#include "tracer/decode/cross_device.h"
#include "tracer/decode/driver_log.h"
#include "tracer/decode/fault.h"
#include "tracer/decode/filter.h"
#include "tracer/decode/holdings.h"
#include "tracer/decode/holdings_follow.h"
#include "tracer/decode/ipc.h"
#include "tracer/decode/memory.h"
#include "tracer/decode/observe.h"
#include "tracer/decode/out_of_memory.h"
#include "tracer/decode/xt_messages.h"
#include "tracer/stack/stack.h"

bool observe_hides_queries;

static int level_of(uint32_t flags)
{
    if (flags & (HOOK_XT | HOOK_MULTI_GPU))
        return 1;
    return flags & (HOOK_MEMORY | HOOK_CONTEXT | HOOK_STREAM) ? 2 : 3;
}

void observe_subscribe(void)
{
    event_set kinds = shim_settings.log_level > 0        ? EVENTS_ALL | EVENTS(QUERY)
                      : shim_settings.mode == MODE_CHECK ? EVENTS_ALL
                                                         : 0;
    observe_hides_queries = shim_settings.log_level < level_of(HOOK_QUERY);
    filter_start(level_of);
    holdings_start();
    events_subscribe(SUBSCRIBER_TRACER, kinds);
}

static bool level_shows(const struct hook_call *call)
{
    return shim_settings.log_level >= level_of(call->row->flags) && !filter_hides[call->id];
}

static void start_call(struct hook_call *call)
{
    if (event_is_among(call->event.kind, EVENTS_FREEING) && level_shows(call))
        memory_before_free(call);
    if (call->row->flags & HOOK_MEMORY)
        holdings_enter(call);
    traced_call_start(call);
    if (!hook_is_driver(call))
        fault_enter_cublas(call);
    else
        driver_log_mark(call);
}

void observe_enter(struct hook_call *call)
{
    /* The registry keeps these calls' sites, for messages that say where a thing came or went. */
    const event_set site_is_kept =
        EVENTS_ALLOCATING | EVENTS_FREEING | EVENTS_ENDING_CONTEXT | EVENTS(STREAM_BEGIN);
    if (event_is_among(call->event.kind, site_is_kept) && call->outer_id == HOOK_COUNT &&
        origin_of(call) == ORIGIN_PROGRAM)
        call->site = stack_capture_site(call->site);
    if (shim_settings.log_level > 0)
        start_call(call);
    if (call->row->flags & HOOK_XT)
        origin_enter_xt();
}

static void add_explanation(struct trace_record *record, const struct hook_call *call)
{
    struct trace_text explanation;
    trace_text_init(&explanation);
    driver_log_explain(&explanation, call);
    if (explanation.length > 0)
        trace_record_string(record, "explanation", trace_text_string(&explanation));
    trace_text_release(&explanation);
}

static void write_call(const struct traced_call *seen, CUcontext released)
{
    const struct hook_call *call = seen->call;
    struct trace_record record;
    traced_call_begin_record(&record, seen, true);
    if (traced_call_has_failed(call) && hook_is_driver(call) && !seen->consequence)
        add_explanation(&record, call);
    if (call->row->flags & HOOK_LAUNCH)
        trace_record_string(&record, "kernel", kernel_name(call));
    arguments_add(&record, call, call->status == 0);
    memory_add(&record, call);
    if (released)
        trace_record_pointer(&record, "released_context", released);
    xt_messages_add_context_change(&record, call);
    traced_call_end_record(&record, seen);
}

/* After a sticky error cuBLAS fails many times in each call, and the call's own record says it all.
 */
static bool is_telling_failure(const struct traced_call *seen)
{
    bool is_inner = seen->origin == ORIGIN_XT || seen->call->outer_id != HOOK_COUNT;
    return traced_call_has_failed(seen->call) && seen->origin != ORIGIN_SHIM &&
           !(is_inner && seen->consequence);
}

void observe_leave(struct hook_call *call)
{
    uint32_t flags = call->row->flags;
    if (flags & HOOK_XT)
        origin_leave_xt();
    if (shim_settings.log_level == 0)
        return;
    if (!hook_is_driver(call))
        fault_leave_cublas(call);
    bool ended = call->event.ended && event_is_among(call->event.kind, EVENTS_ENDING_CONTEXT);
    CUcontext released = ended ? call->context.handle : NULL;
    if (released)
        fault_note_release(released);
    if (flags & HOOK_MEMORY)
        holdings_leave(call);
    if (call->event.kind == EVENT_KERNEL && call->status == 0)
        cross_device_check_launch(call);
    if (!level_shows(call) && !traced_call_has_failed(call))
        return;

    struct traced_call seen = traced_call_of(call);
    if (traced_call_has_failed(call))
        fault_follow_failure(&seen);
    if (level_shows(call) || is_telling_failure(&seen))
        write_call(&seen, released);
    if (traced_call_has_failed(call) && flags & (HOOK_LAUNCH | HOOK_COPY | HOOK_MEMSET))
        cross_device_explain_failure(&seen);
    if (traced_call_has_failed(call)) {
        out_of_memory_explain(call);
        ipc_explain_refusal(call);
    }
}
