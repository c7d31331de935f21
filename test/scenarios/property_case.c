/* Draws a case: routine, options, shape, placement and data. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "test/scenarios/property.h"

enum {
    LARGEST_SIZE = 28
};

/* Finite, so that it is legal input, and large, so that reading it by mistake shows. */
static const double never_read = 4096;

static size_t draw_below(struct property_case *drawn, size_t limit)
{
    drawn->random = drawn->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (size_t)(drawn->random >> 33) % limit;
}

static bool draw_one_in(struct property_case *drawn, size_t count)
{
    return draw_below(drawn, count) == 0;
}

static double draw_real(struct property_case *drawn)
{
    return (double)draw_below(drawn, 1 << 20) / (1 << 19) - 1;
}

static double complex draw_value(struct property_case *drawn, bool is_complex)
{
    double real = draw_real(drawn);
    return is_complex ? real + draw_real(drawn) * I : real;
}

static double complex draw_scalar(struct property_case *drawn, bool is_complex, size_t zero_one_in)
{
    if (draw_one_in(drawn, zero_one_in))
        return 0;
    return draw_one_in(drawn, 3) ? 1 : 2 * draw_value(drawn, is_complex);
}

static size_t draw_size(struct property_case *drawn, size_t scale)
{
    if (draw_one_in(drawn, 12))
        return draw_below(drawn, 2);
    return 1 + draw_below(drawn, LARGEST_SIZE * scale);
}

static cublasOperation_t draw_operation(struct property_case *drawn)
{
    const struct test_routine *routine = drawn->call.routine;
    if (draw_one_in(drawn, 2))
        return CUBLAS_OP_N;
    if (test_routine_is_rank_update(routine))
        return test_routine_is_hermitian(routine) ? CUBLAS_OP_C : CUBLAS_OP_T;
    return draw_one_in(drawn, 2) ? CUBLAS_OP_C : CUBLAS_OP_T;
}

static void draw_arguments(struct property_case *drawn, size_t scale)
{
    static const int blocks[] = {8, 11, 16, 32};
    struct test_call *call = &drawn->call;
    call->side = draw_one_in(drawn, 2) ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
    call->uplo = draw_one_in(drawn, 2) ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
    call->diag = draw_one_in(drawn, 2) ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    call->transa = draw_operation(drawn);
    call->transb = draw_operation(drawn);
    call->m = draw_size(drawn, scale);
    call->n = draw_size(drawn, scale);
    call->k = draw_size(drawn, scale);
    drawn->block = blocks[draw_below(drawn, COUNT_OF(blocks))] * (int)scale;

    cublasXtBlasOp_t family = call->routine->family;
    bool is_complex = test_routine_is_complex(call->routine);
    /* herkx takes a complex alpha, but only a real one keeps its product Hermitian. */
    bool real_alpha = family == CUBLASXT_HERK || family == CUBLASXT_HERKX;
    bool real_beta = real_alpha || family == CUBLASXT_HER2K;
    call->alpha = draw_scalar(drawn, is_complex && !real_alpha, 8);
    call->beta = draw_scalar(drawn, is_complex && !real_beta, 3);
    /* Unlike the BLAS, stock Xt does not scale C when k is 0. */
    if (call->k == 0 && !test_shim_loaded())
        call->beta = 1;
}

static void draw_memory(struct property_case *drawn, const struct property_options *options)
{
    /* Independent draws would seldom put all three operands in one place. */
    bool together = draw_one_in(drawn, 3);
    for (size_t i = 0; i < TEST_OPERAND_COUNT; i++) {
        drawn->allocations[i].kind = options->kinds[draw_below(drawn, options->kind_count)];
        drawn->allocations[i].device = (int)draw_below(drawn, (size_t)test_device_count());
        if (together)
            drawn->allocations[i] = drawn->allocations[0];
    }
    bool stock_spmm = drawn->call.routine->family == CUBLASXT_SPMM && !test_shim_loaded();
    if (stock_spmm && test_memory_on_device(drawn->allocations[TEST_A].kind))
        drawn->allocations[TEST_A].kind = TEST_PAGEABLE;
}

/* Half of the time there is no slack: the operand ends on its allocation's last byte. */
static size_t draw_slack(struct property_case *drawn)
{
    return draw_one_in(drawn, 2) ? 0 : 1 + draw_below(drawn, 9);
}

static void draw_layout(struct property_case *drawn)
{
    struct test_call *call = &drawn->call;
    bool shared = draw_one_in(drawn, 5);
    bool in_place = call->routine->family == CUBLASXT_TRMM && draw_one_in(drawn, 2);
    for (enum test_operand operand = TEST_A; operand < TEST_OPERAND_COUNT; operand++) {
        struct test_shape shape = test_call_shape(call, operand);
        if (!shape.used)
            continue;
        if (operand == TEST_C && in_place) {
            drawn->places[TEST_C] = drawn->places[TEST_B];
            call->ld[TEST_C] = call->ld[TEST_B];
            continue;
        }
        size_t ld = (shape.rows ? shape.rows : 1) + draw_slack(drawn);
        size_t span = shape.rows && shape.columns ? (shape.columns - 1) * ld + shape.rows : 1;
        size_t index = shared ? TEST_A : operand;
        size_t offset = drawn->allocations[index].elements + draw_slack(drawn);
        drawn->allocations[index].elements = offset + span + draw_slack(drawn);
        drawn->places[operand].allocation = index;
        drawn->places[operand].offset = offset;
        call->ld[operand] = ld;
    }
}

