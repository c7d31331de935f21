#include "shim/order/grade.h"

void grade_parameters(struct work_access *accesses, size_t count)
{
    struct access *output = NULL;
    for (size_t i = 0; i < count; i++) {
        struct access *access = &accesses[i].access;
        if (access->use != USE_POINT || !grade_may_be_output(access->region.start))
            continue;
        if (output)
            return;
        output = access;
    }
    if (output && output->evidence != EVIDENCE_MEMBER)
        output->only_output = true;
}

bool grade_may_be_end(const struct access *previous, uintptr_t previous_end,
                      const struct access *access)
{
    return access->evidence != EVIDENCE_EXACT && access->region.start == previous_end &&
           access->parameter == previous->parameter + 1 && access->use == previous->use;
}

static bool covers(const struct region *region, uintptr_t base, size_t size)
{
    bool has_no_gaps =
        region->part == PART_ALL && (region->height == 1 || region->pitch == region->width);
    return size > 0 && has_no_gaps && region->start <= base && region_end(region) >= base + size;
}

static bool moves_data(const struct access *access)
{
    return access->use != USE_ALLOCATE && access->use != USE_FREE;
}

enum grade grade_race(const struct access *one, const struct access *other, uintptr_t base,
                      size_t size)
{
    if (!moves_data(one) || !moves_data(other) || (one->use == USE_READ && other->use == USE_READ))
        return GRADE_NONE;
    const struct access *surer = one->evidence <= other->evidence ? one : other;
    const struct access *weaker = surer == one ? other : one;
    if (weaker->evidence == EVIDENCE_EXACT)
        return GRADE_CERTAIN;
    /* A kernel is often given an array's start and an offset, so its bytes are known to be among
     * the other access's only if that takes the whole allocation. */
    bool meet = surer->evidence == EVIDENCE_EXACT && weaker->evidence != EVIDENCE_MEMBER &&
                covers(&surer->region, base, size);
    return meet && (grade_surely_writes(one) || grade_surely_writes(other)) ? GRADE_CERTAIN
                                                                            : GRADE_POSSIBLE;
}
