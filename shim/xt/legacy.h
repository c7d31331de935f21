/* XTFIX_POOL=legacy: legacy memory in place of a stream-ordered allocation. Freeing needs no help,
 * since cuMemFreeAsync takes legacy memory and keeps stream order. */
#ifndef XTFIX_XT_LEGACY_H
#define XTFIX_XT_LEGACY_H

#include "shim/registry/streams.h"

/* Returns 0 if the allocation must be left to the pool. A null `pool` is the device's current one.
 */
CUdeviceptr legacy_allocate(CUmemoryPool pool, const struct stream_info *stream, size_t size);

#endif
