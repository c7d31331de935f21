/* One random case of the property test. */
#ifndef TEST_SCENARIOS_PROPERTY_H
#define TEST_SCENARIOS_PROPERTY_H

#include <stdint.h>

#include "test/support/routine.h"
#include "test/support/support.h"

struct property_options {
    uint64_t seed;
    size_t first, cases, scale;
    int devices[TEST_MAX_DEVICES];
    int device_count;
    enum test_memory kinds[TEST_MEMORY_KINDS];
    size_t kind_count;
};

struct property_allocation {
    enum test_memory kind;
    int device;
    size_t elements; /* 0 if the case does not use it */
    char *before;    /* its contents before the call */
};

struct property_case {
    struct test_call call; /* points into the allocations' `before` */
    int block;
    struct property_allocation allocations[TEST_OPERAND_COUNT];
    struct {
        size_t allocation, offset;
    } places[TEST_OPERAND_COUNT];
    uint64_t random;
};

/* A case depends only on the options and its index, so one can be replayed alone. */
struct property_case property_case_draw(const struct property_options *options, size_t index);
void property_case_describe(const struct property_case *drawn, char *text, size_t size);
void property_case_free(struct property_case *drawn);

#endif
