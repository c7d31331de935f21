#include "shim/registry/context_cache.h"

#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/base/settings.h"
#include "shim/cuda/driver.h"

#include <stdlib.h>
#include <string.h>

enum {
    KIND_COUNT = 8
};
_Static_assert(CACHE_SCRATCH_BYTES == 1 << (KIND_COUNT - 1), "a shelf for each kind");

static struct spin_lock lock; /* rank 4: the shelves, and each struct cached on them */
static struct shelf {
    struct cached *idle, *busy; /* the latest first */
    int idle_count;
} shelves[KIND_COUNT], fence_shelves[MAX_DEVICES];

/* Fences come in hundreds, so no device has to look through another's. */
static struct shelf *shelf_of(unsigned kind, int device)
{
    return kind == CACHE_FENCES && device_bit(device) ? &fence_shelves[device]
                                                      : &shelves[__builtin_ctz(kind)];
}

static struct shelf *home_of(const struct cached *item)
{
    return shelf_of(item->kind->bit, item->context.device);
}

/* Steps through the shelves that may hold items of some kinds and devices. */
struct tour {
    unsigned kinds;
    device_set devices;
};

static struct shelf *next_shelf(struct tour *tour)
{
    unsigned kind = tour->kinds & -tour->kinds;
    if (kind == CACHE_FENCES && tour->devices)
        return shelf_of(kind, device_set_take(&tour->devices));
    tour->kinds -= kind;
    return kind ? shelf_of(kind, NO_DEVICE) : NULL;
}

/* From the list that it is in, if any, to the front of another, if any. */
static void move(struct cached *item, struct cached **list)
{
    struct shelf *shelf = home_of(item);
    shelf->idle_count += (list == &shelf->idle) - item->is_idle;
    item->is_idle = list == &shelf->idle;
    if (item->link && (*item->link = item->next))
        item->next->link = item->link;
    item->link = list;
    if (!list)
        return;
    if ((item->next = *list))
        item->next->link = &item->next;
    *list = item;
}

static bool is_orphan(const struct cached *item)
{
    return item->context.serial != 0 && !contexts_is_registered(&item->context);
}

bool cache_add(const struct cache_kind *kind, const struct context_ref *context,
               struct cached *item)
{
    struct shelf *shelf = shelf_of(kind->bit, context->device);
    int count = 0;
    *item =
        (struct cached){.kind = kind,
                        .context = *context,
                        .users = 1,
                        .devices = context->handle ? device_bit(context->device) : item->devices};
    spin_lock_take(&lock);
    for (struct cached *other = shelf->idle, *next; other; other = next) {
        next = other->next;
        if (is_orphan(other)) {
            move(other, NULL);
            free(other);
        } else {
            count++;
        }
    }
    for (struct cached *other = shelf->busy; other && kind->max_items; other = other->next)
        count += !is_orphan(other);
    bool fits = !kind->max_items || count < kind->max_items;
    if (fits)
        move(item, &shelf->busy);
    spin_lock_release(&lock);
    return fits;
}

static struct cached *first_match(struct cached *item, const struct context_ref *context,
                                  const void *wanted)
{
    while (item && (item->retiring || (context && !context_is_same(&item->context, context)) ||
                    (wanted && !item->kind->matches(item, wanted))))
        item = item->next;
    return item;
}

void *cache_take(const struct cache_kind *kind, const struct context_ref *context,
                 const void *wanted)
{
    struct shelf *shelf = shelf_of(kind->bit, context ? context->device : NO_DEVICE);
    spin_lock_take(&lock);
    struct cached *item = first_match(shelf->idle, context, wanted);
    if (!item && kind->shared)
        item = first_match(shelf->busy, context, wanted);
    if (item && item->users++ == 0)
        move(item, &shelf->busy);
    spin_lock_release(&lock);
    return item;
}

void *cache_take_oldest(const struct cache_kind *kind)
{
    struct shelf *shelf = shelf_of(kind->bit, NO_DEVICE);
    struct cached *item = NULL;
    spin_lock_take(&lock);
    for (struct cached *older = shelf->idle; (older = first_match(older, NULL, NULL));
         older = older->next)
        item = older;
    if (item && item->users++ == 0)
        move(item, &shelf->busy);
    spin_lock_release(&lock);
    return item;
}

void *cache_find_busy(const struct cache_kind *kind, const void *wanted)
{
    spin_lock_take(&lock);
    struct cached *item = first_match(shelf_of(kind->bit, NO_DEVICE)->busy, NULL, wanted);
    spin_lock_release(&lock);
    return item;
}

