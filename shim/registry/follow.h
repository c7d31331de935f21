/* The registry's subscription to events, and what it can tell other subscribers about a call. */
#ifndef XTFIX_REGISTRY_FOLLOW_H
#define XTFIX_REGISTRY_FOLLOW_H

#include "shim/call/call.h"
#include "shim/registry/allocations.h"

void registry_subscribe(void);
void registry_enter(struct hook_call *call);
void registry_leave(struct hook_call *call);

/* Each of these looks only once for a call, and returns NULL if there is no such thing. */

/* The stream that the call is about. One with a null handle is a whole context. */
const struct stream_info *registry_stream_of(struct hook_call *call);

/* The context that the call may end. Ask on entry. */
const struct context_ref *registry_ending_context(struct hook_call *call);

/* The device that an allocation takes memory from; NO_DEVICE where that is not known. */
int registry_allocating_device(struct hook_call *call);

/* What a successful call has allocated. Ask on return. */
bool registry_allocation_of(const struct hook_call *call, struct allocation *found);

/* The pool that a stream-ordered allocation asks; NULL for any other call. */
CUmemoryPool registry_pool_of(struct hook_call *call);

/* Xt makes four streams a call. cuBLAS finishes the work on its own streams, or joins it to the
 * caller's, so a wait needs no record of them. */
bool registry_skips_streams_of(const struct hook_call *call);

#endif
