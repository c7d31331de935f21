/* The memory pools that the program created. Default pools are the driver's to tell of. */
#ifndef XTFIX_REGISTRY_POOLS_H
#define XTFIX_REGISTRY_POOLS_H

#include "shim/real/cuda.h"

#include <stddef.h>

void pools_add(CUmemoryPool pool, const CUmemPoolProps *properties);
void pools_remove(CUmemoryPool pool);

/* Whether the pool gives plain memory of `device`: not exportable, managed or limited in size. */
bool pools_is_plain(CUmemoryPool pool, int device);

/* What the device's pools hold without using it. The driver takes that back when it needs to. */
size_t pools_idle_bytes(int device);

void pools_after_fork(void);

#endif
