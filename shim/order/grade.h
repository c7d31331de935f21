/* How sure a hazard is. A kernel's parameter shows where the kernel may go, and neither how far nor
 * whether it writes. These functions are pure. */
#ifndef XTFIX_ORDER_GRADE_H
#define XTFIX_ORDER_GRADE_H

#include "shim/order/work.h"

enum grade {
    GRADE_NONE,
    GRADE_POSSIBLE,
    GRADE_CERTAIN,
};

/* Smaller words are sizes: CUDA's memory lies higher. */
static inline bool grade_may_be_output(uintptr_t word)
{
    return word > UINT32_MAX;
}

/* Sets `only_output` among all the accesses of one kernel. */
void grade_parameters(struct work_access *accesses, size_t count);

/* Whether `access` may be the end of a range that the parameter before it begins, in an allocation
 * that stops at `previous_end`. Such a pointer also equals the start of the next allocation. */
bool grade_may_be_end(const struct access *previous, uintptr_t previous_end,
                      const struct access *access);

/* For an access outside its allocation's life. */
static inline enum grade grade_use(const struct access *access)
{
    return access->evidence == EVIDENCE_MEMBER ? GRADE_POSSIBLE : GRADE_CERTAIN;
}

static inline bool grade_surely_writes(const struct access *access)
{
    return access->use == USE_WRITE || access->only_output;
}

/* For two unordered accesses that overlap in the allocation at `base`; a size of 0 is unknown. */
enum grade grade_race(const struct access *one, const struct access *other, uintptr_t base,
                      size_t size);

#endif