static double complex a_element(const struct test_call *call, size_t i, size_t j,
                                double complex value)
{
    cublasXtBlasOp_t family = call->routine->family;
    bool triangular = test_routine_is_triangular(call->routine);
    if (!triangular && family != CUBLASXT_SYMM && family != CUBLASXT_HEMM)
        return value;
    if (call->uplo == CUBLAS_FILL_MODE_LOWER ? i < j : i > j)
        return never_read;
    if (!triangular)
        return i == j && family == CUBLASXT_HEMM ? creal(value) : value;
    /* A dominant diagonal keeps the solve well conditioned. */
    if (i != j)
        return value / (double)test_call_shape(call, TEST_A).rows;
    return call->diag == CUBLAS_DIAG_UNIT ? never_read : 3 + value;
}

/* The value that an element needs for the call to be legal and well defined. */
static double complex fitting_element(const struct test_call *call, enum test_operand operand,
                                      size_t i, size_t j, double complex value)
{
    const struct test_routine *routine = call->routine;
    if (operand == TEST_A)
        return a_element(call, i, j, value);
    if (operand == TEST_B) {
        if (routine->family != CUBLASXT_SYRKX && routine->family != CUBLASXT_HERKX)
            return value;
        /* B = A D for a real diagonal D, as these routines require a symmetric product. */
        double scale = (call->transa == CUBLAS_OP_N ? j : i) % 2 ? 0.5 : -2;
        return scale *
               test_element_get(routine->type, call->data[TEST_A], i + j * call->ld[TEST_A]);
    }
    if (routine->family == CUBLASXT_TRMM)
        return value;
    if (call->beta == 0)
        return NAN;
    return i == j && test_routine_is_hermitian(routine) ? creal(value) : value;
}

static void draw_data(struct property_case *drawn)
{
    struct test_call *call = &drawn->call;
    cublasXtOpType_t type = call->routine->type;
    size_t element_size = test_routine_element_size(call->routine);
    for (size_t i = 0; i < TEST_OPERAND_COUNT; i++) {
        struct property_allocation *allocation = &drawn->allocations[i];
        allocation->before = malloc(allocation->elements * element_size + 1);
        CHECK(allocation->before);
        for (size_t e = 0; e < allocation->elements; e++)
            test_element_set(type, allocation->before, e, draw_value(drawn, true));
    }
    for (enum test_operand operand = TEST_A; operand < TEST_OPERAND_COUNT; operand++) {
        struct test_shape shape = test_call_shape(call, operand);
        char *data = drawn->allocations[drawn->places[operand].allocation].before +
                     drawn->places[operand].offset * element_size;
        call->data[operand] = data;
        for (size_t j = 0; j < shape.columns; j++) {
            for (size_t i = 0; i < shape.rows; i++) {
                size_t e = i + j * call->ld[operand];
                double complex value = test_element_get(type, data, e);
                test_element_set(type, data, e, fitting_element(call, operand, i, j, value));
            }
        }
    }
}

struct property_case property_case_draw(const struct property_options *options, size_t index)
{
    uint64_t mixed = (options->seed << 32 | index) * 0x9e3779b97f4a7c15ULL;
    struct property_case drawn = {.random = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9ULL};
    drawn.call.routine = &test_routines[index % TEST_ROUTINE_COUNT];
    draw_arguments(&drawn, options->scale);
    draw_memory(&drawn, options);
    draw_layout(&drawn);
    draw_data(&drawn);
    return drawn;
}

void property_case_describe(const struct property_case *drawn, char *text, size_t size)
{
    const struct test_call *call = &drawn->call;
    size_t used = (size_t)snprintf(
        text, size,
        "%s side=%c uplo=%c trans=%c%c diag=%c m=%zu n=%zu k=%zu alpha=%.2g%+.2gi beta=%.2g%+.2gi "
        "block=%d",
        call->routine->name, "LR"[call->side], "LU"[call->uplo], "NTC"[call->transa],
        "NTC"[call->transb], "NU"[call->diag], call -> m, call -> n, call -> k, creal(call->alpha),
        cimag(call->alpha), creal(call->beta), cimag(call->beta), drawn -> block);
    for (enum test_operand operand = TEST_A; operand < TEST_OPERAND_COUNT; operand++) {
        size_t index = drawn->places[operand].allocation;
        if (test_call_shape(call, operand).used && used < size)
            used +=
                (size_t)snprintf(text + used, size - used, " %c=%s@%d#%zu+%zu,ld=%zu",
                                 "ABC"[operand], test_memory_name(drawn->allocations[index].kind),
                                 drawn -> allocations[index].device, index,
                                 drawn->places[operand].offset, call->ld[operand]);
    }
}

void property_case_free(struct property_case *drawn)
{
    for (size_t i = 0; i < TEST_OPERAND_COUNT; i++)
        free(drawn->allocations[i].before);
}
