#include "shim/transfer/bounce_buffers.h"

#include "shim/cuda/driver.h"

#include <stdlib.h>

static void destroy(void *buffer)
{
    (void)DRIVER(cuMemFreeHost, ((struct bounce_buffer *)buffer)->memory);
}

static const struct cache_kind buffers = {
    .bit = CACHE_BOUNCE_BUFFERS,
    .destroy = destroy,
    .needs_context_current = true,
    .max_items = (128 << 20) / BOUNCE_BUFFER_BYTES,
};

CUresult bounce_buffers_take(const struct context_ref *current, bool for_download,
                             struct bounce_buffer **taken)
{
    /* The GPU writes fastest to memory that has left the cores' caches. */
    while (
        (*taken = for_download ? cache_take_oldest(&buffers) : cache_take(&buffers, NULL, NULL))) {
        const struct context_ref *owner = &(*taken)->cached.context;
        if (context_is_same(owner, current) || contexts_is_alive(owner))
            return CUDA_SUCCESS;
        cache_forget(&(*taken)->cached);
    }
    struct bounce_buffer *made = calloc(1, sizeof *made);
    if (made && !cache_add(&buffers, current, &made->cached)) {
        free(made);
        return CUDA_SUCCESS;
    }
    CUresult status =
        made ? DRIVER(cuMemHostAlloc, &made->memory, BOUNCE_BUFFER_BYTES, CU_MEMHOSTALLOC_PORTABLE)
             : CUDA_ERROR_OUT_OF_MEMORY;
    if (status == CUDA_SUCCESS)
        *taken = made;
    else if (made)
        cache_forget(&made->cached);
    bool can_wait = status == CUDA_ERROR_OUT_OF_MEMORY &&
                    cache_devices(CACHE_BOUNCE_BUFFERS, ALL_DEVICES, true);
    return can_wait ? CUDA_SUCCESS : status;
}
