#include "shim/registry/allocations.h"

#include "shim/base/address_filter.h"
#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/base/tables.h"
#include "shim/base/tree.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    SHARD_BITS = 7,
    SHARD_COUNT = 1 << SHARD_BITS,
    HISTORY_LENGTH = 32
};

struct entry {
    struct allocation allocation; /* first, so that an entry can be held by it */
    struct tree_node by_address;
    struct tree_node by_context; /* only if it dies with its context */
    struct tree_node by_range;
    struct entry *next_unindexed, **unindexed_link; /* the link is NULL once it is in the index */
    bool nested; /* it starts inside another record, so the free of one of them went unseen */
};

struct past {
    struct allocation allocation;
    struct freeing freeing;
    uint64_t ticks;
};

enum newest_state {
    NEWEST_NONE,
    NEWEST_LIVE,
    NEWEST_FREED,
};

/* Most allocations are freed before the shard's next one comes, so the newest stays in place, live
 * or freed. That touches two cache lines, which matters when threads pass an address around. */
static struct shard {
    _Alignas(128) struct spin_lock lock; /* rank 4: the shard and its history */
    uint8_t newest_state;
    bool behind; /* its bit in `shards_behind` is set */
    uint32_t history_count;
    struct tree older; /* group 0 by address, and a group for each context */
    atomic_llong added;
    atomic_llong retired;
    struct past newest;
    struct entry *unindexed;
} shards[SHARD_COUNT];

_Static_assert(sizeof(struct shard) == 128, "a shard is two cache lines");

/* Each shard's ring of earlier frees, under its lock. */
static struct past histories[SHARD_COUNT][HISTORY_LENGTH];

/* All live allocations in order of address. So that allocating costs nothing more, a search by
 * range first enters what the shards have gained since the last one. */
static struct lock index_lock; /* rank 5: the index and `nested` */
static struct tree range_index;
static _Atomic uint64_t shards_behind[SHARD_COUNT / 64];

static struct address_filter ever_freed, ever_indexed;

static struct shard *lock_shard(struct shard *shard)
{
    spin_lock_take(&shard->lock);
    return shard;
}

static struct shard *lock_shard_of(uintptr_t base)
{
    return lock_shard(&shards[table_hash_word(&base) >> (32 - SHARD_BITS)]);
}

static void unlock_shard(struct shard *shard)
{
    spin_lock_release(&shard->lock);
}

/* The shard's lock spares it an atomic addition. */
static void count(atomic_llong *counter, int change)
{
    long long before = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, before + change, memory_order_relaxed);
}

static struct allocation *allocation_at(struct tree_node *by_address)
{
    return (struct allocation *)TREE_MEMBER(by_address, struct entry, by_address);
}

static inline struct allocation *find_live(struct shard *shard, uintptr_t base)
{
    if (shard->newest_state == NEWEST_LIVE && shard->newest.allocation.base == base)
        return &shard->newest.allocation;
    return shard->older.root ? allocation_at(tree_find(&shard->older, 0, base)) : NULL;
}

/* NULL for memory that outlives its context. */
static CUcontext owner_of(const struct allocation *allocation)
{
    bool outlives = allocation->kind == MEMORY_POOL || allocation->kind == MEMORY_VMM;
    return outlives ? NULL : allocation->context;
}

static void delete_entry(struct shard *shard, struct entry *entry)
{
    tree_remove(&shard->older, &entry->by_address);
    if (owner_of(&entry->allocation))
        tree_remove(&shard->older, &entry->by_context);
    if (!entry->unindexed_link) {
        lock_take(&index_lock);
        tree_remove(&range_index, &entry->by_range);
        lock_release(&index_lock);
    } else if ((*entry->unindexed_link = entry->next_unindexed)) {
        entry->next_unindexed->unindexed_link = entry->unindexed_link;
    }
    free(entry);
}

static struct past *history_at(const struct shard *shard, uint32_t age)
{
    return &histories[shard - shards][(shard->history_count - 1 - age) % HISTORY_LENGTH];
}

/* Steps through a shard's freed records, with `age` from 0; NULL after the last. */
static struct past *past_at(struct shard *shard, uint32_t age)
{
    if (shard->newest_state == NEWEST_FREED && age-- == 0)
        return &shard->newest;
    return age < shard->history_count && age < HISTORY_LENGTH ? history_at(shard, age) : NULL;
}

