/* The public reproducer: sgemm with m = k = 100000 and n = 10000, 48 GB of operands, and device 0
 * selected twice. Elements follow from their position, so a sample of C can be checked without
 * keeping A. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "test/scenarios/scenario.h"

enum {
    THREADS = 12,
    SAMPLES = 400,
    COLUMNS_A_COPY = 16
};

struct matrix {
    size_t rows, columns;
    uint32_t seed;
    float *data;
    bool on_device;
};

struct share {
    const struct matrix *matrix;
    size_t first_column, end_column;
};

/* From -2 to 1, so that every sum is exact in single precision. */
static float element(const struct matrix *matrix, size_t row, size_t column)
{
    uint32_t hash = (uint32_t)row * 2654435761U + (uint32_t)column * 2246822519U + matrix->seed;
    return (float)((int)((hash ^ hash >> 15) * 3266489917U >> 30) - 2);
}

static void write_columns(const struct matrix *matrix, float *out, size_t first, size_t count)
{
    for (size_t column = first; column < first + count; column++)
        for (size_t row = 0; row < matrix->rows; row++)
            *out++ = element(matrix, row, column);
}

static void fill_share(void *argument)
{
    const struct share *share = argument;
    const struct matrix *matrix = share->matrix;
    size_t column_size = matrix->rows * sizeof(float);
    test_use_device(0);
    struct test_buffer slot = test_buffer_create(TEST_PINNED, 0, COLUMNS_A_COPY * column_size);
    for (size_t first = share->first_column; first < share->end_column; first += COLUMNS_A_COPY) {
        size_t left = share->end_column - first;
        size_t count = left < COLUMNS_A_COPY ? left : COLUMNS_A_COPY;
        float *target = matrix->data + first * matrix->rows;
        write_columns(matrix, matrix->on_device ? slot.data : target, first, count);
        if (matrix->on_device)
            CHECK_OK(cuMemcpyHtoD((CUdeviceptr)target, slot.data, count * column_size));
    }
    test_buffer_destroy(&slot);
}

static struct test_buffer matrix_create(struct matrix *matrix, enum test_memory kind)
{
    struct test_buffer buffer =
        test_buffer_create(kind, 0, matrix->rows * matrix->columns * sizeof(float));
    matrix->data = buffer.data;
    matrix->on_device = test_memory_on_device(kind);
    if (kind == TEST_PAGEABLE) /* Ten million page faults would take longer than the product. */
        madvise((void *)((uintptr_t)buffer.data & ~(uintptr_t)0xfff), buffer.size, MADV_HUGEPAGE);

    struct test_worker workers[THREADS];
    struct share shares[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        shares[i] = (struct share){matrix, matrix->columns * i / THREADS,
                                   matrix->columns * (i + 1) / THREADS};
        test_worker_start(&workers[i]);
        test_worker_begin(&workers[i], fill_share, &shares[i]);
    }
    for (size_t i = 0; i < THREADS; i++) {
        test_worker_finish(&workers[i]);
        test_worker_stop(&workers[i]);
    }
    return buffer;
}

static bool sample_is_right(const struct matrix *a, const struct matrix *b, const struct matrix *c,
                            size_t sample)
{
    /* Counts back from the last element, which has the largest offset. */
    size_t row = c->rows - 1 - sample * 7919 % c->rows;
    size_t column = c->columns - 1 - sample * 613 % c->columns;
    float found, expected = element(c, row, column);
    for (size_t l = 0; l < a->columns; l++)
        expected += element(a, row, l) * element(b, l, column);
    CHECK_OK(cuMemcpyDtoH(&found, (CUdeviceptr)(c->data + row + column * c->rows), sizeof found));
    return found == expected;
}

/* MEMORY OF A[/DIVISOR OF THE SIZES] */
static const char *sgemm(const char *const *parameters)
{
    size_t divisor = *parameters[1] ? strtoul(parameters[1], NULL, 10) : 1;
    CHECK(divisor > 0 && divisor <= 8192);
    size_t m = 100000 / divisor, n = 10000 / divisor, k = m;
    struct matrix a = {.rows = m, .columns = k, .seed = 1},
                  b = {.rows = k, .columns = n, .seed = 2},
                  c = {.rows = m, .columns = n, .seed = 3};
    double start = test_seconds();
    struct test_buffer buffers[] = {matrix_create(&a, test_memory_by_name(parameters[0])),
                                    matrix_create(&b, TEST_POOL), matrix_create(&c, TEST_POOL)};
    cublasXtHandle_t handle = test_xt_create(2, (int[]){0, 0});
    CHECK_OK(cublasXtSetBlockDim(handle, (int)(8192 / divisor)));

    const float one = 1;
    double filled = test_seconds();
    CHECK_OK(cublasXtSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, a.data, m, b.data, k,
                           &one, c.data, m));
    test_outcome("seconds", "%.1f to fill, %.1f in sgemm", filled - start, test_seconds() - filled);
    int right = 0;
    for (size_t sample = 0; sample < SAMPLES; sample++)
        right += sample_is_right(&a, &b, &c, sample);

    CHECK_OK(cublasXtDestroy(handle));
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        test_buffer_destroy(&buffers[i]);
    return outcome_format("%d of %d samples right", right, SAMPLES);
}

const struct scenario scenarios[] = {{"sgemm", sgemm}, {0}};
