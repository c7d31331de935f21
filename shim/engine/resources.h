/* What one call needs on one device, kept from call to call. Call these inside a driver scope,
 * with the device's primary context held and current. */
#ifndef XTFIX_ENGINE_RESOURCES_H
#define XTFIX_ENGINE_RESOURCES_H

#include "shim/cuda/cublas.h"
#include "shim/engine/search.h"
#include "shim/registry/context_cache.h"

enum {
    QUEUE_WINDOW = 12,             /* how much of a queue can be under way at once */
    BLAS_HANDLE_BYTES = 136 << 20, /* a handle of cuBLAS 13 takes 132 MiB of an H200 */
};

struct resources {
    struct cached cached;
    CUstream streams[QUEUE_COUNT];             /* none of them blocks */
    CUevent events[QUEUE_COUNT][QUEUE_WINDOW]; /* made on first use */
    char *memory;
    size_t memory_size;
    char *surplus;            /* one call's own; NULL if `memory` holds all of its slots */
    size_t surplus_offset;    /* of its first slot */
    size_t workspace_size;    /* if not 0, `memory` starts with that much for each compute stream */
    struct shared_blas *blas; /* the device's cuBLAS handle; NULL until it has one */
    struct search_memo memo;
};

/* NULL if no stream can be created. */
struct resources *resources_take(const struct context_ref *context,
                                 const struct cublas_library *library);

/* Takes the device's handle, if it has got one since the resources were taken. */
bool resources_find_blas(struct resources *resources, const struct cublas_library *library);

/* For a call that has the device's turn in the budget, so that only one handle is made. */
bool resources_create_blas(struct resources *resources, const struct cublas_library *library);

/* The streams must be idle. */
void resources_give_back(struct resources *resources);

/* The largest buffer that stays for the next call. */
size_t resources_most_kept(void);

/* Makes `memory` at least `size` bytes, and no more than `room`. */
CUresult resources_reserve(struct resources *resources, size_t size, size_t room);

/* Reserves the workspaces and a share's slots, with their surplus apart unless memory is short. */
CUresult resources_reserve_slots(struct resources *resources, const struct footprint *footprint,
                                 size_t room);

/* Once nothing uses it, and no upload is under way. */
void resources_release_surplus(struct resources *resources);

static inline char *resources_slot_at(const struct resources *resources, size_t offset)
{
    if (resources->surplus && offset >= resources->surplus_offset)
        return resources->surplus + (offset - resources->surplus_offset);
    return resources->memory + COMPUTE_QUEUES * resources->workspace_size + offset;
}

/* Queues the call on the stream of a compute queue. It needs `blas`. */
cublasStatus_t resources_compute(struct resources *resources, const struct xt_call *call,
                                 enum queue queue);

/* Waits for every stream, even if the wait for another has failed. */
void resources_quiesce(struct resources *resources);

#endif