/* A shared item's memory counts even while it is busy. */
static size_t bytes_kept(const struct context_ref *context)
{
    size_t bytes = 0;
    for (const struct shelf *shelf = shelves; shelf < shelves + KIND_COUNT; shelf++) {
        for (const struct cached *item = shelf->idle; item; item = item->next)
            bytes += context_is_same(&item->context, context) ? item->bytes : 0;
        for (const struct cached *item = shelf->busy; item && item->kind->shared; item = item->next)
            bytes += context_is_same(&item->context, context) ? item->bytes : 0;
    }
    return bytes;
}

bool cache_try_keep(struct cached *item, size_t bytes)
{
    const struct cache_kind *kind = item->kind;
    struct shelf *shelf = home_of(item);
    int idle = 0;
    spin_lock_take(&lock);
    item->bytes = bytes;
    bool may_be_full = kind->max_idle && shelf->idle_count >= kind->max_idle;
    for (const struct cached *other = shelf->idle; other && may_be_full; other = other->next)
        idle += context_is_same(&other->context, &item->context);
    bool kept =
        (!kind->max_idle || idle < kind->max_idle) &&
        (!bytes || kind->shared || bytes + bytes_kept(&item->context) <= shim_settings.cache_limit);
    if (kept && --item->users == 0)
        move(item, &shelf->idle);
    spin_lock_release(&lock);
    return kept;
}

void cache_give_back(struct cached *item)
{
    if (!cache_try_keep(item, 0))
        cache_destroy(item);
}

static void move_locked(struct cached *item, struct cached **list)
{
    spin_lock_take(&lock);
    move(item, list);
    spin_lock_release(&lock);
}

void cache_forget(struct cached *item)
{
    move_locked(item, NULL);
    free(item);
}

/* The item is in no list. */
static void dispose(struct cached *item)
{
    const struct cache_kind *kind = item->kind;
    struct driver_scope scope;
    enum context_hold hold = contexts_try_hold(&item->context, true);
    if (hold == CONTEXT_CLOSING) {
        item->users = 0;
        item->retiring = false;
        move_locked(item, &home_of(item)->idle);
        return;
    }
    if (hold == CONTEXT_HELD && !kind->needs_context_current) {
        driver_scope_open(&scope);
        kind->destroy(item);
        driver_scope_close(&scope);
    } else if (hold == CONTEXT_HELD &&
               driver_scope_open_in(&scope, item->context.handle) == CUDA_SUCCESS) {
        kind->destroy(item);
        driver_scope_close(&scope);
    }
    if (hold == CONTEXT_HELD)
        contexts_drop(&item->context);
    free(item);
}

void cache_destroy(struct cached *item)
{
    move_locked(item, NULL);
    dispose(item);
}

/* Returns whether a retiring item is still busy. With `retire`, all the busy ones become so. */
static bool release_shelf(struct shelf *shelf, device_set devices, bool retire)
{
    struct cached *leaving = NULL;
    bool awaited = false;
    spin_lock_take(&lock);
    for (struct cached *item = shelf->busy; item; item = item->next)
        awaited |= (item->devices & devices) && (item->retiring |= retire);
    for (struct cached *item = shelf->idle, *next; item; item = next) {
        next = item->next;
        if (item->devices & devices) {
            move(item, NULL);
            item->next = leaving;
            leaving = item;
        }
    }
    spin_lock_release(&lock);
    for (struct cached *item = leaving; item; item = leaving) {
        leaving = item->next;
        if (item->context.serial == 0 || contexts_is_alive(&item->context))
            dispose(item);
        else
            free(item);
    }
    return awaited;
}

void cache_release(enum cache_kinds kinds, device_set devices)
{
    struct tour tour = {kinds, devices};
    for (struct shelf *shelf; (shelf = next_shelf(&tour));)
        release_shelf(shelf, devices, false);
}

void cache_drain(enum cache_kinds kinds, device_set devices)
{
    uint64_t since = thread_now_ns();
    struct tour tour = {kinds, devices};
    for (struct shelf *shelf; (shelf = next_shelf(&tour));)
        for (bool first = true; release_shelf(shelf, devices, first); first = false)
            thread_back_off(thread_now_ns() - since);
}

device_set cache_devices(enum cache_kinds kinds, device_set among, bool busy_too)
{
    device_set found = 0;
    spin_lock_take(&lock);
    struct tour tour = {kinds, among};
    for (const struct shelf *shelf; (shelf = next_shelf(&tour));) {
        for (const struct cached *item = shelf->idle; item; item = item->next)
            found |= item->devices & among ? item->devices : 0;
        for (const struct cached *item = shelf->busy; item && busy_too; item = item->next)
            found |= item->devices & among ? item->devices : 0;
    }
    spin_lock_release(&lock);
    return found;
}

AFTER_FORK(reset_cache)
{
    spin_lock_reset(&lock);
    memset(shelves, 0, sizeof shelves);
    memset(fence_shelves, 0, sizeof fence_shelves);
}
