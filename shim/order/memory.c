#include "shim/order/memory.h"

#include "shim/base/settings.h"
#include "shim/order/grade.h"
#include "shim/order/pending.h"

#include <stdlib.h>

enum {
    MAX_STRAYS = 64,
    /* Two small numbers side by side in a structure make a word below this. */
    LOWEST_MEMBER_BITS = 44
};

/* Early frees whose writer may still land in the next owner of the bytes; oldest first. */
static struct {
    int count;
    struct order_hazard all[MAX_STRAYS];
} strays;

static void keep_stray(const struct order_hazard *hazard)
{
    if (strays.count == MAX_STRAYS)
        memmove(strays.all, strays.all + 1, (size_t)--strays.count * sizeof *hazard);
    strays.all[strays.count++] = *hazard;
}

static void inherit_stray(struct block *block, const struct lane *own)
{
    struct region range = region_of_range(block->info.base, block->info.size);
    int kept = 0;
    for (int i = 0; i < strays.count; i++) {
        const struct order_hazard *stray = &strays.all[i];
        const struct access *write = &stray->earlier.what.access;
        const struct lane *lane = lanes_at(stray->earlier.mark.lane);
        struct region old = region_of_range(stray->memory.base, stray->memory.size);
        if (lane->excused.tick >= stray->earlier.mark.tick)
            continue;
        if (lane != own &&
            lanes_covered(lane, own ? own->after : NULL).tick < stray->earlier.mark.tick &&
            regions_overlap(write->evidence == EVIDENCE_EXACT ? &write->region : &old, &range) &&
            (!block->stray || stray->certain)) {
            block->stray = block->stray ? block->stray : malloc(sizeof *stray);
            if (block->stray)
                *block->stray = *stray;
        }
        if (kept++ != i)
            strays.all[kept - 1] = *stray;
    }
    strays.count = kept;
}

void memory_allocate(struct lane *lane, const struct arrival *arrival)
{
    struct block *block = blocks_add(&arrival->info, arrival->context);
    if (!block)
        return;
    block->allocation = arrival->work;
    block->birth_tick = lane ? lane->end.tick : lanes_next_tick();
    block->birth_lane = lane ? (uint16_t)lane->end.lane : 0;
    block->stream_ordered = lane != NULL;
    block->can_linger = arrival->can_linger;
    block->readers = block->writers = arrival->users;
    inherit_stray(block, lane);
    if (!lane)
        return;
    struct region region = region_of_range(block->info.base, block->info.size);
    pending_add(lane->end.lane, lane->end.tick,
                &(struct access){region, USE_ALLOCATE, .parameter = -1}, &arrival->work);
    lane_set_add(&block->lanes, lane->end.lane);
    judge_note_allocation(lane);
}

static void note_early_free(const struct order_hazard *hazard, const struct work *free)
{
    struct order_hazard freed = *hazard;
    freed.memory.freed = free->site;
    if (hazard->earlier.what.work.kernel)
        suspects_blame(hazard->earlier.mark.tick, &freed);
    if (shim_settings.mode == MODE_CHECK && !shim_settings.scope_all &&
        hazard->earlier.what.access.use != USE_READ)
        keep_stray(&freed);
}

static struct block *block_to_free(const struct work_access *free)
{
    struct block *block = blocks_find(free->access.region.start);
    return block && block->info.base == free->access.region.start ? block : NULL;
}

bool memory_free(const struct position *at, const struct work_access *free, struct verdict *verdict)
{
    struct block *block = block_to_free(free);
    if (!block)
        return false;
    int first = verdict->count;
    judge_free(at, free, block, verdict);
    if (block_is_freed(block))
        return false;
    for (int i = first; i < verdict->count && !block->lingers; i++) {
        if (verdict->hazards[i].kind == ORDER_EARLY_FREE)
            note_early_free(&verdict->hazards[i], &free->work);
    }
    blocks_mark_freed(block, &free->work, at->lane ? at->lane->end : (struct mark){0});
    return true;
}

/* Goes through a step's accesses, each of which may depend on the one before. */
struct walk {
    const struct position *at;
    struct lane *lane; /* NULL in a preview */
    struct verdict *verdict;
    const struct access *previous;
    struct block *previous_block;
};

/* A block that may hold any address makes a kernel opaque, and passes that on to its copies. */
static void spread_unknown_addresses(const struct walk *walk, const struct access *access)
{
    if (access->evidence != EVIDENCE_EXACT)
        walk->lane->last_opaque = walk->lane->end.tick;
    else if (access->use == USE_READ && walk->previous_block && walk->previous->use == USE_WRITE)
        walk->previous_block->holds_unknown = true;
}

static void visit_block(const struct walk *walk, const struct work_access *what,
                        struct block *block)
{
    if (!what->access.own_memory)
        judge_access(walk->at, what, block, walk->verdict);
    if (!walk->lane)
        return;
    lane_set_add(&block->lanes, walk->lane->end.lane);
    if (block->holds_unknown)
        spread_unknown_addresses(walk, &what->access);
}

