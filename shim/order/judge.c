#include "shim/order/judge.h"

#include "shim/base/settings.h"
#include "shim/order/grade.h"
#include "shim/order/pending.h"
#include "shim/registry/peers.h"

/* The lanes that may have an allocation which nobody has waited for. */
static struct lane_set allocating;

static struct party party_on(const struct lane *lane, const struct work_access *what, uint64_t tick)
{
    return (struct party){
        *what, lane->stream, {.tick = tick, .lane = lane->end.lane}, lane->closed};
}

/* Keeps one hazard for each kind and earlier lane or allocation, and the certain ones first. */
static struct order_hazard *place_for(struct verdict *verdict, enum order_hazard_kind kind,
                                      bool certain, const struct block *block, int lane)
{
    for (int i = 0; i < verdict->count; i++) {
        struct order_hazard *known = &verdict->hazards[i];
        if (known->kind == kind && known->memory.base == block->info.base &&
            known->earlier.mark.lane == lane)
            return certain && !known->certain ? known : NULL;
    }
    if (verdict->count < VERDICT_CAPACITY)
        return &verdict->hazards[verdict->count++];
    /* ORDER_INACCESSIBLE is as yet a question, which can be put again. */
    for (int i = 0; i < VERDICT_CAPACITY; i++) {
        if (kind == ORDER_INACCESSIBLE || verdict->hazards[i].kind == ORDER_INACCESSIBLE) {
            verdict->needs_more_reach = true;
            return kind == ORDER_INACCESSIBLE ? NULL : &verdict->hazards[i];
        }
    }
    for (int i = 0; certain && i < VERDICT_CAPACITY; i++) {
        if (!verdict->hazards[i].certain)
            return &verdict->hazards[i];
    }
    return NULL;
}

/* One access against one block. */
struct judging {
    const struct position *at;
    const struct work_access *what;
    struct block *block;
    struct verdict *verdict;
};

static void add_hazard(const struct judging *judging, enum order_hazard_kind kind, enum grade grade,
                       const struct party *earlier)
{
    const struct block *block = judging->block;
    bool certain = grade == GRADE_CERTAIN;
    struct order_hazard *hazard =
        place_for(judging->verdict, kind, certain, block, earlier->mark.lane);
    if (!hazard)
        return;
    *hazard = (struct order_hazard){
        .kind = kind,
        .certain = certain,
        /* Legacy memory that is freed on a stream stays until a later wait. */
        .lingers =
            block->lingers || (block->info.kind != MEMORY_POOL && !lanes_is_awaited(block->death)),
        .later = {*judging->what, *judging->at->stream},
        .earlier = *earlier,
        .memory = block->info,
    };
}

static enum grade with_doubt(enum grade grade, uint64_t tick)
{
    return grade == GRADE_CERTAIN && lanes_is_in_doubt(tick) ? GRADE_POSSIBLE : grade;
}

static struct work_access whole_block(const struct block *block, enum use use,
                                      const struct work *work)
{
    struct region region = region_of_range(block->info.base, block->info.size);
    return (struct work_access){{region, use, .parameter = -1}, *work};
}

static void judge_freed(const struct judging *judging, enum order_hazard_kind kind)
{
    const struct block *block = judging->block;
    struct party free = {.what = whole_block(block, USE_FREE, &block->free)};
    enum grade grade = grade_use(&judging->what->access);
    add_hazard(judging, kind, block->death.tick ? with_doubt(grade, block->death.tick) : grade,
               &free);
}

/* An allocation that is only excused is a possible hazard: a cure may still need to act. */
static void judge_birth(const struct judging *judging)
{
    const struct block *block = judging->block;
    const struct lane *lane = lanes_at(block->birth_lane);
    uint64_t tick = block->birth_tick;
    if (!block->stream_ordered || lane == judging->at->lane ||
        lanes_surely_covered(lane, judging->at->after) >= tick)
        return;
    bool excused = lane->excused.tick >= tick;
    if (excused && !(judging->verdict->checks & CHECK_EXCUSED))
        return;
    struct work_access allocation = whole_block(block, USE_ALLOCATE, &block->allocation);
    struct party earlier = party_on(lane, &allocation, tick);
    add_hazard(judging, ORDER_EARLY_USE,
               excused ? GRADE_POSSIBLE : with_doubt(grade_use(&judging->what->access), tick),
               &earlier);
}

/* The hazard is only a question here; confirm.c asks the driver. */
static void judge_reach(const struct judging *judging)
{
    const struct access *access = &judging->what->access;
    const struct work *work = &judging->what->work;
    const struct block *block = judging->block;
    if (!work->needs_access || access->evidence == EVIDENCE_MEMBER)
        return;
    device_set allowed = grade_surely_writes(access) ? block->writers : block->readers;
    bool is_known = allowed == ALL_DEVICES ||
                    (allowed & device_bit(work->device) &&
                     (block->rights_epoch == 0 || block->rights_epoch == peers_rights_epoch()));
    if (!is_known)
        add_hazard(judging, ORDER_INACCESSIBLE, GRADE_CERTAIN, &(struct party){0});
}

/* Finds the most telling of one lane's accesses. */
struct search {
    const struct judging *judging;
    const struct work_access *best;
    uint64_t tick;
    enum grade grade;
};

static void consider(struct search *search, const struct work_access *other, uint64_t tick,
                     enum grade grade)
{
    /* NVIDIA's own samples take a synchronous upload for finished. */
    grade = other->work.is_tail && grade ? GRADE_POSSIBLE : with_doubt(grade, tick);
    if (grade > search->grade || (grade && grade == search->grade && tick > search->tick))
        *search = (struct search){search->judging, other, tick, grade};
}

