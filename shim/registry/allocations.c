#include "shim/registry/allocations.h"

#include "shim/process/counters.h"
#include "shim/process/tables.h"
#include "shim/process/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    SHARD_BITS = 5,
    SHARD_COUNT = 1 << SHARD_BITS,
    HISTORY_LENGTH = 128,
    SPINS = 4000
};
enum {
    REGION_SHIFT = 30,
    REGION_COUNT = 4096
};

struct entry {
    struct allocation allocation; /* first, so that an entry can be held by it */
    UT_hash_handle hh;
};

struct past {
    struct allocation allocation;
    struct freeing freeing;
    uint64_t ticks;
};

static struct shard {
    /* A mutex would cost as much as all the work that is done under it. */
    _Alignas(64) atomic_bool locked;
    struct entry *older;
    size_t retired;
    /* Most allocations are freed soon, and so never reach the table. Its base is 0 when free. */
    struct allocation newest;
    struct past history[HISTORY_LENGTH];
} shards[SHARD_COUNT];

/* Whether anything was ever freed in a gigabyte of addresses: most host pointers stop here. */
static atomic_bool freed_regions[REGION_COUNT];

__attribute__((cold)) static void wait_for_shard(struct shard *shard)
{
    for (int i = 0; i < SPINS; i++) {
        if (!atomic_load_explicit(&shard->locked, memory_order_relaxed))
            return;
    }
    uint64_t since = thread_now_ns();
    while (atomic_load_explicit(&shard->locked, memory_order_relaxed))
        thread_back_off(thread_now_ns() - since);
}

static struct shard *lock_shard(struct shard *shard)
{
    while (atomic_exchange_explicit(&shard->locked, true, memory_order_acquire))
        wait_for_shard(shard);
    return shard;
}

static struct shard *lock_shard_of(uintptr_t base)
{
    /* The top bits, as uthash picks buckets with the bottom ones. */
    return lock_shard(&shards[table_hash_word(&base) >> (32 - SHARD_BITS)]);
}

static void unlock_shard(struct shard *shard)
{
    atomic_store_explicit(&shard->locked, false, memory_order_release);
}

static void count(const struct shard *locked, enum counter counter, int change)
{
    _Static_assert((int)SHARD_COUNT <= COUNTER_STRIPES, "each shard needs a stripe of its own");
    counter_add_locked((int)(locked - shards), counter, change);
}

static struct allocation *find_older(struct shard *shard, uintptr_t base)
{
    struct entry *entry = NULL;
    HASH_FIND(hh, shard->older, &base, sizeof base, entry);
    return entry ? &entry->allocation : NULL;
}

static inline struct allocation *find_live(struct shard *shard, uintptr_t base)
{
    if (base != 0 && shard->newest.base == base)
        return &shard->newest;
    return shard->older ? find_older(shard, base) : NULL;
}

/* Steps through a shard's live records, starting from NULL. */
static struct allocation *next_live(struct shard *shard, const struct allocation *live)
{
    if (!live && shard->newest.base != 0)
        return &shard->newest;
    bool in_table = live && live != &shard->newest;
    struct entry *next = in_table ? ((const struct entry *)live)->hh.next : shard->older;
    return next ? &next->allocation : NULL;
}

static void remove_older(struct shard *shard, struct entry *entry)
{
    HASH_DELETE(hh, shard->older, entry);
    free(entry);
}

/* Without memory the record is lost, and the driver is asked about its pointer. */
__attribute__((noinline)) static void move_newest_to_table(struct shard *shard)
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return;
    entry->allocation = shard->newest;
    HASH_ADD(hh, shard->older, allocation.base, sizeof entry->allocation.base, entry);
    if (!entry->hh.tbl)
        free(entry);
}

static inline void add_live(struct shard *shard, const struct allocation *allocation)
{
    struct allocation *stale = find_live(shard, allocation->base); /* its free went unseen */
    if (!stale && shard->newest.base != 0)
        move_newest_to_table(shard);
    *(stale ? stale : &shard->newest) = *allocation;
}

static bool holds(const struct allocation *allocation, uintptr_t address)
{
    return address - allocation->base < allocation->size;
}

void allocations_add(const struct allocation *allocation)
{
    if (allocation->base == 0)
        return;
    struct shard *shard = lock_shard_of(allocation->base);
    add_live(shard, allocation);
    count(shard, COUNTER_ALLOCATIONS, 1);
    unlock_shard(shard);
}

static atomic_bool *region_flag(uintptr_t region)
{
    return &freed_regions[table_hash_word(&region) % REGION_COUNT];
}

