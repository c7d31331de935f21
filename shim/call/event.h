/* What a hooked call does, decoded once for all who subscribe to it. */
#ifndef XTFIX_CALL_EVENT_H
#define XTFIX_CALL_EVENT_H

#include "shim/cuda/objects.h"

#include <stdatomic.h>

enum event_kind {
    EVENT_NONE,
    EVENT_QUERY,      /* changes nothing, so it can be asked again */
    EVENT_XT_ROUTINE, /* its handler calls the checker and the tracer itself */

    /* Work on a stream. shim/call/accesses.h tells what it touches. */
    EVENT_KERNEL,
    EVENT_GRAPH_LAUNCH,
    EVENT_TRANSFER,
    EVENT_HOST_FUNCTION,
    EVENT_WAIT_VALUE,
    EVENT_WRITE_VALUE,
    EVENT_VALUE_BATCH,
    EVENT_UNKNOWN_WORK,
    EVENT_POOL_ALLOCATE,
    EVENT_POOL_FREE,
    EVENT_FOLLOW, /* a stream or a context waits for a CUevent */
    EVENT_BLAS,   /* cuBLAS queues it by calls of its own */

    EVENT_RECORD,
    EVENT_CUEVENT_END,
    EVENT_WAIT, /* the host waits for a stream, a CUevent or a context, or finds it idle */

    EVENT_ALLOCATE_LEGACY,
    EVENT_ALLOCATE_MANAGED,
    EVENT_ALLOCATE_PINNED,
    EVENT_MAP,
    EVENT_OPEN_IPC,
    EVENT_POOL_IMPORT,
    EVENT_FREE,
    EVENT_CLOSE_IPC,
    EVENT_UNMAP,
    EVENT_POOL_BEGIN,
    EVENT_POOL_END,
    EVENT_GRANT,

    EVENT_CONTEXT_BEGIN,
    EVENT_GREEN_BEGIN,
    EVENT_RETAIN,
    EVENT_ATTACH,
    /* Any of these five may end a context. */
    EVENT_CONTEXT_END,
    EVENT_GREEN_END,
    EVENT_DETACH,
    EVENT_RESET,
    EVENT_RELEASE,
    EVENT_CONTEXT_SET,
    EVENT_CONTEXT_PUSH,
    EVENT_CONTEXT_POP,
    EVENT_PEER_ENABLE,
    EVENT_PEER_DISABLE,

    EVENT_STREAM_BEGIN,
    EVENT_STREAM_END,
    EVENT_CAPTURE_BEGIN,
    EVENT_CAPTURE_END,
    EVENT_GRAPH_BEGIN,  /* an empty one, or a clone */
    EVENT_GRAPH_CHANGE, /* makes an executable graph from a graph, or updates one from a graph */
    EVENT_NODE_BEGIN,
    EVENT_NODE_CHANGE, /* in a graph, or in an executable graph */
    EVENT_NODE_END,
    EVENT_GRAPH_END,
    EVENT_UNLOAD,
    EVENT_HANDLE_BEGIN,
    EVENT_HANDLE_END,
    EVENT_KIND_COUNT,
};

typedef uint64_t event_set;

#define EVENTS(kind) ((event_set)1 << EVENT_##kind)
#define EVENTS_BETWEEN(first, last) (2 * EVENTS(last) - EVENTS(first))
#define EVENTS_QUEUING EVENTS_BETWEEN(KERNEL, FOLLOW)
#define EVENTS_ALLOCATING (EVENTS(POOL_ALLOCATE) | EVENTS_BETWEEN(ALLOCATE_LEGACY, POOL_IMPORT))
#define EVENTS_FREEING (EVENTS(POOL_FREE) | EVENTS_BETWEEN(FREE, UNMAP))
#define EVENTS_ENDING_CONTEXT EVENTS_BETWEEN(CONTEXT_END, RELEASE)
/* Queries are most of a program's calls, so whoever wants them must say so. */
#define EVENTS_ALL (EVENTS_BETWEEN(NONE, HANDLE_END) & ~(EVENTS(XT_ROUTINE) | EVENTS(QUERY)))

static inline bool event_is_among(enum event_kind kind, event_set set)
{
    return set >> kind & 1;
}

enum event_answer {
    ANSWER_NOT_ASKED,
    ANSWER_FOUND,
    ANSWER_UNKNOWN,
};

/* What the call lacks is zero. */
struct call_event {
    enum event_kind kind;
    int device;
    bool names_stream; /* false for a synchronous copy, or a call about a whole context */
    bool replaced;     /* the shim has answered the call with an object of its own */
    bool answered;     /* on entry a subscriber has done the work, and set the status */
    bool ended;        /* on return: the context, the capture or the allocation is gone */
    bool holds_gate;   /* for shim/order/fencing.c */
    uint8_t stream_answer, context_answer; /* for shim/registry/follow.h */
    uint64_t flags;
    size_t bytes;
    void *pointer;
    void *object;  /* the CUevent, handle, executable graph or green context that it is about */
    void **result; /* where it puts what it makes */
    void *made;    /* on return: what is there after a success */
    CUstream stream_handle; /* a null or absent one has become the variant's default stream */
    CUcontext context_handle;
    CUmemoryPool pool;
    CUgraph graph;
};

/* On return, the memory that an allocating or freeing call is about. */
static inline const void *event_memory(const struct call_event *event)
{
    return event->pointer ? event->pointer : event->made;
}

/* From the outermost, which is first on entry and last on return. */
enum subscriber {
    SUBSCRIBER_RECORDER,
    SUBSCRIBER_TRACER,
    SUBSCRIBER_CHECK,
    SUBSCRIBER_CURE,
    SUBSCRIBER_ORDER,
    SUBSCRIBER_XT,
    SUBSCRIBER_FENCING,
    SUBSCRIBER_REGISTRY,
    SUBSCRIBER_INNERMOST = SUBSCRIBER_REGISTRY,
    SUBSCRIBER_START, /* has every call until the first has started the library */
};

/* A bit for each subscriber that wants the kind. */
extern _Atomic uint16_t event_audiences[EVENT_KIND_COUNT];

/* Replaces the subscriber's choice. If that changes during a call, the subscriber may hear of its
 * return alone. */
void events_subscribe(enum subscriber subscriber, event_set kinds);

#endif
