/* Stream-ordered allocation. The program loses a pointer at the free call, but its bytes stay
 * until the stream gets there, and until then only that stream can be given them again. */
#include "test/sim/driver/memory.h"

#include <utlist.h>

void ordered_reap(struct stream *stream)
{
    while (stream->freed && stream->freed->freed_at <= stream->completed) {
        struct allocation *allocation = stream->freed;
        DL_DELETE(stream->freed, allocation);
        allocation_destroy(allocation);
    }
}

static struct allocation *reuse_freed(struct stream *stream, struct pool *pool, size_t bytes)
{
    struct allocation *allocation = stream->freed;
    while (allocation && (allocation->pool != pool || allocation->span.bytes != bytes))
        allocation = allocation->next;
    if (!allocation || pool_reserve(pool, round_up(bytes, ALLOCATION_ALIGNMENT)) != CUDA_SUCCESS)
        return NULL;
    DL_DELETE(stream->freed, allocation);
    allocation->id = process_next_id();
    allocation_set_freed(allocation, false);
    return allocation;
}

static CUresult allocate_in_graph(struct stream *stream, const struct pool *pool, size_t bytes,
                                  struct allocation **allocation)
{
    struct graph *graph;
    if (pool->on_host)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(capture_extend(stream, &graph));
    struct allocation model = {
        .span.bytes = bytes, .kind = KIND_GRAPH, .device = pool->device, .access = pool->access};
    TRY(allocation_create(&model, allocation));
    graph_add_allocation(graph, *allocation);
    return CUDA_SUCCESS;
}

static CUresult allocate_in_pool(struct stream *stream, struct pool *pool, size_t bytes,
                                 struct allocation **allocation)
{
    *allocation = reuse_freed(stream, pool, bytes);
    if (*allocation)
        return CUDA_SUCCESS;
    struct allocation model = {.span.bytes = bytes,
                               .kind = pool->on_host ? KIND_HOST_POOL : KIND_POOL,
                               .device = pool->device,
                               .pool = pool};
    return allocation_create(&model, allocation);
}

static CUresult allocate(struct stream *stream, struct pool *pool, size_t bytes, CUdeviceptr *out)
{
    TRY(STORE(out, 0));
    if (!bytes)
        return CUDA_SUCCESS;
    struct allocation *allocation;
    TRY(stream->capture ? allocate_in_graph(stream, pool, bytes, &allocation)
                        : allocate_in_pool(stream, pool, bytes, &allocation));
    *out = allocation->span.start;
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuMemAllocAsync, , _ptsz, 11020, (CUdeviceptr *, out), (size_t, bytes),
             (CUstream, handle))
{
    struct stream *stream;
    TRY(stream_use(handle, &stream));
    return allocate(stream, pool_current(stream->context->device), bytes, out);
}

STREAM_ENTRY(cuMemAllocFromPoolAsync, , _ptsz, 11020, (CUdeviceptr *, out), (size_t, bytes),
             (CUmemoryPool, source), (CUstream, handle))
{
    struct stream *stream;
    struct pool *pool;
    TRY(stream_use(handle, &stream));
    TRY(pool_find(source, &pool));
    return allocate(stream, pool, bytes, out);
}

static void free_in_order(struct stream *stream, struct allocation *allocation)
{
    allocation_set_freed(allocation, true);
    if (allocation->held_by_graph)
        return;
    if (allocation->context)
        DL_DELETE(allocation->context->allocations, allocation);
    queue_settle(stream);
    allocation->freed_at = stream->submitted;
    DL_APPEND(stream->freed, allocation);
    ordered_reap(stream);
}

STREAM_ENTRY(cuMemFreeAsync, , _ptsz, 11020, (CUdeviceptr, address), (CUstream, handle))
{
    struct stream *stream;
    TRY(stream_use(handle, &stream));
    if (!address)
        return CUDA_SUCCESS;
    struct allocation *allocation = allocation_find(address);
    if (!allocation || allocation->span.start != address)
        return explain(CUDA_ERROR_INVALID_VALUE, "No allocation starts at %#llx", address);
    if (!allocation->pool && allocation->kind != KIND_LEGACY && allocation->kind != KIND_GRAPH)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (stream->capture) {
        struct graph *graph;
        TRY(capture_extend(stream, &graph));
        return graph_add_free(graph, allocation);
    }
    free_in_order(stream, allocation);
    return CUDA_SUCCESS;
}
