#include "test/bench/problem.h"

#include "test/support/check.h"

#include <dlfcn.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    SAMPLES = 256
};

/* What the sampled elements of C hold before a call with beta 1. */
static const double first_value = 1000;

struct check {
    struct test_call before;
    const void *output;
    atomic_bool wrong;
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

/* A random triangle is too ill-conditioned to solve with, unless its diagonal dominates, and a
 * Hermitian matrix has a real diagonal. `suited` false puts the random values back. */
static void write_diagonal(const struct problem *problem, bool suited)
{
    bool hermitian = problem->call.routine->family == CUBLASXT_HEMM;
    if (!hermitian && !problem_consumes_output(problem))
        return;
    size_t order = problem->call.ld[TEST_A], parts = problem->parts;
    double value = hermitian ? 0 : (double)order;
    size_t part = hermitian ? 1 : 0; /* the imaginary one, or the real */
    for (size_t i = part; i < order * order * parts; i += (order + 1) * parts)
        data_write(problem->kinds[TEST_A], problem->call.data[TEST_A], i, problem->unit,
                   suited ? value : data_value(TEST_A, i, problem->unit));
}

static struct test_call call_with(const struct test_routine *routine, const char *flags)
{
    cublasOperation_t transposed = test_routine_is_hermitian(routine) ? CUBLAS_OP_C : CUBLAS_OP_T;
    return (struct test_call){
        .routine = routine,
        .transa = strchr(flags, 'a') ? transposed : CUBLAS_OP_N,
        .transb = strchr(flags, 'b') ? transposed : CUBLAS_OP_N,
        .side = strchr(flags, 'r') ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT,
        .uplo = strchr(flags, 'u') ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER,
        .diag = CUBLAS_DIAG_NON_UNIT,
        .alpha = 1,
        .beta = strchr(flags, 'z') ? 0 : 1,
    };
}

static size_t real_count(const struct problem *problem, enum test_operand operand)
{
    struct test_shape shape = test_call_shape(&problem->call, operand);
    return shape.rows * shape.columns * problem->parts;
}

struct problem problem_create(const char *routine, size_t m, size_t n, size_t k, const char *flags,
                              const enum test_memory *kinds)
{
    struct problem problem = {.call = call_with(routine_named(routine), flags)};
    struct test_call *call = &problem.call;
    call->m = m;
    call->n = n;
    call->k = k;
    problem.parts = test_routine_is_complex(call->routine) ? 2 : 1;
    problem.unit = test_routine_element_size(call->routine) / problem.parts;
    for (enum test_operand i = 0; i < TEST_OPERAND_COUNT; i++) {
        struct test_shape shape = test_call_shape(call, i);
        enum test_operand store = i == test_routine_output(call->routine) ? TEST_C : i;
        problem.kinds[i] = kinds[i];
        call->ld[i] = shape.rows;
        if (shape.used)
            call->data[i] = data_operand(kinds[i], store, real_count(&problem, i), problem.unit);
    }
    if (call->routine->family == CUBLASXT_HERKX)
        call->data[TEST_B] = call->data[TEST_A];
    write_diagonal(&problem, true);
    CHECK_OK(cuCtxSynchronize());
    return problem;
}

void problem_destroy(const struct problem *problem)
{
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
        data_fill(call->data[TEST_B], TEST_B, real_count(problem, TEST_B), problem->unit);
        return;
    }
    bool read = call->beta != 0 && !test_routine_is_triangular(call->routine);
    for (size_t sample = 0; sample < SAMPLES; sample++)
        for (size_t part = 0; part < problem->parts; part++)
            data_write(problem->kinds[TEST_C], call->data[TEST_C],
                       sample_index(call, sample) * problem->parts + part, problem->unit,
                       !read       ? NAN
                       : part == 0 ? first_value
                                   : 0);
    CHECK_OK(cuCtxSynchronize());
}

static void check_samples(void *context, size_t first, size_t end)
{
    struct check *check = context;
    const struct test_call *call = &check->before;
    for (size_t sample = first; sample < end; sample++) {
        size_t index = sample_index(call, sample), row = index % call->m, column = index / call->m;
        if (!test_reference_accepts(call, check->output, row, column) &&
            !atomic_exchange(&check->wrong, true))
            fprintf(stderr, "element (%zu, %zu) is wrong\n", row, column);
    }
}

