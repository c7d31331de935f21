/* The one model of unfinished work: what the program has ordered, and what it has waited for,
 * judged from its calls alone and never from timing. Thread-safe; nothing here calls CUDA.
 *
 * Work is awaited, unawaited or, where the program may have waited in a way that no call shows,
 * excused. A check must not accuse a correct program, so it passes over excused work. The search
 * for a faulting kernel, and a wait, must miss nothing, so for them it is unfinished. */
#ifndef XTFIX_ORDER_ORDER_H
#define XTFIX_ORDER_ORDER_H

#include "shim/order/conflicts.h"
#include "shim/order/graph.h"
#include "shim/order/suspects.h"
#include "shim/registry/pools.h"

/* One step on a stream, with the memory that it uses. */
struct step {
    const struct stream_info *stream;
    const struct work_access *accesses;
    size_t count;
    uint64_t kernels;
    bool opaque;             /* it may touch memory that no access names */
    bool waits_unseen;       /* for a flag or a semaphore that another stream may set */
    struct suspect *suspect; /* may be NULL */
    struct verdict *verdict; /* likewise */
    bool refused;            /* by the driver, so no graph will have it for a later judgement */
};

void order_step(const struct step *step);

static inline void order_submit(const struct stream_info *stream,
                                const struct work_access *accesses, size_t count, uint64_t kernels,
                                struct suspect *suspect)
{
    order_step(&(struct step){stream, accesses, count, kernels, .suspect = suspect});
}

/* Judges a step that has yet to be submitted, or with `graph` a launch of that. */
void order_preview_step(const struct step *step, CUgraphExec graph);

/* Whether work on the stream could overtake an allocation on another. */
bool order_may_overtake_allocation(const struct stream_info *stream);

/* Whether any other stream has unawaited work; with NULL, any stream. */
bool order_has_other_work(const struct stream_info *stream);

/* Puts the stream after a point of another, and after nothing else. */
void order_add_mark_edge(struct mark earlier, const struct stream_info *later);

void order_blame(uint64_t tick, const struct order_hazard *hazard);
int order_take_suspects(struct suspect taken[MAX_SUSPECTS], uint64_t *dropped);

/* The stream will tell the host that it got this far, by a means that the hooks cannot follow. */
void order_signal(const struct stream_info *stream);
void order_close_stream(const struct stream_info *stream);
void order_close_context(uint64_t serial);
void order_free_context(CUcontext context, const struct work *end);

/* In these two a NULL handle means the stream's whole context. An `external` event of a capture
 * acts each time the graph runs. */
void order_record_event(const struct stream_info *stream, CUevent event, bool external);
void order_follow_event(const struct stream_info *stream, CUevent event, bool external);
void order_forget_event(CUevent event);

/* As if `later` waited for an event recorded on `earlier`; either may be a whole context. */
void order_add_edge(const struct stream_info *earlier, const struct stream_info *later);

/* A wait covers the work submitted before it began. Each of these notes that work, and may return
 * NULL; pass the result to order_end_wait() when the call returns. */
struct clock *order_begin_stream_wait(const struct stream_info *stream);
/* The same, without what only the stream's next work would wait for. */
struct clock *order_begin_own_wait(const struct stream_info *stream);
struct clock *order_begin_event_wait(CUevent handle);
struct clock *order_begin_context_wait(const struct context_ref *contexts, int count);
struct clock *order_begin_device_wait(device_set devices);
void order_end_wait(struct clock *wait, bool succeeded);
/* For a wait that the driver may not have made: the work is only excused. */
void order_end_likely_wait(struct clock *wait, bool succeeded);

struct arrival {
    struct allocation_info info;
    struct work work;
    CUcontext context; /* the one that it ends with, or NULL */
    device_set users;  /* the devices that can always use it */
    bool can_linger;
};

/* `stream` is NULL for an allocation that is there when the call returns. */
void order_allocate(const struct stream_info *stream, const struct arrival *arrival);

/* A step of one USE_FREE access, on entry. If its stream has a null handle, the host frees once it
 * has waited for `wait`. Returns whether it ended a life, which a failed call must revive. */
bool order_free(const struct step *step, const struct clock *wait);
void order_preview_free(const struct step *step, const struct clock *wait);
void order_revive(uintptr_t base);

/* The size of the live allocation that starts there, or 0. */
size_t order_size_at(uintptr_t base, bool *can_linger);
void order_note_lingering(uintptr_t base, bool lingers);

/* What the driver has said since about memory that was thought freed, or out of reach. */
void order_forget_freed(uintptr_t base);
void order_note_rights(uintptr_t base, struct access_rights rights, uint64_t epoch);

/* These addresses have been put where any kernel may find them. */
void order_note_escapes(const uintptr_t *addresses, size_t count);
void order_note_unknown_addresses(uintptr_t destination);
bool order_is_pinned(uintptr_t address, size_t *bytes_left);

bool order_is_capturing(const struct stream_info *stream);
/* Captured work is no step: it is read from its graph when that is instantiated. */
void order_begin_capture(const struct stream_info *stream);
void order_end_capture(const struct stream_info *stream);

struct graph_edit {
    enum {
        GRAPH_INSTANTIATE,
        GRAPH_UPDATE,
        GRAPH_SET_CHILD,
        GRAPH_SET_NODE,
        GRAPH_ENABLE_NODE,
        GRAPH_DISABLE_NODE,
    } kind;
    CUgraphNode node;
    struct graph *source;      /* for the first three kinds; NULL if it could not be read */
    struct node_action action; /* for the fourth */
};

/* The caller frees what the edit holds afterwards. One that cannot be followed leaves the graph
 * with unknown work. */
void order_edit_graph(CUgraphExec graph, struct graph_edit *edit);
void order_forget_graph(CUgraphExec graph);

/* The step has no accesses of its own; `launch` has the graph and the site. */
void order_launch_graph(const struct step *step, const struct work *launch);

/* Adds hazards among the nodes of a graph that has been launched, each once until it changes. */
void order_take_graph_hazards(CUgraphExec graph, struct verdict *verdict);

/* Finds each target's conflict with an Xt call on `devices`. Returns the number of other
 * unawaited kernels that no earlier call has counted. */
uint64_t order_find_conflicts(device_set devices, const struct target *targets, int count,
                              struct conflict *conflicts);

/* The same for a call that is work on `stream`. Returns false if the stream may come after that
 * work by a means that the model cannot follow. */
bool order_find_stream_conflict(const struct stream_info *stream, const struct target *target,
                                struct conflict *conflict);

/* As order_begin_device_wait(), for only the work that may touch the allocations. */
struct clock *order_begin_narrow_wait(device_set devices, const struct region *allocations,
                                      int count, struct namers *namers);

#endif
