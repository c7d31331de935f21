/* What a step does to memory: its accesses, and the allocations that it begins and ends. The caller
 * holds the lock of order.c. */
#ifndef XTFIX_ORDER_MEMORY_H
#define XTFIX_ORDER_MEMORY_H

#include "shim/order/judge.h"
#include "shim/order/order.h"

/* Judges the accesses, and changes nothing. */
void memory_preview(const struct position *at, const struct work_access *accesses, size_t count,
                    struct verdict *verdict);

/* Judges and records them, in turn, as the lane's last step. `launch` is that of their graph, or
 * NULL. */
void memory_apply(struct lane *lane, const struct work_access *accesses, size_t count,
                  const struct work *launch, struct verdict *verdict);

/* With a lane, the allocation is its last step. */
void memory_allocate(struct lane *lane, const struct arrival *arrival);

/* Returns whether it has ended a block's life. */
bool memory_free(const struct position *at, const struct work_access *free,
                 struct verdict *verdict);

void memory_note_unknown_addresses(uintptr_t destination);

/* Whether a word of EVIDENCE_MEMBER is sure to count for nothing. This one needs no lock. */
bool memory_passes_over_member(uintptr_t word);

void memory_reset(void);

#endif
