/* The pinned slots that pageable data passes through, shared by all calls and devices. There are
 * never more than may stay cached, because freeing one waits for the whole device.
 * Call these inside a driver scope. */
#ifndef XTFIX_STAGE_SLOTS_H
#define XTFIX_STAGE_SLOTS_H

#include "shim/real/cuda.h"

#include <stddef.h>

#define SLOT_BYTES ((size_t)4 << 20)

/* Tells one life of a context from the next, even where the hooks missed the reset between them.
 * 0 for a context that is gone; always 1 on a driver before 12.0. */
unsigned long long stage_context_life(CUcontext context);

/* Takes a free slot, or makes one in `current`, the current context. `*slot` is NULL if the
 * caller should wait for one to be given back. */
CUresult slots_take(CUcontext current, void **slot);
void slots_give_back(void *slot);

/* Frees the slots that are not in use. */
void slots_release_idle(void);

/* Frees a context's slots, waiting for those that a copy on another device is using. */
void slots_release_context(CUcontext context);

void slots_after_fork(void);

#endif
