/* What happens around every hooked call. */
#ifndef XTFIX_HOOK_DISPATCH_H
#define XTFIX_HOOK_DISPATCH_H

#include "shim/base/lock.h"
#include "shim/call/decode.h"
#include "shim/hook/bindings.h"
#include "shim/hook/subscribers.h"
#include "shim/transfer/budget.h"
#include "tracer/decode/traced_call.h"

#include <errno.h>

/* Returns false if it has answered the call itself, in call->status. */
typedef bool (*hook_before_fn)(struct hook_call *call);

/* Runs whenever the before handler did, whatever the status. */
typedef void (*hook_after_fn)(struct hook_call *call);

/* The hooked call that this thread is in, or HOOK_COUNT. */
extern SHIM_THREAD_LOCAL int hook_current_id;

/* Reads the settings if that has not been done. Returns false when the shim is switched off. */
bool hook_start(void);

/* For a call that has its id, arguments, site and event. Tells the subscribers, then runs the
 * handler. Returns whether the real function is to be called. */
bool hook_enter_fully(struct hook_call *call, enum binding binding, hook_before_fn before);
int hook_leave_fully(struct hook_call *call, hook_after_fn after);

/* For a call that took the shortcut, and has gained a subscriber meanwhile. */
void hook_leave_late(struct hook_call *call, int status);

/* Gives back the shim's memory for a call that lacked some. If it returns true, repeat the call
 * and then leave the budget. */
bool hook_make_room(struct hook_call *call, struct claim *claim);

/* Comes first. Returns whether a delayed free was made, so that the call is worth repeating. */
bool hook_make_delayed_free(struct hook_call *call, int repeats);

/* These are compiled into each row's code, where its flags are constants. */
#define HOOK_INLINE DECODE_INLINE

HOOK_INLINE bool hook_has_audience(uint32_t flags)
{
    return __builtin_expect(event_audiences[HOOK_EVENT_OF(flags)] != 0, 0);
}

/* The real function, if a row without handlers may go straight to it; else NULL. */
HOOK_INLINE void *hook_shortcut(enum hook_id id, enum binding binding, uint32_t flags,
                                hook_before_fn before, hook_after_fn after)
{
    if (before || after || flags & HOOK_TAKES_MEMORY || binding >= BINDING_EXTRA_1 ||
        hook_has_audience(flags))
        return NULL;
    return atomic_load_explicit(&bindings_real[id][binding], memory_order_acquire);
}

/* A capture can begin while another thread queues work, and must not hide that work. */
HOOK_INLINE bool hook_has_late_audience(uint32_t flags)
{
    return event_is_among(HOOK_EVENT_OF(flags), EVENTS_QUEUING) && hook_has_audience(flags);
}

/* A query takes less time than the clock and the mark in the driver's log, which only its record
 * needs. So one that is shown only if it fails goes without them, and is repeated if it does.
 * Returns the real function for such a query; else NULL. */
HOOK_INLINE void *hook_hidden_query(enum hook_id id, enum binding binding, uint32_t flags)
{
    if (HOOK_EVENT_OF(flags) != EVENT_QUERY || binding >= BINDING_EXTRA_1 ||
        event_audiences[EVENT_QUERY] != 1U << SUBSCRIBER_TRACER || !observe_hides_queries ||
        thread_holds_lock() || hook_current_id == (int)id)
        return NULL;
    return atomic_load_explicit(&bindings_real[id][binding], memory_order_acquire);
}

HOOK_INLINE int hook_begin_query(enum hook_id id)
{
    int outer_id = hook_current_id;
    hook_current_id = (int)id;
    return outer_id;
}

/* Returns whether the query is done with. */
HOOK_INLINE bool hook_end_query(int outer_id, int status)
{
    hook_current_id = outer_id;
    traced_call_queries_unnumbered += status == 0;
    return status == 0;
}

/* A stream-ordered allocation or free takes a microsecond, so its usual audience, the innermost
 * subscriber alone, is served without a look at the others. */
HOOK_INLINE bool hook_is_lone(enum event_kind kind)
{
    return event_is_among(kind, EVENTS(POOL_ALLOCATE) | EVENTS(POOL_FREE)) &&
           event_audiences[kind] == 1U << SUBSCRIBER_INNERMOST;
}

HOOK_INLINE bool hook_enter(struct hook_call *call, enum binding binding, hook_before_fn before)
{
    enum hook_id id = call->id;
    enum event_kind kind = call->event.kind;
    call->real = atomic_load_explicit(&bindings_real[id][binding], memory_order_acquire);
    call->outer_id = hook_current_id;
    call->row = &hook_rows[id];
    call->status = 0;
    if (!hook_is_lone(kind) || !call->real || thread_holds_lock() || hook_current_id == (int)id)
        return hook_enter_fully(call, binding, before);
    hook_current_id = (int)id;
    call->bypassed = false;
    call->audience = 1U << SUBSCRIBER_INNERMOST;
    int caller_errno = errno;
    subscribers[SUBSCRIBER_INNERMOST].enter(call);
    bool forward = !before || before(call);
    errno = caller_errno;
    return forward;
}

HOOK_INLINE int hook_leave(struct hook_call *call, uint32_t flags, hook_after_fn after)
{
    if (!hook_is_lone(HOOK_EVENT_OF(flags)) || call->bypassed || after)
        return hook_leave_fully(call, after);
    int real_errno = errno;
    decode_return(call);
    subscribers[SUBSCRIBER_INNERMOST].leave(call);
    errno = real_errno;
    hook_current_id = call->outer_id;
    return call->status;
}

HOOK_INLINE bool hook_lacked_memory(enum library_id library, uint32_t flags, int status)
{
    /* A launch takes memory for its code and stacks, and a graph for its allocations. */
    event_set taking = EVENTS_ALLOCATING | EVENTS(KERNEL) | EVENTS(GRAPH_LAUNCH);
    return (flags & HOOK_TAKES_MEMORY || event_is_among(HOOK_EVENT_OF(flags), taking)) &&
           library_lacked_memory(library, status);
}

#endif
