/* Each allocation's place in the order of work, and for a while after its free. The caller holds
 * the lock of order.c. */
#ifndef XTFIX_ORDER_BLOCKS_H
#define XTFIX_ORDER_BLOCKS_H

#include "shim/base/tree.h"
#include "shim/order/clock.h"
#include "shim/order/hazard.h"

/* A use reads only the first two cache lines. */
struct block {
    _Alignas(64) struct allocation_info info;
    uint64_t birth_tick;
    uint16_t birth_lane; /* counts only if it is `stream_ordered` */
    bool stream_ordered;
    bool is_freed;
    bool can_linger;       /* its free may be put off: no graph or other process counts on it */
    bool lingers;          /* its free was put off */
    bool escaped;          /* its address was copied to where any kernel can find it */
    bool holds_unknown;    /* it was given more bytes than are searched for addresses */
    struct lane_set lanes; /* those that may have pending accesses to it */
    uint64_t rights_epoch; /* the two sets hold until access is changed */
    device_set readers, writers;
    CUcontext context;          /* the one that it ends with, or NULL */
    struct order_hazard *stray; /* work on an earlier owner of its bytes may land in it */
    struct work allocation, free;
    struct mark death;           /* zeros unless it was freed on a stream */
    struct tree_node by_context; /* while it lives */
    struct block *prev, *next;   /* among the freed, oldest first */
};

/* Replaces whatever it overlaps. NULL when out of memory. */
struct block *blocks_add(const struct allocation_info *info, CUcontext context);
void blocks_forget_range(uintptr_t start, size_t size);

/* The block, live or freed, that holds the address; or NULL. */
struct block *blocks_find(uintptr_t address);

/* The first that ends after `start` and begins before `end`; or NULL. */
struct block *blocks_first_in(uintptr_t start, uintptr_t end);

/* Stands for all the memory that is in no block. */
struct block *blocks_elsewhere(void);

void blocks_mark_freed(struct block *block, const struct work *free, struct mark death);
void blocks_revive(struct block *block);
void blocks_free_context(CUcontext context, const struct work *free);

/* A word outside these bounds points into no block. They can be read without the lock. */
void blocks_bounds(uintptr_t *lowest, uintptr_t *end);

/* Slower, and false for far more words. It needs no lock. */
bool blocks_may_hold(uintptr_t address);

enum block_part {
    BLOCK_TO_USE = offsetof(struct block, context),
    BLOCK_WHOLE = sizeof(struct block),
};

/* Starts to load a block into the CPU's cache, so that several can come at once. With no lock. */
void blocks_expect(uintptr_t address, enum block_part part);

/* Whether any block has been pinned memory. This too needs no lock. */
bool blocks_any_pinned(void);

static inline uintptr_t block_end(const struct block *block)
{
    return block->info.base + block->info.size;
}

static inline bool block_is_freed(const struct block *block)
{
    return block->is_freed;
}

void blocks_reset(void);

#endif
