/* The newest accesses, in the order that they came. Most are awaited before anyone searches for
 * them, and so never pay for a place in the table of pending.c. The caller holds the lock of
 * order.c. */
#ifndef XTFIX_ORDER_JOURNAL_H
#define XTFIX_ORDER_JOURNAL_H

#include "shim/order/work.h"

/* False when it is full. */
bool journal_add(int lane, uint64_t tick, const struct access *access, const struct work *work);

/* Forgets a lane's accesses up to and including `tick`. */
void journal_drop(int lane, uint64_t tick);

bool journal_has_after(int lane, uint64_t tick);

typedef void (*journal_reader)(int lane, uint64_t tick, const struct access *access,
                               const struct work *work);

/* Passes on all that it holds, oldest first, and is then empty. */
void journal_drain(journal_reader read);

void journal_reset(void);

#endif
