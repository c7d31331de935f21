#include "tracer/decode/traced_call.h"

#include "shim/cuda/driver.h"
#include "shim/registry/contexts.h"
#include "tracer/decode/filter.h"
#include "tracer/decode/names.h"
#include "tracer/stack/stack.h"

static _Atomic uint64_t last_number;
SHIM_THREAD_LOCAL uint32_t traced_call_queries_unnumbered;

void traced_call_start(struct hook_call *call)
{
    uint64_t count = traced_call_queries_unnumbered + UINT64_C(1);
    traced_call_queries_unnumbered = 0;
    call->sequence = atomic_fetch_add_explicit(&last_number, count, memory_order_relaxed) + count;
    call->started_ns = thread_now_ns();
}

static int device_of_current(CUcontext context)
{
    struct context_ref known;
    CUdevice device;
    if (!context)
        return NO_DEVICE;
    if (contexts_find(context, &known))
        return known.device;
    return DRIVER(cuCtxGetDevice, &device) == CUDA_SUCCESS ? device : NO_DEVICE;
}

struct traced_call traced_call_of(const struct hook_call *call)
{
    struct traced_call seen = {.call = call, .duration_ns = thread_now_ns() - call->started_ns};
    seen.origin = origin_of(call);
    /* Look-ups come before the driver is ready for anything else. */
    seen.context = call->row->flags & HOOK_LOOKUP ? NULL : driver_current_context();
    seen.device = device_of_current(seen.context);
    return seen;
}

static void add_headline(struct trace_text *text, const struct traced_call *seen, bool returned)
{
    const struct hook_call *call = seen->call;
    trace_text_add(text, returned && call->status != 0 ? "E! xtfix: " : "I! xtfix: ");
    trace_text_add(text, call->row->symbol);
    if (!returned) {
        trace_text_add(text, " called:\n");
        return;
    }
    trace_text_add(text, " returned ");
    trace_text_add(text, name_of_status(call));
    trace_text_add(text, "(");
    trace_text_add_int(text, call->status);
    trace_text_add(text, ") in ");
    trace_text_add_uint(text, seen->duration_ns / 1000000);
    trace_text_add(text, ".");
    trace_text_add_padded(text, seen->duration_ns / 1000 % 1000, 3);
    trace_text_add(text, " ms:\n");
}

void traced_call_begin_record(struct trace_record *record, const struct traced_call *seen,
                              bool returned)
{
    const struct hook_call *call = seen->call;
    trace_record_begin_at(record, returned ? "call" : "enter", call->started_ns);
    if (!record->json) {
        add_headline(&record->text, seen, returned);
        return;
    }
    trace_record_uint(record, "seq", call->sequence);
    trace_record_string(record, "fn", call->row->symbol);
    trace_record_string(record, "class", name_of_class(call->row));
    if (returned) {
        trace_record_string(record, "status", name_of_status(call));
        trace_record_int(record, "code", call->status);
        trace_record_uint(record, "duration_ns", seen->duration_ns);
    }
}

/* Only a script's calls need a stack to be named, but it takes one to notice the interpreter. */
static const struct stack *script_stack_of(const struct traced_call *seen)
{
    const struct hook_call *call = seen->call;
    bool is_wanted = script_is_noticed() || call->row->flags & HOOK_XT || call->status != 0;
    if (is_wanted && seen->origin == ORIGIN_PROGRAM)
        return stack_capture(call->site);
    return stack_of_site(call->site);
}

void traced_call_end_record(struct trace_record *record, const struct traced_call *seen)
{
    const struct hook_call *call = seen->call;
    if (filter_hides[call->id]) {
        trace_text_release(&record->text);
        return;
    }
    if (seen->consequence)
        trace_record_bool(record, "consequence", true);
    trace_record_string(record, "origin", origin_name(seen->origin));
    if (call->outer_id != HOOK_COUNT)
        trace_record_string(record, "inside", hook_rows[call->outer_id].symbol);
    trace_record_site_in(record, "caller", call->site, script_stack_of(seen));
    trace_record_footer(record);
    if (!record->json)
        trace_record_uint(record, "seq", call->sequence);
    if (seen->context)
        trace_record_pointer(record, "context", seen->context);
    if (seen->device != NO_DEVICE)
        trace_record_int(record, "device", seen->device);
    trace_record_end(record);
}
