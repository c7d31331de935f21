#include "shim/call/accesses.h"

#include "shim/call/gemm.h"
#include "shim/cuda/cublas.h"

struct visit {
    access_visitor visitor;
    void *user;
};

static bool offer(const struct visit *visit, struct region region, enum use use)
{
    return !region.start || region.width == 0 ||
           visit->visitor(visit->user, &(struct access){region, use, .parameter = -1});
}

static bool visit_span(const struct visit *visit, const struct hook_span *span, enum use use)
{
    struct region region = region_of_range((uintptr_t)span->start, span->height ? span->width : 0);
    region.height = span->height;
    region.pitch = span->height > 1 ? span->pitch : 0;
    for (size_t layer = 0; layer < span->depth; layer++, region.start += span->layer_pitch) {
        if (!offer(visit, region, use))
            return false;
    }
    return true;
}

static void visit_transfers(const struct visit *visit, const struct hook_call *call)
{
    for (size_t i = 0; i < hook_transfer_count(call); i++) {
        struct hook_span to, from;
        hook_transfer(call, i, &to, &from);
        if (!visit_span(visit, &to, USE_WRITE) || !visit_span(visit, &from, USE_READ))
            return;
    }
}

static bool visit_word(const void *user, const struct kernel_word *word)
{
    const struct visit *visit = user;
    struct access access;
    access_set_word(&access, word);
    return visit->visitor(visit->user, &access);
}

static void visit_routine(const struct visit *visit, const struct hook_call *call)
{
    struct xt_call routine;
    hook_describe_routine(call, &routine);
    bool more = !xt_call_is_empty(&routine);
    for (int i = 0; more && i < OPERAND_COUNT; i++) {
        const struct xt_operand *operand = &routine.operands[i];
        more = !operand->name || offer(visit, region_of_operand(&routine, i),
                                       operand->written ? USE_WRITE : USE_READ);
    }
    /* In the host pointer mode the call has read its scalars by the time it returns. */
    cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST;
    (void)CUBLAS(cublas_library_of(call->real), cublasGetPointerMode_v2, call->event.object, &mode);
    if (more && mode == CUBLAS_POINTER_MODE_DEVICE &&
        offer(visit, region_of_alpha(&routine), USE_READ))
        offer(visit, region_of_beta(&routine), USE_READ);
}

static void visit_gemm(const struct visit *visit, const struct hook_call *call)
{
    struct gemm gemm;
    if (gemm_describe(call, &gemm))
        gemm_visit(&gemm, visit->visitor, visit->user);
}

static void visit_value_batch(const struct visit *visit, const CUstreamBatchMemOpParams *operations,
                              size_t count)
{
    bool more = true;
    for (size_t i = 0; more && i < count; i++) {
        size_t size = operations[i].operation == CU_STREAM_MEM_OP_WRITE_VALUE_32   ? 4
                      : operations[i].operation == CU_STREAM_MEM_OP_WRITE_VALUE_64 ? 8
                                                                                   : 0;
        more = offer(visit, region_of_range(operations[i].writeValue.address, size), USE_WRITE);
    }
}

void accesses_visit(const struct hook_call *call, access_visitor visitor, void *user)
{
    const struct visit visit = {visitor, user};
    const struct call_event *event = &call->event;
    if (event->kind == EVENT_KERNEL)
        kernel_visit_words(call, visit_word, &visit);
    else if (event->kind == EVENT_TRANSFER)
        visit_transfers(&visit, call);
    else if (event->kind == EVENT_BLAS)
        (call->row->flags & HOOK_ROUTINE ? visit_routine : visit_gemm)(&visit, call);
    else if (event->kind == EVENT_VALUE_BATCH)
        visit_value_batch(&visit, hook_pointer(call, ARG_ADDRESS), hook_word(call, ARG_COUNT));
    else if (event->kind == EVENT_WRITE_VALUE)
        offer(&visit,
              region_of_range((uintptr_t)event->pointer,
                              hook_arg_at(call, hook_find(call, ARG_UINT))->size),
              USE_WRITE);
    else if (event->kind == EVENT_POOL_ALLOCATE)
        offer(&visit, region_of_range((uintptr_t)event->made, event->bytes), USE_ALLOCATE);
}

bool accesses_visit_node(const CUgraphNodeParams *node, access_visitor visitor, void *user)
{
    const struct visit visit = {visitor, user};
    const CUDA_MEMSET_NODE_PARAMS_v2 *fill = &node->memset;
    struct hook_span to, from;
    if (node->type == CU_GRAPH_NODE_TYPE_KERNEL)
        return kernel_visit_node_words(&node->kernel, visit_word, &visit);
    if (node->type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        hook_spans_of_copy(&node->memcpy.copyParams, &to, &from);
        if (visit_span(&visit, &to, USE_WRITE))
            visit_span(&visit, &from, USE_READ);
    } else if (node->type == CU_GRAPH_NODE_TYPE_MEMSET) {
        to = (struct hook_span){(const void *)fill->dst, fill->width * fill->elementSize,
                                fill->height, fill->pitch, .depth = 1};
        visit_span(&visit, &to, USE_WRITE);
    } else if (node->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP) {
        visit_value_batch(&visit, node->memOp.paramArray, node->memOp.count);
    } else if (node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
        offer(&visit, region_of_range(node->alloc.dptr, node->alloc.bytesize), USE_ALLOCATE);
    } else if (node->type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
        offer(&visit, region_of_range(node->free.dptr, 1), USE_FREE);
    }
    return true;
}