static void consider_race(void *user, const struct work_access *other, uint64_t tick)
{
    struct search *search = user;
    const struct access *own = &search->judging->what->access;
    const struct allocation_info *info = &search->judging->block->info;
    /* Outside a known allocation, a kernel's word may be any number. */
    if (info->size == 0 && other->access.evidence != EVIDENCE_EXACT)
        return;
    enum grade grade = grade_race(own, &other->access, info->base, info->size);
    /* Only a check keeps the exact addresses that a possible race is guessed from. */
    if (grade == GRADE_CERTAIN || shim_settings.mode == MODE_CHECK)
        consider(search, other, tick, grade);
}

static void consider_use(void *user, const struct work_access *other, uint64_t tick)
{
    if (other->access.use != USE_ALLOCATE)
        consider(user, other, tick, grade_use(&other->access));
}

static uint64_t since_birth(const struct block *block, uint64_t covered)
{
    return covered >= block->birth_tick ? covered : block->birth_tick - 1;
}

static void search_lane(const struct judging *judging, const struct lane *lane,
                        enum order_hazard_kind kind)
{
    const struct access *access = &judging->what->access;
    struct search search = {.judging = judging};
    uint64_t since = since_birth(judging->block, lanes_covered(lane, judging->at->after).tick);
    pending_visit(lane->end.lane, since, &access->region,
                  kind == ORDER_RACE ? consider_race : consider_use, &search);
    if (search.best) {
        struct party earlier = party_on(lane, search.best, search.tick);
        add_hazard(judging, kind, search.grade, &earlier);
    }
    if (access->evidence != EVIDENCE_MEMBER)
        judging->verdict->unchecked |= pending_may_miss(lane->end.lane, since, &access->region);
}

static void note_user(void *is_user, const struct work_access *other, uint64_t tick)
{
    (void)other;
    (void)tick;
    *(bool *)is_user = true;
}

static void add_if_user(const struct judging *judging, const struct lane *lane)
{
    const struct region *region = &judging->what->access.region;
    uint64_t since = since_birth(judging->block, lanes_surely_covered(lane, judging->at->after));
    bool is_user = pending_may_miss(lane->end.lane, since, region);
    pending_visit(lane->end.lane, since, region, note_user, &is_user);
    if (is_user)
        lanes_add_to_set(lane, &judging->verdict->users);
}

static void judge_lane(const struct judging *judging, const struct lane *lane,
                       enum order_hazard_kind kind)
{
    search_lane(judging, lane, kind);
    if (kind == ORDER_EARLY_FREE && judging->verdict->checks & CHECK_EXCUSED)
        add_if_user(judging, lane);
}

/* Only the lanes that have touched the block are looked at, however many others there are. */
static void judge_lanes(const struct judging *judging, enum order_hazard_kind kind)
{
    struct lane_set *users = &judging->block->lanes;
    LANE_SET_FOREACH (index, users) {
        const struct lane *lane = lanes_at(index);
        if (lane == judging->at->lane)
            continue;
        if (lanes_is_awaited(lane->end))
            lane_set_remove(users, index);
        else
            judge_lane(judging, lane, kind);
    }
    if (lanes_heir()->end.tick > lanes_heir()->awaited.tick)
        judge_lane(judging, lanes_heir(), kind);
}

void judge_access(const struct position *at, const struct work_access *what, struct block *block,
                  struct verdict *verdict)
{
    const struct judging judging = {at, what, block, verdict};
    if (block_is_freed(block)) {
        if (verdict->checks & CHECK_DEATH)
            judge_freed(&judging, ORDER_USE_AFTER_FREE);
        return;
    }
    bool has_company = !lanes_none_busy_but(at->lane);
    if (verdict->checks & CHECK_BIRTH && has_company)
        judge_birth(&judging);
    if (verdict->checks & CHECK_REACH && block != blocks_elsewhere())
        judge_reach(&judging);
    if (verdict->checks & CHECK_RACE && has_company &&
        (block != blocks_elsewhere() || what->access.evidence == EVIDENCE_EXACT))
        judge_lanes(&judging, ORDER_RACE);
}

void judge_free(const struct position *at, const struct work_access *what, struct block *block,
                struct verdict *verdict)
{
    if (!(verdict->checks & CHECK_DEATH) ||
        (!block_is_freed(block) && lanes_none_busy_but(at->lane)))
        return;
    struct work_access whole = whole_block(block, USE_FREE, &what->work);
    const struct judging judging = {at, &whole, block, verdict};
    if (block_is_freed(block)) {
        judge_freed(&judging, ORDER_DOUBLE_FREE);
        return;
    }
    int count = verdict->count;
    judge_lanes(&judging, ORDER_EARLY_FREE);
    /* A free that overtakes a use overtakes the allocation too, and that is one mistake. */
    if (verdict->count == count)
        judge_birth(&judging);
}

void judge_note_allocation(struct lane *lane)
{
    lane->last_allocation = lane->end.tick;
    lane_set_add(&allocating, lane->end.lane);
}

bool judge_has_foreign_allocation(const struct position *at)
{
    LANE_SET_FOREACH (index, &allocating) {
        const struct lane *lane = lanes_at(index);
        if (lane->last_allocation <= lane->awaited.tick)
            lane_set_remove(&allocating, index);
        else if (lane != at->lane && lanes_surely_covered(lane, at->after) < lane->last_allocation)
            return true;
    }
    return false;
}

void judge_reset(void)
{
    allocating = (struct lane_set){0};
}
