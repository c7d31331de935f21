/* The use of each pool, and of other memory by kind and device, in the recording. */
#ifndef XTFIX_TRACER_DECODE_RECORDED_MEMORY_H
#define XTFIX_TRACER_DECODE_RECORDED_MEMORY_H

#include "shim/call/call.h"
#include "tracer/output/recording.h"

void recorded_memory_start(void);
void recorded_memory_enter(const struct hook_call *call);

/* Books what any call has allocated. The registry tells of frees. */
void recorded_memory_leave(struct hook_call *call, bool is_inside_xt);

/* After that, for a call that goes into the ring. */
void recorded_memory_describe(const struct hook_call *call, struct recording_call *stored);

#endif
