/* The shim's own device memory. Call these inside a driver scope, with a context current. */
#ifndef XTFIX_STAGE_BUFFER_H
#define XTFIX_STAGE_BUFFER_H

#include "shim/real/cuda.h"

#include <stddef.h>

/* The extra memory that one call may take on the current context's device: XTFIX_MEMORY_LIMIT,
 * or half of what is free, counting what pools hold idle. 0 if the driver fails. */
size_t stage_room(int device);

/* Frees legacy memory after the work on `stream`, one of the shim's own, and waits for that.
 * cuMemFree would wait for the whole device, where some work may never end. */
void stage_release(void *memory, CUstream stream);

#endif
