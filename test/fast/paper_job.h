/* Jobs on operands that do not exist, for planning alone. */
#ifndef TEST_FAST_PAPER_JOB_H
#define TEST_FAST_PAPER_JOB_H

#include "shim/engine/search.h"

enum {
    PAPER_MAX_SHARES = 16
};

struct paper_plan {
    struct job job;
    struct share shares[PAPER_MAX_SHARES];
    struct layout layout;
    struct schedule schedule;
};

/* Sets the plan's job; false if there is no such routine, such as "dsyrk". The flags are those of
 * trial_create(), and: p  pageable, not pinned    x  the devices are not peers
 * A, B, C  that operand is on the device already */
bool paper_describe(struct paper_plan *plan, const char *routine, const size_t sizes[AXIS_COUNT],
                    const char *flags, int devices);

enum schedule_outcome paper_search(struct paper_plan *plan, size_t room);

/* The operands' elements that the steps of a queue move, over all shares. */
size_t paper_elements_moved(const struct paper_plan *plan, enum queue queue);

#endif
