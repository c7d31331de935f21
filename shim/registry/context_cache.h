/* The CUDA objects that the shim keeps from one call to the next. An item is busy from when it is
 * added or taken until it is given back. One whose context has gone is freed without a CUDA call.
 * An item is destroyed inside a driver scope. */
#ifndef XTFIX_REGISTRY_CONTEXT_CACHE_H
#define XTFIX_REGISTRY_CONTEXT_CACHE_H

#include "shim/registry/contexts.h"

/* Bits, in the order in which the kinds are released. */
enum cache_kinds {
    CACHE_XT_HANDLES = 1 << 0,
    CACHE_FENCES = 1 << 1,
    CACHE_XT_STREAMS = 1 << 2,
    CACHE_BLAS_HANDLES = 1 << 3,
    CACHE_RESOURCES = 1 << 4,
    CACHE_BOUNCE_BUFFERS = 1 << 5,
    CACHE_FAST_PATH = CACHE_BLAS_HANDLES | CACHE_RESOURCES | CACHE_BOUNCE_BUFFERS,
    CACHE_EVERYTHING = (1 << 6) - 1,
    /* These are never released: the program's streams may be using them at any time. */
    CACHE_DETOUR_BUFFERS = 1 << 6,
    CACHE_SCRATCH_BYTES = 1 << 7,
};

struct cache_kind {
    enum cache_kinds bit;
    bool (*matches)(const void *item, const void *wanted); /* not asked if `wanted` is NULL */
    void (*destroy)(void *item); /* its CUDA objects, while its context is held */
    bool needs_context_current;  /* to be destroyed */
    bool shared;                 /* a busy item can be taken again */
    int max_items;               /* in the process; 0 for no limit */
    int max_idle;                /* in one context; likewise */
};

/* The first member of every item, which comes from malloc. */
struct cached {
    const struct cache_kind *kind;
    struct context_ref context; /* all zeros for an item that has `devices` and no one context */
    device_set devices;
    size_t bytes; /* of device memory */
    int users;
    bool is_idle;
    bool retiring; /* a release is waiting for it */
    struct cached *next, **link;
};

/* Adds a busy item. False if its kind is at its limit, and then the item remains the caller's. */
bool cache_add(const struct cache_kind *kind, const struct context_ref *context,
               struct cached *item);

/* A matching item of a context that is known to be alive, or with NULL of any; or NULL. */
void *cache_take(const struct cache_kind *kind, const struct context_ref *context,
                 const void *wanted);
void *cache_find_busy(const struct cache_kind *kind, const void *wanted);

/* The item of any context that has been idle longest; or NULL. */
void *cache_take_oldest(const struct cache_kind *kind);

/* Gives back an item that now has `bytes`. False if that would pass a limit: it then stays busy. */
bool cache_try_keep(struct cached *item, size_t bytes);

/* Gives back an item that has no device memory, and destroys it if there are enough. */
void cache_give_back(struct cached *item);

/* Both remove and free a busy item. The second leaves its CUDA objects alone. */
void cache_destroy(struct cached *item);
void cache_forget(struct cached *item);

/* Destroys the idle items on any of the devices, except where their context is being closed. */
void cache_release(enum cache_kinds kinds, device_set devices);

/* The same, but waits for the busy items too. */
void cache_drain(enum cache_kinds kinds, device_set devices);

/* Every device of the items that are on any of those devices. */
device_set cache_devices(enum cache_kinds kinds, device_set among, bool busy_too);

#endif
