#include "test/fast/trial.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    PADDING = 3,
    LATTICE_POINTS = 24, /* along each side */
};

static const struct test_routine *find_routine(const char *name)
{
    size_t i = 0;
    while (strcasecmp(test_routines[i].name + strlen("cublasXt"), name) != 0)
        CHECK(++i < TEST_ROUTINE_COUNT);
    return &test_routines[i];
}

static struct test_call parse_call(const char *const *words)
{
    const char *flags = words[2];
    struct test_call call = {
        .routine = find_routine(words[0]),
        .side = strchr(flags, 'r') ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT,
        .uplo = strchr(flags, 'u') ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER,
        .transa = strchr(flags, 'a') ? CUBLAS_OP_T : CUBLAS_OP_N,
        .transb = strchr(flags, 'b') ? CUBLAS_OP_C : CUBLAS_OP_N,
        .alpha = 0.75,
        .beta = strchr(flags, 'z') ? 0 : -1.5,
    };
    char *rest;
    call.m = strtoul(words[1], &rest, 10);
    call.n = *rest ? strtoul(rest + 1, &rest, 10) : call.m;
    call.k = *rest ? strtoul(rest + 1, &rest, 10) : call.m;
    return call;
}

/* The operand's entry in a list such as pinned,pool@1,pageable. */
static struct test_buffer allocate(const char *places, enum test_operand operand, size_t size)
{
    char place[32];
    for (enum test_operand i = 0; i < operand && strchr(places, ','); i++)
        places = strchr(places, ',') + 1;
    snprintf(place, sizeof place, "%.*s", (int)strcspn(places, ",@"), places);
    const char *after = places + strlen(place);
    int device = *after == '@' ? (int)strtol(after + 1, NULL, 10) : 0;
    return test_buffer_create(test_memory_by_name(place), device, size);
}

static void *random_values(const struct test_routine *routine, size_t count, uint64_t seed)
{
    void *values = malloc(count * test_routine_element_size(routine));
    CHECK(values);
    for (size_t i = 0; i < count; i++) {
        seed = seed * 6364136223846793005 + 1442695040888963407;
        double real = (int16_t)(seed >> 48) / 32768.0, imaginary = (int16_t)(seed >> 32) / 32768.0;
        test_element_set(routine->type, values, i, real + imaginary * I);
    }
    return values;
}

static void add_operand(struct trial *trial, enum test_operand operand, const char *places)
{
    struct test_call *before = &trial->before;
    struct test_shape shape = test_call_shape(before, operand);
    size_t ld = before->ld[operand] = shape.rows + PADDING, count = ld * shape.columns;
    before->data[operand] = random_values(before->routine, count, operand);
    /* A solve needs a dominant diagonal, and a Hermitian matrix a real one. */
    cublasXtBlasOp_t family = before->routine->family;
    bool hermitian = test_routine_is_hermitian(before->routine) &&
                     operand == (family == CUBLASXT_HEMM ? TEST_A : TEST_C);
    if (hermitian || (operand == TEST_A && family == CUBLASXT_TRSM))
        for (size_t i = 0; i < shape.rows; i++)
            test_element_set(before->routine->type, before->data[operand], i + i * ld, (double)ld);
    trial->buffers[operand] =
        allocate(places, operand, count * test_routine_element_size(before->routine));
    test_buffer_upload(&trial->buffers[operand], before->data[operand]);
}

struct trial trial_create(const char *const *words)
{
    struct trial trial = {.before = parse_call(words)};
    trial.call = trial.before;
    for (enum test_operand i = 0; i < TEST_OPERAND_COUNT; i++) {
        if (i > 0 && strchr(words[2], i == TEST_B ? 's' : 'i')) {
            trial.before.data[i] = trial.before.data[i - 1];
            trial.before.ld[i] = trial.before.ld[i - 1];
            trial.call.data[i] = trial.call.data[i - 1];
        } else if (test_call_shape(&trial.before, i).used) {
            add_operand(&trial, i, words[3]);
            trial.call.data[i] = trial.buffers[i].data;
        }
        trial.call.ld[i] = trial.before.ld[i];
    }
    return trial;
}

void trial_destroy(struct trial *trial)
{
    for (enum test_operand i = 0; i < TEST_OPERAND_COUNT; i++) {
        if (trial->buffers[i].data) {
            test_buffer_destroy(&trial->buffers[i]);
            free(trial->before.data[i]);
        }
    }
}

static enum test_operand output_of(const struct trial *trial)
{
    return trial->buffers[TEST_C].data ? TEST_C : TEST_B;
}

void trial_reload(const struct trial *trial)
{
    test_buffer_upload(&trial->buffers[output_of(trial)], trial->before.data[output_of(trial)]);
}

static char *download_output(const struct trial *trial)
{
    char *output = malloc(trial->buffers[output_of(trial)].size);
    CHECK(output);
    test_buffer_download(&trial->buffers[output_of(trial)], output);
    return output;
}

static bool on_lattice(size_t index, size_t size)
{
    return index == size - 1 || index % (size / LATTICE_POINTS + 1) == 0;
}

/* Off the lattice an element can only be seen to have changed, as all but a few must. */
bool trial_is_right(const struct trial *trial)
{
    const struct test_call *before = &trial->before;
    enum test_operand operand = output_of(trial);
    struct test_shape shape = test_call_shape(before, operand);
    size_t unit = test_routine_element_size(before->routine), ld = before->ld[operand];
    size_t unchanged = 0;
    char *output = download_output(trial);
    bool right = true;
    for (size_t column = 0; right && column < shape.columns; column++) {
        bool sampled = on_lattice(column, shape.columns);
        for (size_t row = 0; right && row < ld; row++) {
            size_t at = (row + column * ld) * unit;
            bool same = memcmp(output + at, (const char *)before->data[operand] + at, unit) == 0;
            if (row >= shape.rows || !test_call_writes(before, row, column))
                right = same;
            else if (sampled && on_lattice(row, shape.rows))
                right = test_reference_accepts(before, output, row, column);
            else if (same)
                right = ++unchanged <= 8;
            if (!right)
                fprintf(stderr, "%s: (%zu, %zu) is wrong\n", before->routine->name, row, column);
        }
    }
    free(output);
    return right;
}

bool trial_is_untouched(const struct trial *trial)
{
    enum test_operand operand = output_of(trial);
    char *output = download_output(trial);
    bool same = memcmp(output, trial->before.data[operand], trial->buffers[operand].size) == 0;
    free(output);
    return same;
}

const char *trial_run(const struct trial *trial, cublasXtHandle_t handle)
{
    if (test_call_issue(&trial->call, handle) != CUBLAS_STATUS_SUCCESS)
        return "error";
    return trial_is_right(trial) ? "right" : "wrong";
}
