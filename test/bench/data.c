#include "test/bench/data.h"

#include "test/support/check.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    FILL_THREADS = 16
};

struct fill {
    void *data;
    enum test_operand operand;
    size_t first, end, element_size;
};

struct arena {
    struct test_buffer buffer;
    size_t filled; /* elements */
    size_t element_size;
};

static void *fill_range(void *argument)
{
    const struct fill fill = *(const struct fill *)argument;
    for (size_t i = fill.first; i < fill.end; i++) {
        if (fill.element_size == sizeof(float))
            ((float *)fill.data)[i] = (float)data_value(fill.operand, i, sizeof(float));
        else
            ((double *)fill.data)[i] = data_value(fill.operand, i, sizeof(double));
    }
    return NULL;
}

void data_fill(void *data, enum test_operand operand, size_t count, size_t element_size)
{
    pthread_t threads[FILL_THREADS];
    struct fill fills[FILL_THREADS];
    for (size_t i = 0; i < FILL_THREADS; i++) {
        fills[i] = (struct fill){data, operand, count * i / FILL_THREADS,
                                 count * (i + 1) / FILL_THREADS, element_size};
        CHECK_OK(pthread_create(&threads[i], NULL, fill_range, &fills[i]));
    }
    for (size_t i = 0; i < FILL_THREADS; i++)
        CHECK_OK(pthread_join(threads[i], NULL));
}

static struct arena *arena_of(enum test_memory kind, enum test_operand operand, size_t size)
{
    static struct arena arenas[TEST_MEMORY_KINDS][TEST_OPERAND_COUNT];
    struct arena *arena = &arenas[kind][operand];
    if (arena->buffer.size < size) {
        if (arena->buffer.data)
            test_buffer_destroy(&arena->buffer);
        *arena = (struct arena){.buffer = test_buffer_create(kind, 0, size)};
    }
    return arena;
}

void *data_operand(enum test_memory kind, enum test_operand operand, size_t count,
                   size_t element_size)
{
    struct arena *arena = arena_of(kind, operand, count * element_size);
    if (arena->filled >= count && arena->element_size == element_size)
        return arena->buffer.data;

    /* C is filled too, so that no call is timed while it faults pages in. */
    if (test_memory_on_device(kind)) {
        struct test_buffer part = arena->buffer;
        part.size = count * element_size;
        test_buffer_upload(&part, data_operand(TEST_PAGEABLE, operand, count, element_size));
    } else {
        data_fill(arena->buffer.data, operand, count, element_size);
    }
    arena->filled = count;
    arena->element_size = element_size;
    return arena->buffer.data;
}

void data_write(enum test_memory kind, void *data, size_t index, size_t element_size, double value)
{
    float narrow = (float)value;
    const void *source = element_size == sizeof narrow ? (void *)&narrow : &value;
    char *target = (char *)data + index * element_size;
    if (test_memory_on_device(kind))
        CHECK_OK(cuMemcpyHtoD((CUdeviceptr)target, source, element_size));
    else
        memcpy(target, source, element_size);
}

double data_read(enum test_memory kind, const void *data, size_t index, size_t element_size)
{
    union {
        float narrow;
        double wide;
    } value;
    const char *source = (const char *)data + index * element_size;
    if (test_memory_on_device(kind))
        CHECK_OK(cuMemcpyDtoH(&value, (CUdeviceptr)source, element_size));
    else
        memcpy(&value, source, element_size);
    return element_size == sizeof(float) ? value.narrow : value.wide;
}