/* Only a check has a use for the place in a block that a kernel is given. Without that, the many
 * tensors of a framework's one allocation are one pending access, which stays in the CPU's cache.
 */
static bool is_coarse(enum evidence evidence)
{
    return evidence != EVIDENCE_EXACT && shim_settings.mode != MODE_CHECK;
}

static bool adds_nothing(const struct walk *walk, const struct access *access)
{
    const struct block *block = walk->previous_block;
    return is_coarse(access->evidence) && access->evidence == EVIDENCE_MEMBER && block &&
           walk->previous->evidence != EVIDENCE_EXACT &&
           access->region.start - block->info.base < block->info.size;
}

/* A word that points into no block may be a number, or a host operand's address. */
static bool is_noise(enum evidence evidence, uintptr_t word)
{
    return (is_coarse(evidence) && !shim_settings.sync_operands) ||
           (evidence == EVIDENCE_MEMBER && !(word >> LOWEST_MEMBER_BITS));
}

bool memory_passes_over_member(uintptr_t word)
{
    return !blocks_may_hold(word) && is_noise(EVIDENCE_MEMBER, word);
}

static void keep_access(const struct lane *lane, const struct work_access *what,
                        const struct block *first)
{
    const struct access *access = &what->access;
    struct access coarse;
    if (first && is_coarse(access->evidence)) {
        coarse = *access;
        coarse.region.start = first->info.base;
        access = &coarse;
    }
    pending_add(lane->end.lane, lane->end.tick, access, &what->work);
}

static void visit_access(struct walk *walk, const struct work_access *what)
{
    const struct access *access = &what->access;
    struct work_access doubted;
    uintptr_t start = access->region.start;
    uintptr_t end = access->evidence == EVIDENCE_EXACT ? region_end(&access->region) : start + 1;
    if (adds_nothing(walk, access))
        return;
    struct block *first = blocks_first_in(start, end);
    if (!first && is_noise(access->evidence, start))
        return;
    if (walk->previous_block &&
        grade_may_be_end(walk->previous, block_end(walk->previous_block), access)) {
        doubted = *what;
        doubted.access.evidence = EVIDENCE_MEMBER;
        doubted.access.only_output = false;
        what = &doubted;
    }
    if (!first)
        visit_block(walk, what, blocks_elsewhere());
    /* One access can run over several mappings. */
    for (struct block *block = first; block; block = blocks_first_in(block_end(block), end)) {
        struct region range = region_of_range(block->info.base, block->info.size);
        if (access->region.height == 1 || regions_overlap(&access->region, &range))
            visit_block(walk, what, block);
    }
    if (walk->lane)
        keep_access(walk->lane, what, first);
    walk->previous_block = first;
}

/* A graph's allocation has the rights that the graph gave it, which the driver does not tell. */
static void allocate_in_graph(const struct walk *walk, const struct work_access *what)
{
    const struct region *region = &what->access.region;
    const struct block *old = block_to_free(what);
    /* A launch that succeeds while the last one's allocation lives has freed that. */
    if (old && !block_is_freed(old) && old->allocation.graph == what->work.graph &&
        what->work.graph)
        memory_free(walk->at, what, walk->verdict);
    struct allocation_info info = {region->start, region->width, what->work.site,
                                   .kind = MEMORY_POOL};
    memory_allocate(walk->lane, &(struct arrival){info, what->work, .users = ALL_DEVICES});
}

void memory_apply(struct lane *lane, const struct work_access *accesses, size_t count,
                  const struct work *launch, struct verdict *verdict)
{
    const struct position at = {lane, lane->after, &lane->stream};
    struct walk walk = {&at, lane, .verdict = verdict};
    for (size_t i = 0; i < count; i++) {
        const struct work_access *what = &accesses[i];
        struct work_access replayed;
        if (launch) {
            replayed = *what;
            replayed.work.graph = launch->graph;
            replayed.work.launch = launch->site;
            what = &replayed;
        }
        if (what->access.use == USE_ALLOCATE)
            allocate_in_graph(&walk, what);
        else if (what->access.use == USE_FREE)
            memory_free(&at, what, verdict);
        else
            visit_access(&walk, what);
        walk.previous = &accesses[i].access;
    }
}

void memory_preview(const struct position *at, const struct work_access *accesses, size_t count,
                    struct verdict *verdict)
{
    struct walk walk = {at, .verdict = verdict};
    for (size_t i = 0; i < count; i++) {
        const struct work_access *what = &accesses[i];
        bool frees = what->access.use == USE_FREE && !what->access.own_memory;
        struct block *freed = frees ? block_to_free(what) : NULL;
        if (freed)
            judge_free(at, what, freed, verdict);
        else if (what->access.use != USE_ALLOCATE && what->access.use != USE_FREE)
            visit_access(&walk, what);
        walk.previous = &accesses[i].access;
    }
}

void memory_note_unknown_addresses(uintptr_t destination)
{
    struct block *block = blocks_find(destination);
    (block ? block : blocks_elsewhere())->holds_unknown = true;
}

void memory_reset(void)
{
    strays.count = 0;
    blocks_reset();
    pending_reset();
    judge_reset();
}
