#include "shim/engine/resources.h"

#include "shim/base/settings.h"
#include "shim/base/turn.h"
#include "shim/cuda/driver.h"
#include "shim/engine/blas.h"
#include "shim/transfer/buffer.h"

#include <stdlib.h>

enum {
    MIN_MEMORY_BYTES = 2 << 20
};

/* Concurrent calls take turns to queue work on one handle. A handle for each would overrun the
 * cache, and destroying one waits for the whole device. */
struct shared_blas {
    struct cached cached;
    struct turn turn; /* rank 2: the handle's stream and workspace */
    const struct cublas_library *library;
    cublasHandle_t handle;
};

static bool is_of_library(const void *blas, const void *library)
{
    return ((const struct shared_blas *)blas)->library == library;
}

static void destroy_blas(void *item)
{
    const struct shared_blas *blas = item;
    CUBLAS(blas->library, cublasDestroy_v2, blas->handle);
}

static const struct cache_kind blas_kind = {
    .bit = CACHE_BLAS_HANDLES,
    .matches = is_of_library,
    .destroy = destroy_blas,
    .needs_context_current = true,
    .shared = true,
};

static void release_memory(struct resources *resources)
{
    buffer_release(resources->memory, resources->streams[QUEUE_UP]);
    resources->memory = NULL;
    resources->memory_size = 0;
}

void resources_release_surplus(struct resources *resources)
{
    buffer_release(resources->surplus, resources->streams[QUEUE_UP]);
    resources->surplus = NULL;
}

static void destroy_resources(void *item)
{
    struct resources *resources = item;
    release_memory(resources);
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        for (int i = 0; i < QUEUE_WINDOW; i++)
            if (resources->events[queue][i])
                (void)DRIVER(cuEventDestroy_v2, resources->events[queue][i]);
    for (int i = 0; i < QUEUE_COUNT; i++)
        if (resources->streams[i])
            (void)DRIVER(cuStreamDestroy_v2, resources->streams[i]);
}

static const struct cache_kind resources_kind = {
    .bit = CACHE_RESOURCES,
    .destroy = destroy_resources,
    .needs_context_current = true,
    .max_idle = 16,
};

static struct resources *create_resources(const struct context_ref *context)
{
    struct resources *resources = calloc(1, sizeof *resources);
    if (!resources)
        return NULL;
    cache_add(&resources_kind, context, &resources->cached);
    for (int i = 0; i < QUEUE_COUNT; i++) {
        if (DRIVER(cuStreamCreate, &resources->streams[i], CU_STREAM_NON_BLOCKING) !=
            CUDA_SUCCESS) {
            resources->streams[i] = NULL;
            cache_destroy(&resources->cached);
            return NULL;
        }
    }
    return resources;
}

struct resources *resources_take(const struct context_ref *context,
                                 const struct cublas_library *library)
{
    struct resources *resources = cache_take(&resources_kind, context, NULL);
    if (resources || (resources = create_resources(context)))
        resources_find_blas(resources, library);
    return resources;
}

bool resources_find_blas(struct resources *resources, const struct cublas_library *library)
{
    resources->blas = cache_take(&blas_kind, &resources->cached.context, library);
    return resources->blas != NULL;
}

bool resources_create_blas(struct resources *resources, const struct cublas_library *library)
{
    struct shared_blas *blas = calloc(1, sizeof *blas);
    if (!blas || !(blas->handle = blas_create(library))) {
        free(blas);
        return false;
    }
    blas->library = library;
    resources->blas = blas;
    return cache_add(&blas_kind, &resources->cached.context, &blas->cached);
}

void resources_give_back(struct resources *resources)
{
    resources_release_surplus(resources);
    if (resources->blas)
        cache_try_keep(&resources->blas->cached, BLAS_HANDLE_BYTES);
    if (cache_try_keep(&resources->cached, resources->memory_size))
        return;
    release_memory(resources);
    cache_give_back(&resources->cached);
}

size_t resources_most_kept(void)
{
    return shim_settings.cache_limit - size_min(shim_settings.cache_limit, BLAS_HANDLE_BYTES);
}

CUresult resources_reserve(struct resources *resources, size_t size, size_t room)
{
    if (size <= resources->memory_size && resources->memory_size <= room)
        return CUDA_SUCCESS;
    release_memory(resources);
    if (size == 0)
        return CUDA_SUCCESS;
    size_t available = buffer_free_bytes(resources->cached.context.device);
    if (size > available)
        return CUDA_ERROR_OUT_OF_MEMORY;

    /* Rounding up spares a run of growing calls an allocation each. */
    size_t rounded = MIN_MEMORY_BYTES;
    while (rounded < size)
        rounded *= 2;
    if (rounded <= size_min(room, available / 2) && rounded <= resources_most_kept())
        size = rounded;

    CUdeviceptr memory = 0;
    CUresult status = buffer_allocate(&memory, size);
    if (status == CUDA_SUCCESS) {
        resources->memory = (char *)memory;
        resources->memory_size = size;
    }
    return status;
}

CUresult resources_reserve_slots(struct resources *resources, const struct footprint *footprint,
                                 size_t room)
{
    size_t size = COMPUTE_QUEUES * resources->workspace_size + footprint->bytes;
    size_t surplus = footprint->surplus;
    resources_release_surplus(resources);
    /* Two allocations are each rounded up, which a nearly full device may have no room for. */
    if (surplus == 0 || size > buffer_free_bytes(resources->cached.context.device) / 2)
        return resources_reserve(resources, size, room);
    CUdeviceptr memory = 0;
    CUresult status = resources_reserve(resources, size - surplus, room - surplus);
    if (status == CUDA_SUCCESS && (status = buffer_allocate(&memory, surplus)) == CUDA_SUCCESS) {
        resources->surplus = (char *)memory;
        resources->surplus_offset = footprint->bytes - surplus;
    }
    return status;
}

static bool aim_handle(const struct resources *resources, enum queue queue)
{
    const struct shared_blas *blas = resources->blas;
    if (CUBLAS(blas->library, cublasSetStream_v2, blas->handle, resources->streams[queue]) !=
        CUBLAS_STATUS_SUCCESS)
        return false;
    /* Setting the stream has put the handle back on its own workspace. */
    size_t size = resources->workspace_size;
    return size == 0 || CUBLAS(blas->library, cublasSetWorkspace_v2, blas->handle,
                               resources->memory + (queue - QUEUE_COMPUTE) * size,
                               size) == CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t resources_compute(struct resources *resources, const struct xt_call *call,
                                 enum queue queue)
{
    struct shared_blas *blas = resources->blas;
    turn_take(&blas->turn);
    cublasStatus_t status = aim_handle(resources, queue)
                                ? blas_issue(blas->library, blas->handle, call)
                                : CUBLAS_STATUS_NOT_INITIALIZED;
    turn_end(&blas->turn);
    return status;
}

void resources_quiesce(struct resources *resources)
{
    for (int i = 0; i < QUEUE_COUNT; i++)
        (void)DRIVER_INSIST(cuStreamSynchronize, resources->streams[i]);
}