static void mark_regions(const struct allocation *allocation)
{
    uintptr_t last = (allocation->base + allocation->size) >> REGION_SHIFT;
    for (uintptr_t region = allocation->base >> REGION_SHIFT; region <= last; region++) {
        if (!atomic_load_explicit(region_flag(region), memory_order_relaxed))
            atomic_store(region_flag(region), true);
    }
}

static struct past *past_at(struct shard *shard, size_t age)
{
    return &shard->history[(shard->retired - 1 - age) % HISTORY_LENGTH];
}

static inline void retire_live(struct shard *shard, struct allocation *live,
                               const struct freeing *freeing)
{
    /* A loop that reuses one block must not flush the history. */
    const struct allocation *last = &past_at(shard, 0)->allocation;
    if (shard->retired == 0 || last->base != live->base || last->size != live->size) {
        mark_regions(live);
        shard->retired++;
    }
    struct past *past = past_at(shard, 0);
    past->allocation = *live;
    past->freeing = *freeing;
    past->ticks = thread_ticks();
    count(shard, COUNTER_FREES, 1);
    if (live == &shard->newest)
        live->base = 0;
    else
        remove_older(shard, (struct entry *)live);
}

size_t allocations_retire(uintptr_t base, const struct freeing *freeing)
{
    struct shard *shard = lock_shard_of(base);
    struct allocation *live = find_live(shard, base);
    size_t size = live ? live->size : 0;
    if (live)
        retire_live(shard, live, freeing);
    unlock_shard(shard);
    return size;
}

void allocations_revive(uintptr_t base)
{
    struct shard *shard = lock_shard_of(base);
    for (size_t age = 0; age < shard->retired && age < HISTORY_LENGTH; age++) {
        struct allocation *retired = &past_at(shard, age)->allocation;
        if (retired->base == base) {
            add_live(shard, retired);
            count(shard, COUNTER_FREES, -1);
            *retired = (struct allocation){0};
            break;
        }
    }
    unlock_shard(shard);
}

void allocations_retire_mappings(uintptr_t base, size_t size, const struct freeing *freeing)
{
    for (uintptr_t next = base; next - base < size;) {
        size_t mapped = allocations_retire(next, freeing);
        if (mapped == 0)
            return;
        next += mapped;
    }
}

void allocations_retire_context(CUcontext context, const struct freeing *freeing)
{
    for (int i = 0; i < SHARD_COUNT; i++) {
        struct shard *shard = lock_shard(&shards[i]);
        struct allocation *next;
        for (struct allocation *live = next_live(shard, NULL); live; live = next) {
            next = next_live(shard, live);
            if (live->context == context && live->kind != MEMORY_POOL && live->kind != MEMORY_VMM)
                retire_live(shard, live, freeing);
        }
        unlock_shard(shard);
    }
}

bool allocations_find(uintptr_t base, struct allocation *found)
{
    struct shard *shard = lock_shard_of(base);
    const struct allocation *live = find_live(shard, base);
    if (live)
        *found = *live;
    unlock_shard(shard);
    return live != NULL;
}

bool allocations_find_containing(uintptr_t address, struct allocation *found)
{
    bool seen = allocations_find(address, found);
    for (int i = 0; i < SHARD_COUNT && !seen; i++) {
        struct shard *shard = lock_shard(&shards[i]);
        const struct allocation *live = next_live(shard, NULL);
        while (live && !holds(live, address))
            live = next_live(shard, live);
        seen = live != NULL;
        if (seen)
            *found = *live;
        unlock_shard(shard);
    }
    return seen;
}

bool allocations_find_freed(uintptr_t address, struct allocation *found, struct freeing *freeing)
{
    if (!atomic_load(region_flag(address >> REGION_SHIFT)))
        return false;
    uint64_t latest = 0;
    for (int i = 0; i < SHARD_COUNT; i++) {
        struct shard *shard = lock_shard(&shards[i]);
        for (size_t j = 0; j < shard->retired && j < HISTORY_LENGTH; j++) {
            const struct past *past = &shard->history[j];
            if (!holds(&past->allocation, address) || past->ticks < latest)
                continue;
            latest = past->ticks;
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
    struct allocation *live = find_live(shard, base);
    if (live)
        live->visitors |= device_bit(device);
    unlock_shard(shard);
    return live != NULL;
}

/* Another thread may have been halfway through a change, so the records are abandoned. */
void allocations_after_fork(void)
{
    for (int i = 0; i < SHARD_COUNT; i++) {
        unlock_shard(&shards[i]);
        shards[i].older = NULL;
        shards[i].newest.base = 0;
        shards[i].retired = 0;
    }
}
