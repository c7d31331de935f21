#include "shim/registry/allocations.h"

#include "shim/process/counters.h"
#include "shim/process/tables.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    SHARD_BITS = 5,
    SHARD_COUNT = 1 << SHARD_BITS,
    HISTORY_LENGTH = 128
};
enum {
    REGION_SHIFT = 30,
    REGION_COUNT = 4096
};

struct entry {
    struct allocation allocation; /* first, so that callers can hold an entry by it */
    UT_hash_handle hh;
};

struct past {
    struct allocation allocation;
    struct freeing freeing;
    long long order;
};

static struct shard {
    _Alignas(64) pthread_mutex_t lock;
    struct entry *live;
    /* uthash frees an empty table, which would happen at every free in a simple loop. */
    struct entry anchor;
    size_t retired;
    struct past history[HISTORY_LENGTH];
} shards[SHARD_COUNT];

/* Whether anything was ever freed in a gigabyte of addresses: most host pointers stop here. */
static atomic_bool freed_regions[REGION_COUNT];

static struct shard *lock_shard(struct shard *shard)
{
    pthread_mutex_lock(&shard->lock);
    return shard;
}

static struct shard *lock_shard_of(uintptr_t base)
{
    /* The top bits, as uthash picks buckets with the bottom ones. */
    return lock_shard(&shards[table_hash_word(&base) >> (32 - SHARD_BITS)]);
}

static void unlock_shard(struct shard *shard)
{
    pthread_mutex_unlock(&shard->lock);
}

static struct entry *find_entry(struct shard *shard, uintptr_t base)
{
    struct entry *entry = NULL;
    HASH_FIND(hh, shard->live, &base, sizeof base, entry);
    return entry == &shard->anchor ? NULL : entry;
}

static bool link_entry(struct shard *shard, struct entry *entry)
{
    HASH_ADD(hh, shard->live, allocation.base, sizeof entry->allocation.base, entry);
    return entry->hh.tbl != NULL;
}

static void unlink_entry(struct shard *shard, struct entry *entry)
{
    HASH_DELETE(hh, shard->live, entry);
}

static bool holds(const struct allocation *allocation, uintptr_t address)
{
    return address - allocation->base < allocation->size;
}

void allocations_reattach(struct allocation *detached)
{
    struct entry *entry = (struct entry *)detached;
    struct shard *shard = lock_shard_of(detached->base);
    struct entry *stale = find_entry(shard, detached->base); /* its free went unseen */
    if (stale)
        unlink_entry(shard, stale);
    bool linked = (shard->live || link_entry(shard, &shard->anchor)) && link_entry(shard, entry);
    unlock_shard(shard);
    free(stale);
    if (!linked)
        free(entry);
}

void allocations_add(const struct allocation *allocation)
{
    if (allocation->base == 0)
        return;
    counter_bump(COUNTER_ALLOCATIONS);
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return;
    entry->allocation = *allocation;
    allocations_reattach(&entry->allocation);
}

struct allocation *allocations_detach(uintptr_t base)
{
    struct shard *shard = lock_shard_of(base);
    struct entry *entry = find_entry(shard, base);
    if (entry)
        unlink_entry(shard, entry);
    unlock_shard(shard);
    return (struct allocation *)entry;
}

static atomic_bool *region_flag(uintptr_t region)
{
    return &freed_regions[table_hash_word(&region) % REGION_COUNT];
}

/* The shard is locked, and the entry is out of its table. */
static void retire_entry(struct shard *shard, struct entry *entry, const struct freeing *freeing)
{
    const struct allocation *allocation = &entry->allocation;
    uintptr_t last = (allocation->base + allocation->size) >> REGION_SHIFT;
    for (uintptr_t region = allocation->base >> REGION_SHIFT; region <= last; region++) {
        if (!atomic_load_explicit(region_flag(region), memory_order_relaxed))
            atomic_store(region_flag(region), true);
    }
    shard->history[shard->retired++ % HISTORY_LENGTH] =
        (struct past){*allocation, *freeing, counter_bump(COUNTER_FREES)};
    free(entry);
}

void allocations_retire(struct allocation *detached, const struct freeing *freeing)
{
    struct shard *shard = lock_shard_of(detached->base);
    retire_entry(shard, (struct entry *)detached, freeing);
    unlock_shard(shard);
}

void allocations_retire_mappings(uintptr_t base, size_t size, const struct freeing *freeing)
{
    for (uintptr_t next = base; next - base < size;) {
        struct allocation *mapping = allocations_detach(next);
        if (!mapping)
            return;
        next += mapping->size;
        allocations_retire(mapping, freeing);
    }
}

void allocations_retire_context(CUcontext context, const struct freeing *freeing)
{
    for (int i = 0; i < SHARD_COUNT; i++) {
        struct shard *shard = lock_shard(&shards[i]);
        struct entry *entry;
        struct entry *next;
        HASH_ITER (hh, shard->live, entry, next) {
            enum memory_kind kind = entry->allocation.kind;
            if (entry->allocation.context != context || kind == MEMORY_POOL || kind == MEMORY_VMM)
                continue;
            unlink_entry(shard, entry);
            retire_entry(shard, entry, freeing);
        }
        unlock_shard(shard);
    }
}

bool allocations_find(uintptr_t base, struct allocation *found)
{
    struct shard *shard = lock_shard_of(base);
    const struct entry *entry = find_entry(shard, base);
    if (entry)
        *found = entry->allocation;
    unlock_shard(shard);
    return entry != NULL;
}

bool allocations_find_containing(uintptr_t address, struct allocation *found)
{
    bool seen = allocations_find(address, found);
    for (int i = 0; i < SHARD_COUNT && !seen; i++) {
        struct shard *shard = lock_shard(&shards[i]);
        for (const struct entry *entry = shard->live; entry && !seen; entry = entry->hh.next) {
            seen = holds(&entry->allocation, address);
            if (seen)
                *found = entry->allocation;
        }
        unlock_shard(shard);
    }
    return seen;
}

bool allocations_find_freed(uintptr_t address, struct allocation *found, struct freeing *freeing)
{
    if (!atomic_load(region_flag(address >> REGION_SHIFT)))
        return false;
    long long latest = 0;
    for (int i = 0; i < SHARD_COUNT; i++) {
        struct shard *shard = lock_shard(&shards[i]);
        for (size_t j = 0; j < shard->retired && j < HISTORY_LENGTH; j++) {
            const struct past *past = &shard->history[j];
            if (!holds(&past->allocation, address) || past->order < latest)
                continue;
            latest = past->order;
            *found = past->allocation;
            *freeing = past->freeing;
        }
        unlock_shard(shard);
    }
    return latest > 0;
}

bool allocations_note_visitor(uintptr_t base, int device)
{
    struct shard *shard = lock_shard_of(base);
    struct entry *entry = find_entry(shard, base);
    if (entry)
        entry->allocation.visitors |= device_bit(device);
    unlock_shard(shard);
    return entry != NULL;
}

/* Another thread may have been halfway through a change, so the records are abandoned. */
void allocations_after_fork(void)
{
    for (int i = 0; i < SHARD_COUNT; i++) {
        pthread_mutex_init(&shards[i].lock, NULL);
        shards[i].live = NULL;
        shards[i].retired = 0;
    }
}
