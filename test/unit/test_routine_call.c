#include "test/unit/example_call.h"

#include <criterion/criterion.h>

static struct xt_call oblong(enum xt_family family, cublasOperation_t trans, cublasSideMode_t side)
{
    struct xt_call call = example_call(family);
    call.m = 2;
    call.n = 3;
    call.k = 5;
    call.transa = trans;
    call.side = side;
    xt_call_shape(&call);
    return call;
}

static bool has_shape(const struct xt_call *call, int index, size_t rows, size_t columns)
{
    return call->operands[index].rows == rows && call->operands[index].columns == columns;
}

Test(call, shapes_follow_the_options)
{
    struct xt_call gemm = oblong(XT_GEMM, CUBLAS_OP_T, CUBLAS_SIDE_LEFT);
    cr_expect(has_shape(&gemm, OPERAND_A, 5, 2) && has_shape(&gemm, OPERAND_B, 5, 3));
    cr_expect(has_shape(&gemm, OPERAND_C, 2, 3));

    struct xt_call syrk = oblong(XT_SYRK, CUBLAS_OP_N, CUBLAS_SIDE_LEFT);
    cr_expect(has_shape(&syrk, OPERAND_A, 3, 5) && has_shape(&syrk, OPERAND_C, 3, 3));
    cr_expect_null(syrk.operands[OPERAND_B].name);
    cr_expect_eq(syrk.operands[OPERAND_C].part, PART_LOWER);

    struct xt_call spmm = oblong(XT_SPMM, CUBLAS_OP_N, CUBLAS_SIDE_RIGHT);
    cr_expect(has_shape(&spmm, OPERAND_A, 6, 1));
    cr_expect_str_eq(spmm.operands[OPERAND_A].name, "AP");

    struct xt_call trsm = oblong(XT_TRSM, CUBLAS_OP_N, CUBLAS_SIDE_LEFT);
    cr_expect(has_shape(&trsm, OPERAND_A, 2, 2));
    cr_expect(trsm.operands[OPERAND_B].read && trsm.operands[OPERAND_B].written);
    cr_expect_null(trsm.operands[OPERAND_C].name);
}

Test(call, an_extent_ends_at_the_last_element_and_saturates)
{
    struct xt_call call = oblong(XT_GEMM, CUBLAS_OP_N, CUBLAS_SIDE_LEFT);
    cr_expect_eq(xt_call_extent(&call, OPERAND_C), (2 * ORDER + 2) * sizeof(double));
    cr_expect_eq(xt_call_dense_size(&call, OPERAND_C), 6 * sizeof(double));
    call.operands[OPERAND_C].ld = SIZE_MAX / 2;
    cr_expect_eq(xt_call_extent(&call, OPERAND_C), SIZE_MAX);
}

Test(call, zero_scalars_narrow_what_is_read)
{
    struct xt_call call = example_call(XT_GEMM);
    call.beta = &ZERO;
    xt_call_read_scalars(&call);
    cr_expect(call.operands[OPERAND_A].read && !call.operands[OPERAND_C].read);
    call.alpha = &ZERO;
    xt_call_read_scalars(&call);
    cr_expect(!call.operands[OPERAND_A].read && call.operands[OPERAND_C].written);
}

Test(call, only_a_complex_scalar_has_an_imaginary_part)
{
    const double imaginary[] = {0, 1};
    struct xt_call call = example_call(XT_HER2K);
    call.precision = XT_Z;
    call.alpha = call.beta = imaginary;
    xt_call_read_scalars(&call);
    cr_expect(!call.alpha_is_zero && call.beta_is_zero);
}

Test(call, legality)
{
    const struct xt_call legal = example_call(XT_GEMM);
    struct xt_call call = legal;
    cr_expect(xt_call_is_legal(&call));
    call.operands[OPERAND_B].ld = ORDER - 1;
    cr_expect_not(xt_call_is_legal(&call));
    call = legal;
    call.transb = CUBLAS_OP_CONJG;
    cr_expect_not(xt_call_is_legal(&call));
    call = legal;
    call.beta = NULL;
    cr_expect_not(xt_call_is_legal(&call));
}

Test(call, flops)
{
    const double expected[XT_FAMILY_COUNT] = {
        [XT_GEMM] = 2000,  [XT_SYRK] = 1000,  [XT_HERK] = 1000,  [XT_SYR2K] = 2000,
        [XT_HER2K] = 2000, [XT_SYRKX] = 1000, [XT_HERKX] = 1000, [XT_SYMM] = 2000,
        [XT_HEMM] = 2000,  [XT_SPMM] = 2000,  [XT_TRSM] = 1000,  [XT_TRMM] = 1000};
    for (int family = 0; family < XT_FAMILY_COUNT; family++) {
        struct xt_call call = example_call(family);
        call.precision = XT_Z;
        cr_expect_eq(xt_call_flops(&call), 4 * expected[family], "family %d", family);
    }
}
