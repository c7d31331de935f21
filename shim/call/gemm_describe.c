/* From the arguments and descriptors of a call to a struct gemm. */
#include "shim/call/gemm.h"
#include "shim/cuda/cublas.h"

#define UNKNOWN_TYPE ((cudaDataType)-1)

static int64_t integer_at(const struct hook_call *call, int index)
{
    uint64_t word = hook_word_at(call, index);
    return hook_arg_at(call, index)->size == sizeof(int32_t) ? (int32_t)word : (int64_t)word;
}

static bool has_kind(const struct hook_call *call, int index, enum arg_kind kind)
{
    return index < call->row->arg_count && hook_arg_at(call, index)->kind == kind;
}

/* For the functions that have the type in their name, as cublasSgemmStridedBatched has. */
static cudaDataType type_in_name(const struct hook_call *call)
{
    switch (call->row->symbol[strlen("cublas")]) {
    case 'H':
        return CUDA_R_16F;
    case 'S':
        return CUDA_R_32F;
    case 'D':
        return CUDA_R_64F;
    case 'C':
        return CUDA_C_32F;
    case 'Z':
        return CUDA_C_64F;
    default:
        return UNKNOWN_TYPE;
    }
}

static cudaDataType scalar_type(cublasComputeType_t compute, cudaDataType output)
{
    bool is_complex = output == CUDA_C_32F || output == CUDA_C_64F;
    switch (compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
        return CUDA_R_16F;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
        return CUDA_R_32I;
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case CUBLAS_COMPUTE_32F_EMULATED_16BFX9:
        return is_complex ? CUDA_C_32F : CUDA_R_32F;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT:
        return is_complex ? CUDA_C_64F : CUDA_R_64F;
    default: /* programs that were written for cuBLAS 10 pass the type itself */
        return (cudaDataType)compute;
    }
}

/* An operand's arguments are its address, perhaps its type, its ld and perhaps its stride. The
 * count of a batch follows C's stride. */
static struct gemm_operand plain_operand(const struct hook_call *call, enum arg_kind kind,
                                         int64_t rows, int64_t columns, bool transposed)
{
    int at = hook_find(call, kind);
    struct gemm_operand operand = {.data = (const void *)(uintptr_t)hook_word_at(call, at++),
                                   .length = transposed ? columns : rows,
                                   .lines = transposed ? rows : columns,
                                   .count = 1};
    operand.type = has_kind(call, at, ARG_DATA_TYPE) ? (cudaDataType)hook_word_at(call, at++)
                                                     : type_in_name(call);
    operand.ld = integer_at(call, at++);
    if (has_kind(call, at, ARG_INT)) {
        operand.stride = integer_at(call, at);
        operand.count = integer_at(call, hook_find(call, ARG_LDC) + 2);
    }
    return operand;
}

static bool describe_plain(const struct hook_call *call, const struct cublas_library *library,
                           struct gemm *gemm)
{
    cublasPointerMode_t mode;
    uint64_t transa = hook_word(call, ARG_TRANSA), transb = hook_word(call, ARG_TRANSB);
    if (!call->event.object || transa > CUBLAS_OP_C || transb > CUBLAS_OP_C ||
        CUBLAS(library, cublasGetPointerMode_v2, call->event.object, &mode) !=
            CUBLAS_STATUS_SUCCESS)
        return false;
    int64_t m = integer_at(call, hook_find(call, ARG_M));
    int64_t n = integer_at(call, hook_find(call, ARG_N));
    int64_t k = integer_at(call, hook_find(call, ARG_K));
    int compute = hook_find(call, ARG_COMPUTE_TYPE);
    gemm->a = plain_operand(call, ARG_A, m, k, transa != CUBLAS_OP_N);
    gemm->b = plain_operand(call, ARG_B, k, n, transb != CUBLAS_OP_N);
    gemm->c = gemm->d = plain_operand(call, ARG_C, m, n, false);
    gemm->alpha.device_count = gemm->beta.device_count = mode == CUBLAS_POINTER_MODE_DEVICE;
    gemm->scalar_type = compute == HOOK_NO_ARG
                            ? gemm->d.type
                            : scalar_type(hook_word_at(call, compute), gemm->d.type);
    return true;
}

struct descriptor {
    cublasStatus_t (*get)(const void *, int, void *, size_t, size_t *);
    const void *object;
};

/* An older library lacks some attributes, and behaves as their default says. */
static int64_t attribute(const struct descriptor *descriptor, int name, size_t size, int64_t absent)
{
    int64_t value = 0;
    size_t written;
    if (descriptor->get(descriptor->object, name, &value, size, &written) != CUBLAS_STATUS_SUCCESS)
        return absent;
    return size == sizeof(int32_t) ? (int32_t)value : value;
}

#define LAYOUT(name, size, absent) attribute(layout, CUBLASLT_MATRIX_LAYOUT_##name, size, absent)
#define MATMUL(name, size, absent) attribute(matmul, CUBLASLT_MATMUL_DESC_##name, size, absent)

