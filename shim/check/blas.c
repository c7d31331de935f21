#include "shim/check/blas.h"

#include "shim/check/batch.h"
#include "shim/real/cublas.h"

static struct xt_call describe(const struct hook_call *call)
{
    static const enum arg_kind kinds[OPERAND_COUNT][2] = {
        {ARG_A, ARG_LDA}, {ARG_B, ARG_LDB}, {ARG_C, ARG_LDC}};
    struct xt_call routine = {
        .family = HOOK_FAMILY_OF(call->row->flags),
        .precision = HOOK_PRECISION_OF(call->row->flags),
        .transa = hook_word(call, ARG_TRANSA),
        .transb = hook_word(call, ARG_TRANSB),
        .side = hook_word(call, ARG_SIDE),
        .uplo = hook_word(call, ARG_UPLO),
        .m = hook_word(call, ARG_M),
        .n = hook_word(call, ARG_N),
        .k = hook_word(call, ARG_K),
    };
    for (int i = 0; i < OPERAND_COUNT; i++) {
        routine.operands[i].data = hook_pointer(call, kinds[i][0]);
        routine.operands[i].ld = hook_word(call, kinds[i][1]);
    }
    xt_call_shape(&routine);
    return routine;
}

static bool find_stream(const struct hook_call *call, struct stream_info *stream)
{
    const struct cublas_library *library = cublas_library_of(call->real);
    cudaStream_t handle;
    if (!library || CUBLAS(library, cublasGetStream_v2, hook_pointer(call, ARG_HANDLE), &handle))
        return false;
    return streams_find(handle ? handle : CU_STREAM_LEGACY, stream);
}

void blas_submit(const struct hook_call *call)
{
    struct xt_call routine = describe(call);
    struct stream_info stream;
    if (xt_call_is_empty(&routine) || !find_stream(call, &stream))
        return;
    struct batch batch;
    batch_begin(&batch, call, &stream);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        const struct xt_operand *operand = &routine.operands[i];
        if (operand->name)
            batch_add(&batch, region_of_operand(&routine, i),
                      operand->written ? USE_WRITE : USE_READ);
    }
    batch_submit(&batch);
}
