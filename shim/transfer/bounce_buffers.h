/* The pinned bounce buffers that pageable data passes through, shared by all calls and devices.
 * There are never more than may stay cached, because freeing one waits for the whole device. Call
 * these inside a driver scope. */
#ifndef XTFIX_TRANSFER_BOUNCE_BUFFERS_H
#define XTFIX_TRANSFER_BOUNCE_BUFFERS_H

#include "shim/registry/context_cache.h"

#define BOUNCE_BUFFER_BYTES ((size_t)4 << 20)

struct bounce_buffer {
    struct cached cached;
    void *memory;
};

/* Takes an idle buffer, or makes one in `current`, which is current and held. `*taken` is NULL if
 * the caller should wait for one. It goes back by cache_give_back(). */
CUresult bounce_buffers_take(const struct context_ref *current, bool for_download,
                             struct bounce_buffer **taken);

#endif
