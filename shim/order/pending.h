/* The accesses that nobody has waited for, by lane. The caller holds the lock of order.c. */
#ifndef XTFIX_ORDER_PENDING_H
#define XTFIX_ORDER_PENDING_H

#include "shim/order/work.h"

enum {
    MAX_PENDING = 32768
};

/* Replaces the same use of the same bytes on that lane, since the later decides. When the table is
 * full, the lane with the most accesses gives up its oldest. */
void pending_add(int lane, uint64_t tick, const struct access *access, const struct work *work);

/* Forgets a lane's accesses up to and including `tick`. */
void pending_drop(int lane, uint64_t tick);

/* Of a lane's accesses up to `tick`, keeps only the range that holds them all, and counts that as
 * work of the lane `heir` at `heir_tick`. */
void pending_give_up(int lane, uint64_t tick, int heir, uint64_t heir_tick);

typedef void (*pending_visitor)(void *user, const struct work_access *access, uint64_t tick);

/* Visits the lane's accesses after `since` that overlap the region, in no particular order. */
void pending_visit(int lane, uint64_t since, const struct region *region, pending_visitor visit,
                   void *user);

/* Whether an access after `since` that was given up may have touched the region. */
bool pending_may_miss(int lane, uint64_t since, const struct region *region);

size_t pending_count(void);
void pending_reset(void);

#endif