bool problem_is_solved(const struct problem *problem)
{
    const struct test_call *call = &problem->call;
    enum test_operand output = test_routine_output(call->routine);
    struct check check = {.before = *call, .output = call->data[output]};
    for (enum test_operand i = TEST_A; i <= TEST_B; i++)
        if (call->data[i] && (i == output || test_memory_on_device(problem->kinds[i])))
            check.before.data[i] =
                data_operand(TEST_PAGEABLE, i, real_count(problem, i), problem->unit);

    /* Only the samples of these two are touched, so they take next to no memory. */
    void *before = check.before.data[TEST_C] = calloc(real_count(problem, output), problem->unit);
    void *after = calloc(real_count(problem, output), problem->unit);
    CHECK(before && after);
    for (size_t sample = 0; sample < SAMPLES && output == TEST_C; sample++) {
        size_t index = sample_index(call, sample);
        test_element_set(call->routine->type, before, index, first_value);
        for (size_t i = index * problem->parts; i < (index + 1) * problem->parts; i++)
            data_write(TEST_PAGEABLE, after, i, problem->unit,
                       data_read(problem->kinds[TEST_C], call->data[TEST_C], i, problem->unit));
        check.output = after;
    }
    data_in_parallel(check_samples, &check, SAMPLES);
    free(before);
    free(after);
    return !check.wrong;
}

static void *plain_routine(const struct test_routine *routine)
{
    char name[32];
    bool versioned = routine->family != CUBLASXT_SYRKX && routine->family != CUBLASXT_HERKX;
    snprintf(name, sizeof name, "cublas%s%s", routine->name + strlen("cublasXt"),
             versioned ? "_v2" : "");
    void *function = dlsym(RTLD_DEFAULT, name);
    CHECK(function);
    return function;
}

/* The routines of one form differ only in what their pointers point to. */
#define CALL_AS(...) ((cublasStatus_t(*)(cublasHandle_t, __VA_ARGS__))plain_routine(call->routine))
#define MATRIX void *, int
#define PASS(operand) call->data[operand], (int)call->ld[operand]

cublasStatus_t problem_issue_resident(const struct problem *problem, cublasHandle_t handle)
{
    const struct test_call *call = &problem->call;
    double complex scalars[2], *alpha = &scalars[0], *beta = &scalars[1];
    test_element_set(call->routine->type, alpha, 0, call->alpha);
    test_element_set(call->routine->type, beta, 0, call->beta);
    int m = (int)call->m, n = (int)call->n, k = (int)call->k;
    typedef cublasOperation_t op;
    typedef cublasFillMode_t fill;
    typedef cublasSideMode_t side;
    switch (call->routine->family) {
    case CUBLASXT_GEMM:
        return CALL_AS(op, op, int, int, int, void *, MATRIX, MATRIX, void *,
                       MATRIX)(handle, call->transa, call->transb, m, n, k, alpha, PASS(TEST_A),
                               PASS(TEST_B), beta, PASS(TEST_C));
    case CUBLASXT_SYRK:
    case CUBLASXT_HERK:
        return CALL_AS(fill, op, int, int, void *, MATRIX, void *, MATRIX)(
            handle, call->uplo, call->transa, n, k, alpha, PASS(TEST_A), beta, PASS(TEST_C));
    case CUBLASXT_SYMM:
    case CUBLASXT_HEMM:
        return CALL_AS(side, fill, int, int, void *, MATRIX, MATRIX, void *,
                       MATRIX)(handle, call->side, call->uplo, m, n, alpha, PASS(TEST_A),
                               PASS(TEST_B), beta, PASS(TEST_C));
    case CUBLASXT_TRSM:
        return CALL_AS(side, fill, op, cublasDiagType_t, int, int, void *, MATRIX,
                       MATRIX)(handle, call->side, call->uplo, call->transa, call->diag, m, n,
                               alpha, PASS(TEST_A), PASS(TEST_B));
    case CUBLASXT_TRMM:
        return CALL_AS(side, fill, op, cublasDiagType_t, int, int, void *, MATRIX, MATRIX,
                       MATRIX)(handle, call->side, call->uplo, call->transa, call->diag, m, n,
                               alpha, PASS(TEST_A), PASS(TEST_B), PASS(TEST_C));
    default:
        return CALL_AS(fill, op, int, int, void *, MATRIX, MATRIX, void *,
                       MATRIX)(handle, call->uplo, call->transa, n, k, alpha, PASS(TEST_A),
                               PASS(TEST_B), beta, PASS(TEST_C));
    }
}
