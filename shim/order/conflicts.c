#include "shim/order/conflicts.h"

#include "shim/order/blocks.h"
#include "tracer/stack/stack.h"

#include <string.h>

static uint64_t later(uint64_t one, uint64_t other)
{
    return one > other ? one : other;
}

static bool explains_better(const struct party *one, const struct party *other)
{
    if (one->what.access.use != other->what.access.use)
        return one->what.access.use > other->what.access.use;
    return one->mark.tick > other->mark.tick;
}

struct search {
    const struct target *target;
    struct party best; /* its tick is 0 until something is found */
};

static void consider(void *user, const struct work_access *what, uint64_t tick)
{
    struct search *search = user;
    const struct target *target = search->target;
    enum use use = what->access.use;
    struct party found = {*what, .mark.tick = tick};
    bool conflicts = use == USE_ALLOCATE || target->written || (target->read && use != USE_READ);
    if (conflicts && (search->best.mark.tick == 0 || explains_better(&found, &search->best)))
        search->best = found;
}

static void add_work(struct conflict *conflict, const struct party *found)
{
    int place = 0;
    const void *own = stack_place_of_site(found->what.work.site);
    while (place < conflict->count &&
           stack_place_of_site(conflict->work[place].what.work.site) != own)
        place++;
    if (place == conflict->count && place <= MAX_FURTHER_CONFLICTS) {
        conflict->count++;
    } else {
        place -= place == conflict->count;
        if (!explains_better(found, &conflict->work[place]))
            return;
    }
    for (; place > 0 && explains_better(found, &conflict->work[place - 1]); place--)
        conflict->work[place] = conflict->work[place - 1];
    conflict->work[place] = *found;
}

/* Returns the tick of the kernel to blame, if it is a kernel. */
static uint64_t search_lane(const struct lane *lane, uint64_t since, const struct target *target,
                            struct conflict *conflict)
{
    struct search search = {.target = target};
    conflict->uncertain |= pending_may_miss(lane->end.lane, since, &target->region);
    pending_visit(lane->end.lane, since, &target->region, consider, &search);
    if (search.best.mark.tick == 0)
        return 0;
    search.best.stream = lane->stream;
    search.best.stream_destroyed = lane->closed;
    search.best.mark.lane = lane->end.lane;
    conflict->streams++;
    add_work(conflict, &search.best);
    return search.best.what.work.kernel ? search.best.mark.tick : 0;
}

static uint64_t count_distinct_after(const uint64_t *ticks, int count, uint64_t since)
{
    uint64_t distinct = 0;
    for (int i = 0; i < count; i++) {
        bool first = ticks[i] > since;
        for (int j = 0; j < i; j++)
            first = first && ticks[j] != ticks[i];
        distinct += first;
    }
    return distinct;
}

static uint64_t count_other_kernels(struct lane *lane, struct mark covered, const uint64_t *blamed,
                                    int count)
{
    uint64_t unawaited = lane->end.kernels - later(covered.kernels, lane->counted.kernels);
    uint64_t reported = count_distinct_after(blamed, count, lane->counted.tick);
    lane->counted = lane->end;
    return unawaited > reported ? unawaited - reported : 0;
}

/* Returns the last tick before the target's allocation. A pool hands an address out again while
 * work on its last owner is still unawaited, and orders that itself. */
static uint64_t look_at_allocation(const struct target *target, struct conflict *conflict)
{
    const struct block *block = blocks_find(target->base);
    if (!block || block_is_freed(block))
        return 0;
    conflict->has_stray = block->stray && (target->read || target->written);
    if (conflict->has_stray)
        conflict->stray = *block->stray;
    return block->info.kind == MEMORY_POOL || block->stream_ordered ? block->birth_tick - 1 : 0;
}

uint64_t conflicts_find(const struct clock *before_xt, const struct target *targets, int count,
                        struct conflict *conflicts)
{
    uint64_t kernels = 0, born[MAX_TARGETS];
    memset(conflicts, 0, (size_t)count * sizeof *conflicts);
    for (int i = 0; i < count; i++)
        born[i] = look_at_allocation(&targets[i], &conflicts[i]);
    for (struct lane *lane = lanes_first_busy(); lane; lane = lane->next) {
        struct mark covered = lanes_covered(lane, before_xt);
        uint64_t blamed[MAX_TARGETS];
        for (int i = 0; i < count; i++)
            blamed[i] = search_lane(lane, later(covered.tick, born[i]), &targets[i], &conflicts[i]);
        kernels += count_other_kernels(lane, covered, blamed, count);
    }
    return kernels;
}

static bool is_mapping(const struct block *block)
{
    return block && block->info.kind == MEMORY_VMM && !block_is_freed(block);
}

/* Mappings that adjoin are one array to the program. Returns whether the range has escaped. */
static bool widen(struct region *range)
{
    uintptr_t start = range->start, end = region_end(range);
    const struct block *first = blocks_find(start);
    for (const struct block *block = first; is_mapping(block); block = blocks_find(start - 1))
        start = block->info.base;
    for (const struct block *block = first; is_mapping(block);
         block = blocks_find(block_end(block)))
        end = later(end, block_end(block));
    bool escaped = false;
    for (const struct block *block = blocks_first_in(start, end); block;
         block = blocks_first_in(block_end(block), end))
        escaped |= block->escaped;
    *range = region_of_range(start, end - start);
    return escaped;
}

struct naming {
    device_set devices;
    struct region ranges[MAX_NAMED_ALLOCATIONS];
    int count;
    bool escaped;
    struct namers *namers;
};

static void note_name(void *named, const struct work_access *what, uint64_t tick)
{
    (void)what;
    (void)tick;
    *(bool *)named = true;
}

static bool choose_namer(const struct lane *lane, const void *user)
{
    const struct naming *naming = user;
    int device = lane->stream.context.device;
    uint64_t since = lane->awaited.tick;
    bool named = (device == NO_DEVICE || naming->devices & device_bit(device)) &&
                 (lane->last_opaque > since ||
                  (naming->escaped && lane->end.kernels > lane->awaited.kernels));
    for (int i = 0; i < naming->count && !named; i++) {
        named = pending_may_miss(lane->end.lane, since, &naming->ranges[i]);
        pending_visit(lane->end.lane, since, &naming->ranges[i], note_name, &named);
    }
    if (named)
        lanes_add_to_set(lane, &naming->namers->streams);
    naming->namers->named |= named;
    naming->namers->any_other |= !named;
    return named;
}

struct clock *conflicts_find_namers(device_set devices, const struct region *allocations, int count,
                                    struct namers *namers)
{
    struct naming naming = {devices, .count = count, .namers = namers};
    *namers = (struct namers){0};
    for (int i = 0; i < count; i++) {
        naming.ranges[i] = allocations[i];
        naming.escaped |= widen(&naming.ranges[i]);
    }
    return lanes_snapshot(choose_namer, &naming);
}