/* Tiled orders, complex numbers in two planes and lists of pointers are left to the kernels. */
static struct gemm_operand lt_operand(const struct descriptor *layout, const void *data)
{
    int64_t order = LAYOUT(ORDER, 4, -1), rows = LAYOUT(ROWS, 8, -1), columns = LAYOUT(COLS, 8, -1);
    bool by_rows = order == CUBLASLT_ORDER_ROW;
    bool is_plain = (by_rows || order == CUBLASLT_ORDER_COL) && LAYOUT(PLANE_OFFSET, 8, 0) == 0 &&
                    LAYOUT(BATCH_MODE, 4, 0) == CUBLASLT_BATCH_MODE_STRIDED;
    struct gemm_operand operand = {.data = is_plain ? data : NULL,
                                   .type = (cudaDataType)LAYOUT(TYPE, 4, -1),
                                   .length = by_rows ? columns : rows,
                                   .lines = by_rows ? rows : columns,
                                   .ld = LAYOUT(LD, 8, -1),
                                   .count = LAYOUT(BATCH_COUNT, 4, 1)};
    operand.stride = operand.count > 1 ? LAYOUT(STRIDED_BATCH_OFFSET, 8, 0) : 0;
    return operand;
}

/* By default a bias has D's type, but for inputs of one byte, which have rules of their own. */
static struct gemm_operand lt_bias(const struct descriptor *matmul, const struct gemm *gemm,
                                   int64_t rows)
{
    cudaDataType type = (cudaDataType)MATMUL(BIAS_DATA_TYPE, 4, -1);
    if (type == UNKNOWN_TYPE && gemm_element_size(gemm->a.type) > 1)
        type = gemm->d.type;
    return (struct gemm_operand){.data = (const void *)(uintptr_t)MATMUL(BIAS_POINTER, 8, 0),
                                 .type = type,
                                 .length = rows,
                                 .lines = 1,
                                 .count = gemm->d.count,
                                 .stride = MATMUL(BIAS_BATCH_STRIDE, 8, 0)};
}

static bool place_lt_scalars(struct gemm *gemm, int64_t mode, int64_t rows)
{
    static const double zero[2];
    bool is_vector = mode >= CUBLASLT_POINTER_MODE_DEVICE_VECTOR;
    gemm->alpha.device_count = is_vector ? rows : mode == CUBLASLT_POINTER_MODE_DEVICE;
    if (mode <= CUBLASLT_POINTER_MODE_DEVICE_VECTOR)
        gemm->beta.device_count = gemm->alpha.device_count;
    else if (mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO)
        gemm->beta.data = zero;
    return mode >= 0 && mode <= CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST;
}

static bool describe_lt(const struct hook_call *call, const struct cublas_library *library,
                        struct gemm *gemm)
{
    const struct descriptor *matmul = &(struct descriptor){
        CUBLAS_FIND(library, "cublasLtMatmulDescGetAttribute"), hook_pointer(call, ARG_LT_MATMUL)};
    struct descriptor *layout =
        &(struct descriptor){CUBLAS_FIND(library, "cublasLtMatrixLayoutGetAttribute"), NULL};
    struct gemm_operand *operands[] = {&gemm->a, &gemm->b, &gemm->c, &gemm->d};
    if (!call->event.object || !matmul->get || !matmul->object || !layout->get)
        return false;
    /* Each matrix comes just before its layout, and D is the last. */
    for (int at = 0, found = 0; at < call->row->arg_count; at++) {
        if (!has_kind(call, at, ARG_LT_LAYOUT))
            continue;
        if (!(layout->object = (const void *)(uintptr_t)hook_word_at(call, at)))
            return false;
        *operands[found++] = lt_operand(layout, (void *)(uintptr_t)hook_word_at(call, at - 1));
    }
    int64_t rows = LAYOUT(ROWS, 8, -1);
    int64_t epilogue = MATMUL(EPILOGUE, 4, CUBLASLT_EPILOGUE_DEFAULT);
    gemm->has_epilogue = epilogue != CUBLASLT_EPILOGUE_DEFAULT;
    gemm->scalar_type = (cudaDataType)MATMUL(SCALE_TYPE, 4, -1);
    if (epilogue & CUBLASLT_EPILOGUE_BIAS)
        gemm->bias = lt_bias(matmul, gemm, rows);
    if (MATMUL(FILL_MODE, 4, CUBLAS_FILL_MODE_FULL) != CUBLAS_FILL_MODE_FULL)
        gemm->c.data = gemm->d.data = NULL;
    return place_lt_scalars(gemm, MATMUL(POINTER_MODE, 4, -1), rows);
}

bool gemm_describe(const struct hook_call *call, struct gemm *gemm)
{
    const struct cublas_library *library = cublas_library_of(call->real);
    *gemm = (struct gemm){.alpha.data = hook_pointer(call, ARG_ALPHA),
                          .beta.data = hook_pointer(call, ARG_BETA)};
    return call->row->library == LIBRARY_CUBLASLT ? describe_lt(call, library, gemm)
                                                  : describe_plain(call, library, gemm);
}