static bool is_same_block(const struct allocation *left, const struct allocation *right)
{
    return left->base == right->base && left->size == right->size;
}

/* A loop that reuses one block must not flush the history. */
static struct past *place_in_history(struct shard *shard, const struct allocation *allocation)
{
    struct past *last = history_at(shard, 0);
    if (shard->history_count > 0 && is_same_block(&last->allocation, allocation))
        return last;
    /* Once full, the count only goes round. */
    if (++shard->history_count == 2 * HISTORY_LENGTH)
        shard->history_count = HISTORY_LENGTH;
    return history_at(shard, 0);
}

/* Without memory the record is lost, and the driver is asked about its pointer. */
__attribute__((noinline)) static bool move_newest_to_table(struct shard *shard)
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return false;
    entry->allocation = shard->newest.allocation;
    entry->unindexed_link = &shard->unindexed;
    if ((entry->next_unindexed = shard->unindexed))
        shard->unindexed->unindexed_link = &entry->next_unindexed;
    shard->unindexed = entry;
    uintptr_t base = entry->allocation.base;
    tree_insert(&shard->older, &entry->by_address, 0, base);
    if (owner_of(&entry->allocation))
        tree_insert(&shard->older, &entry->by_context, (uintptr_t)entry->allocation.context, base);
    return true;
}

__attribute__((cold)) static void set_behind(struct shard *shard, bool behind)
{
    size_t number = (size_t)(shard - shards);
    if (shard->behind != behind)
        shards_behind[number / 64] ^= UINT64_C(1) << number % 64;
    shard->behind = behind;
}

static allocation_listener listeners[LEDGER_COUNT];

void allocations_listen(enum ledger ledger, allocation_listener listener)
{
    listeners[ledger] = listener;
}

static inline void tell_ledger(const struct allocation *allocation, enum ledger ledger,
                               enum allocation_change change)
{
    if (allocation->accounts[ledger] != 0)
        listeners[ledger](allocation->accounts[ledger], allocation->size, change);
}

static inline void tell(const struct allocation *allocation, enum allocation_change change)
{
    for (int ledger = 0; ledger < LEDGER_COUNT; ledger++)
        tell_ledger(allocation, ledger, change);
}

void allocations_set_account(uintptr_t base, enum ledger ledger, unsigned account)
{
    struct shard *shard = lock_shard_of(base);
    struct allocation *live = find_live(shard, base);
    if (live && live->accounts[ledger] != account) {
        tell_ledger(live, ledger, ALLOCATION_GONE);
        live->accounts[ledger] = (uint16_t)account;
        tell_ledger(live, ledger, ALLOCATION_BOOKED);
    }
    unlock_shard(shard);
}

static inline void add_live(struct shard *shard, const struct allocation *allocation)
{
    struct past *newest = &shard->newest;
    struct allocation *stale = find_live(shard, allocation->base); /* its free went unseen */
    if (stale)
        tell(stale, ALLOCATION_GONE);
    if (stale == &newest->allocation)
        shard->newest_state = NEWEST_NONE;
    else if (stale)
        delete_entry(shard, (struct entry *)stale);
    if (shard->newest_state == NEWEST_LIVE && !move_newest_to_table(shard))
        tell(&newest->allocation, ALLOCATION_GONE); /* or it would count as a leak */
    else if (shard->newest_state == NEWEST_FREED && !is_same_block(&newest->allocation, allocation))
        *place_in_history(shard, &newest->allocation) = *newest;
    newest->allocation = *allocation;
    shard->newest_state = NEWEST_LIVE;
    if (!shard->behind)
        set_behind(shard, true);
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
    count(&shard->added, 1);
    unlock_shard(shard);
}

__attribute__((noinline)) static struct past *move_to_history(struct shard *shard,
                                                              struct entry *entry)
{
    struct past *past = place_in_history(shard, &entry->allocation);
    past->allocation = entry->allocation;
    delete_entry(shard, entry);
    return past;
}

