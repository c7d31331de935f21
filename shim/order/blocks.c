#include "shim/order/blocks.h"

#include "shim/base/address_filter.h"
#include "shim/base/index.h"
#include "shim/base/tables.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    MAX_FREED = 4096,
    RECENT_BITS = 11,
    BLOCKS_AT_ONCE = 128, /* so that they share pages */
};

static struct {
    _Atomic uintptr_t lowest, end;
    atomic_bool any_pinned;
    struct index by_address;
    struct tree by_context; /* a group for each context's live blocks */
    struct block *freed;
    int freed_count;
    /* Records are reused and never freed, so a stale entry of `recent` is safe to read. */
    struct block *unused;
    _Atomic(struct block *) recent[1 << RECENT_BITS];
    struct address_filter ever_held;
    struct block elsewhere;
} blocks;

static bool holds(const struct block *block, uintptr_t address)
{
    return block && address - block->info.base < block->info.size;
}

void blocks_bounds(uintptr_t *lowest, uintptr_t *end)
{
    *lowest = atomic_load_explicit(&blocks.lowest, memory_order_relaxed);
    *end = atomic_load_explicit(&blocks.end, memory_order_relaxed);
}

bool blocks_any_pinned(void)
{
    return blocks.any_pinned;
}

static _Atomic(struct block *) *recent_place(uintptr_t address)
{
    return &blocks.recent[table_place(address, RECENT_BITS)];
}

static struct block *recent_at(uintptr_t address)
{
    return atomic_load_explicit(recent_place(address), memory_order_relaxed);
}

static void note_recent(uintptr_t address, struct block *block)
{
    atomic_store_explicit(recent_place(address), block, memory_order_relaxed);
}

bool blocks_may_hold(uintptr_t address)
{
    return address_filter_may_hold(&blocks.ever_held, address);
}

void blocks_expect(uintptr_t address, enum block_part part)
{
    const char *block = (const char *)recent_at(address);
    for (size_t at = 0; block && at < part; at += _Alignof(struct block))
        __builtin_prefetch(block + at, 1);
}

struct block *blocks_find(uintptr_t address)
{
    if (!blocks_may_hold(address))
        return NULL;
    struct block *block = recent_at(address);
    if (holds(block, address))
        return block;
    block = index_at_most(&blocks.by_address, address);
    if (!holds(block, address))
        return NULL;
    note_recent(address, block);
    return block;
}

struct block *blocks_first_in(uintptr_t start, uintptr_t end)
{
    struct block *block = start < end ? blocks_find(start) : NULL;
    if (!block && start < end && end - start > 1)
        block = index_at_least(&blocks.by_address, &start);
    return block && block->info.base < end ? block : NULL;
}

struct block *blocks_elsewhere(void)
{
    return &blocks.elsewhere;
}

static void unlist(struct block *block)
{
    if (block_is_freed(block)) {
        DL_DELETE(blocks.freed, block);
        blocks.freed_count--;
    } else if (block->context) {
        tree_remove(&blocks.by_context, &block->by_context);
    }
}

static void list_as_live(struct block *block)
{
    if (block->context)
        tree_insert(&blocks.by_context, &block->by_context, (uintptr_t)block->context,
                    block->info.base);
}

static void forget(struct block *block)
{
    unlist(block);
    index_remove(&blocks.by_address, block->info.base);
    free(block->stray);
    block->info.size = 0;
    LL_PREPEND(blocks.unused, block);
}

/* Forgets the blocks that overlap a range, but for one that starts with it, which it returns. */
static struct block *clear_range(uintptr_t start, size_t size)
{
    struct block *block = recent_at(start);
    if (block && block->info.base == start && block->info.size >= size)
        return block;
    while ((block = index_at_most(&blocks.by_address, start + size - 1)) &&
           block_end(block) > start) {
        if (block->info.base == start)
            return block;
        forget(block);
    }
    return NULL;
}

void blocks_forget_range(uintptr_t start, size_t size)
{
    struct block *first = size > 0 ? clear_range(start, size) : NULL;
    if (first)
        forget(first);
}

static struct block *first_unused(void)
{
    struct block *fresh =
        blocks.unused ? NULL
                      : aligned_alloc(_Alignof(struct block), BLOCKS_AT_ONCE * sizeof *fresh);
    for (int i = BLOCKS_AT_ONCE; fresh && i-- > 0;)
        LL_PREPEND(blocks.unused, &fresh[i]);
    return blocks.unused;
}

struct block *blocks_add(const struct allocation_info *info, CUcontext context)
{
    if (info->size == 0)
        return NULL;
    /* A pool hands out the same address again and again, and then the index need not change. */
    struct block *block = clear_range(info->base, info->size);
    if (block) {
        unlist(block);
        free(block->stray);
    } else {
        block = first_unused();
        if (!block || !index_insert(&blocks.by_address, info->base, block))
            return NULL;
        blocks.unused = block->next;
    }
    *block = (struct block){*info, .context = context};
    note_recent(info->base, block);
    address_filter_add(&blocks.ever_held, info->base, info->size);
    list_as_live(block);
    if (info->kind == MEMORY_PINNED)
        blocks.any_pinned = true;
    if (blocks.end == 0 || info->base < blocks.lowest)
        blocks.lowest = info->base;
    if (block_end(block) > blocks.end)
        blocks.end = block_end(block);
    return block;
}

void blocks_mark_freed(struct block *block, const struct work *free, struct mark death)
{
    unlist(block);
    block->free = *free;
    block->info.freed = free->site;
    block->is_freed = true;
    block->death = death;
    DL_APPEND(blocks.freed, block);
    if (++blocks.freed_count > MAX_FREED)
        forget(blocks.freed);
}

void blocks_revive(struct block *block)
{
    unlist(block);
    block->is_freed = false;
    block->death = (struct mark){0};
    block->info.freed = NULL;
    list_as_live(block);
}

void blocks_free_context(CUcontext context, const struct work *free)
{
    for (struct tree_node *node;
         context && (node = tree_at_least(&blocks.by_context, (uintptr_t)context, 0));)
        blocks_mark_freed(TREE_MEMBER(node, struct block, by_context), free, (struct mark){0});
}

void blocks_reset(void)
{
    memset(&blocks, 0, sizeof blocks);
}
