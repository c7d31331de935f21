#include "shim/order/blocks.h"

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
    struct block *recent[1 << RECENT_BITS];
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

static struct block **recent_at(uintptr_t address)
{
    return &blocks.recent[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECENT_BITS)];
}

struct block *blocks_find(uintptr_t address)
{
    uintptr_t lowest, end;
    blocks_bounds(&lowest, &end);
    if (address < lowest || address >= end)
        return NULL;
    struct block **recent = recent_at(address);
    if (holds(*recent, address))
        return *recent;
    struct block *block = index_at_most(&blocks.by_address, address);
    return holds(block, address) ? *recent = block : NULL;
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

void blocks_forget_range(uintptr_t start, size_t size)
{
    for (struct block *block; (block = blocks_first_in(start, start + size));)
        forget(block);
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
    /* A pool hands out the same address again and again, and then the index need not change. */
    struct block *block = info->size > 0 ? blocks_find(info->base) : NULL;
    if (block && block->info.base == info->base) {
        if (info->size > block->info.size)
            blocks_forget_range(block_end(block), info->size - block->info.size);
        unlist(block);
        free(block->stray);
    } else {
        blocks_forget_range(info->base, info->size);
        block = info->size > 0 ? first_unused() : NULL;
        if (!block || !index_insert(&blocks.by_address, info->base, block))
            return NULL;
        blocks.unused = block->next;
    }
    *block = (struct block){*info, .context = context};
    *recent_at(info->base) = block;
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