static inline void retire_live(struct shard *shard, struct allocation *live,
                               const struct freeing *freeing)
{
    struct past *past = &shard->newest;
    address_filter_add(&ever_freed, live->base, live->size);
    tell(live, freeing->with_context ? ALLOCATION_GONE_WITH_CONTEXT : ALLOCATION_GONE);
    if (live == &past->allocation)
        shard->newest_state = NEWEST_FREED;
    else
        past = move_to_history(shard, (struct entry *)live);
    past->freeing = *freeing;
    past->ticks = thread_ticks();
    count(&shard->retired, 1);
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
    struct past *past;
    for (uint32_t age = 0; (past = past_at(shard, age)); age++) {
        struct allocation retired = past->allocation;
        if (retired.base == base) {
            if (past == &shard->newest)
                shard->newest_state = NEWEST_NONE;
            past->allocation = (struct allocation){0};
            add_live(shard, &retired);
            tell(&retired, ALLOCATION_REVIVED);
            count(&shard->retired, -1);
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
        if (shard->newest_state == NEWEST_LIVE && owner_of(&shard->newest.allocation) == context)
            retire_live(shard, &shard->newest.allocation, freeing);
        for (struct tree_node *node; (node = tree_at_least(&shard->older, (uintptr_t)context, 0));)
            retire_live(shard, &TREE_MEMBER(node, struct entry, by_context)->allocation, freeing);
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

static struct entry *indexed(struct tree_node *by_range)
{
    return TREE_MEMBER(by_range, struct entry, by_range);
}

static const struct entry *search_index(uintptr_t address)
{
    const struct entry *entry = indexed(tree_at_most(&range_index, 0, address));
    while (entry && !holds(&entry->allocation, address))
        entry = entry->nested ? indexed(tree_at_most(&range_index, 0, entry->allocation.base - 1))
                              : NULL;
    return entry;
}

static void add_to_index(struct entry *entry)
{
    uintptr_t base = entry->allocation.base;
    lock_take(&index_lock);
    entry->nested = search_index(base) != NULL;
    for (struct entry *inner = indexed(tree_at_least(&range_index, 0, base));
         inner && holds(&entry->allocation, inner->allocation.base);
         inner = indexed(tree_at_least(&range_index, 0, inner->allocation.base + 1)))
        inner->nested = true;
    tree_insert(&range_index, &entry->by_range, 0, base);
    lock_release(&index_lock);
    entry->unindexed_link = NULL;
    address_filter_add(&ever_indexed, base, entry->allocation.size);
}

static void index_shard(struct shard *shard)
{
    lock_shard(shard);
    if (shard->newest_state == NEWEST_LIVE && move_newest_to_table(shard))
        shard->newest_state = NEWEST_NONE;
    for (; shard->unindexed; shard->unindexed = shard->unindexed->next_unindexed)
        add_to_index(shard->unindexed);
    set_behind(shard, shard->newest_state == NEWEST_LIVE);
    unlock_shard(shard);
}

bool allocations_find_containing(uintptr_t address, struct allocation *found)
{
    for (int word = 0; word < SHARD_COUNT / 64; word++) {
        for (uint64_t behind = shards_behind[word]; behind; behind &= behind - 1)
            index_shard(&shards[word * 64 + __builtin_ctzll(behind)]);
    }
    if (!address_filter_may_hold(&ever_indexed, address))
        return false;
    lock_take(&index_lock);
    const struct entry *entry = search_index(address);
    if (entry)
        *found = entry->allocation;
    lock_release(&index_lock);
    return entry != NULL;
}

bool allocations_find_freed(uintptr_t address, struct allocation *found, struct freeing *freeing)
{
    if (!address_filter_may_hold(&ever_freed, address))
        return false;
    uint64_t latest = 0;
    for (int i = 0; i < SHARD_COUNT; i++) {
        struct shard *shard = lock_shard(&shards[i]);
        const struct past *past;
        for (uint32_t age = 0; (past = past_at(shard, age)); age++) {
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

struct allocation_counts allocations_count(void)
{
    struct allocation_counts counts = {0};
    for (int i = 0; i < SHARD_COUNT; i++) {
        counts.added += atomic_load_explicit(&shards[i].added, memory_order_relaxed);
        counts.retired += atomic_load_explicit(&shards[i].retired, memory_order_relaxed);
    }
    return counts;
}

AFTER_FORK(reset_allocations)
{
    memset(shards, 0, sizeof shards);
    memset(shards_behind, 0, sizeof shards_behind);
    lock_reset(&index_lock);
    range_index.root = NULL;
}
