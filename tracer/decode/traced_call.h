/* A finished call, with what every part of its record needs. */
#ifndef XTFIX_TRACER_DECODE_TRACED_CALL_H
#define XTFIX_TRACER_DECODE_TRACED_CALL_H

#include "shim/base/thread.h"
#include "tracer/output/record.h"
#include "tracer/stack/origin.h"

struct traced_call {
    const struct hook_call *call;
    enum call_origin origin;
    uint64_t duration_ns;
    CUcontext context; /* the thread's, when the call returned */
    int device;
    bool consequence; /* it failed after a kernel's fault had been reported */
};

/* The thread's hidden queries since its last numbered call. They take their numbers with the next.
 */
extern SHIM_THREAD_LOCAL uint32_t traced_call_queries_unnumbered;

/* Polls that find work unfinished, cudart's look-ups of functions that this driver lacks, and
 * clean-up after the driver's own are all part of a healthy run. */
static inline bool traced_call_has_failed(const struct hook_call *call)
{
    if (call->status == 0 || !hook_is_driver(call))
        return call->status != 0;
    return !(call->row->flags & HOOK_LOOKUP) && call->status != CUDA_ERROR_NOT_READY &&
           call->status != CUDA_ERROR_DEINITIALIZED;
}

/* Gives the call its number and starts its clock. */
void traced_call_start(struct hook_call *call);
struct traced_call traced_call_of(const struct hook_call *call);

/* Begins an "enter" or a "call" record, with its headline. */
void traced_call_begin_record(struct trace_record *record, const struct traced_call *seen,
                              bool returned);

/* Adds who made the call and where, and writes the record unless the filter hides it. */
void traced_call_end_record(struct trace_record *record, const struct traced_call *seen);

#endif
