#include "test/bench/problem.h"

#include "test/support/check.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    SAMPLES = 256,
    /* In rounding errors of a typical partial sum. */
    TOLERANCE = 8,
};

static const struct test_routine *routine_named(const char *name)
{
    for (size_t i = 0; i < TEST_ROUTINE_COUNT; i++)
        if (strcasestr(test_routines[i].name, name) &&
            strcasecmp(strcasestr(test_routines[i].name, name), name) == 0)
            return &test_routines[i];
    test_fail(__FILE__, __LINE__, "the routine's name is known", 0);
}

bool problem_consumes_output(const struct problem *problem)
{
    return problem->call.routine->family == CUBLASXT_TRSM;
}

/* A random triangle is too ill-conditioned to solve with, unless its diagonal dominates. */
static void write_diagonal(const struct problem *problem, bool dominant)
{
    size_t order = problem->call.m;
    for (size_t i = 0; i < order * order; i += order + 1)
        data_write(problem->kinds[TEST_A], problem->call.data[TEST_A], i, problem->unit,
                   dominant ? (double)order : data_value(TEST_A, i, problem->unit));
}

struct problem problem_create(const char *routine, size_t m, size_t n, size_t k,
                              const enum test_memory *kinds)
{
    struct problem problem = {.call = {.routine = routine_named(routine),
                                       .side = CUBLAS_SIDE_LEFT,
                                       .uplo = CUBLAS_FILL_MODE_LOWER,
                                       .diag = CUBLAS_DIAG_NON_UNIT,
                                       .m = m,
                                       .n = n,
                                       .k = k,
                                       .alpha = 1}};
    struct test_call *call = &problem.call;
    problem.unit = test_routine_element_size(call->routine);
    for (enum test_operand i = 0; i < TEST_OPERAND_COUNT; i++) {
        struct test_shape shape = test_call_shape(call, i);
        enum test_operand store = i == test_routine_output(call->routine) ? TEST_C : i;
        problem.kinds[i] = kinds[i];
        call->ld[i] = shape.rows;
        if (shape.used)
            call->data[i] = data_operand(kinds[i], store, shape.rows * shape.columns, problem.unit);
    }
    if (problem_consumes_output(&problem))
        write_diagonal(&problem, true);
    CHECK_OK(cuCtxSynchronize());
    return problem;
}

void problem_destroy(const struct problem *problem)
{
    if (problem_consumes_output(problem))
        write_diagonal(problem, false);
}

/* The first two are opposite corners. */
static size_t sample_index(const struct test_call *call, size_t sample)
{
    size_t count = call->m * call->n;
    size_t index = sample < 2 ? sample * (count - 1) : data_hash(sample) % count;
    size_t row = index % call->m, column = index / call->m;
    return test_call_writes(call, row, column) ? index : column + row * call->m;
}

void problem_reset(const struct problem *problem)
{
    const struct test_call *call = &problem->call;
    if (problem_consumes_output(problem)) {
        CHECK(!test_memory_on_device(problem->kinds[TEST_B]));
        data_fill(call->data[TEST_B], TEST_B, call->m * call->n, problem->unit);
        return;
    }
    for (size_t sample = 0; sample < SAMPLES; sample++)
        data_write(problem->kinds[TEST_C], call->data[TEST_C], sample_index(call, sample),
                   problem->unit, NAN);
    CHECK_OK(cuCtxSynchronize());
}

static double input(const struct problem *problem, enum test_operand operand, size_t row,
                    size_t column)
{
    return data_value(operand, row + column * problem->call.ld[operand], problem->unit);
}

/* Term `l` of element (i, j) of the product; for trsm, of A times the solution. */
static double term(const struct problem *problem, size_t i, size_t j, size_t l)
{
    const struct test_call *call = &problem->call;
    double a = input(problem, TEST_A, i, l);
    switch (call->routine->family) {
    case CUBLASXT_SYRK:
        return a * input(problem, TEST_A, j, l);
    case CUBLASXT_SYMM:
        return (l <= i ? a : input(problem, TEST_A, l, i)) * input(problem, TEST_B, l, j);
    case CUBLASXT_TRMM:
        return l <= i ? a * input(problem, TEST_B, l, j) : 0;
    case CUBLASXT_TRSM:
        a = l == i ? (double)call->m : a;
        return l <= i ? a * ((const double *)call->data[TEST_B])[l + j * call->m] : 0;
    default:
        return a * input(problem, TEST_B, l, j);
    }
}

bool problem_is_solved(const struct problem *problem)
{
    const struct test_call *call = &problem->call;
    double epsilon = problem->unit == sizeof(float) ? FLT_EPSILON : DBL_EPSILON;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        size_t index = sample_index(call, sample), i = index % call->m, j = index / call->m;
        long double sum = 0;
        for (size_t l = 0; l < call->k; l++)
            sum += term(problem, i, j, l);
        double other =
            problem_consumes_output(problem)
                ? input(problem, TEST_B, i, j)
                : data_read(problem->kinds[TEST_C], call->data[TEST_C], index, problem->unit);
        double root = sqrt((double)call->k), typical = root / 16 + fabs(other) / 2 + 1;
        if (!(fabs(other - (double)sum) <= TOLERANCE * epsilon * root * typical)) {
            fprintf(stderr, "element (%zu, %zu): %.17g against %.17Lg\n", i, j, other, sum);
            return false;
        }
    }
    return true;
}

cublasStatus_t problem_issue_resident(const struct problem *problem, cublasHandle_t handle)
{
    const struct test_call *call = &problem->call;
    const double one = 1, zero = 0;
    const cublasOperation_t plain = CUBLAS_OP_N;
    int m = (int)call->m, n = (int)call->n, k = (int)call->k;
    void *a = call->data[TEST_A], *b = call->data[TEST_B], *c = call->data[TEST_C];
    if (problem->unit == sizeof(float))
        return cublasSgemm(handle, plain, plain, m, n, k, &(float){1}, a, m, b, k, &(float){0}, c,
                           m);
    switch (call->routine->family) {
    case CUBLASXT_SYRK:
        return cublasDsyrk(handle, call->uplo, plain, n, k, &one, a, n, &zero, c, n);
    case CUBLASXT_SYMM:
        return cublasDsymm(handle, call->side, call->uplo, m, n, &one, a, m, b, m, &zero, c, m);
    case CUBLASXT_TRSM:
        return cublasDtrsm(handle, call->side, call->uplo, plain, call->diag, m, n, &one, a, m, b,
                           m);
    case CUBLASXT_TRMM:
        return cublasDtrmm(handle, call->side, call->uplo, plain, call->diag, m, n, &one, a, m, b,
                           m, c, m);
    default:
        return cublasDgemm(handle, plain, plain, m, n, k, &one, a, m, b, k, &zero, c, m);
    }
}
