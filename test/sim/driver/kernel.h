/* Kernels of loaded modules. */
#ifndef TEST_SIM_DRIVER_KERNEL_H
#define TEST_SIM_DRIVER_KERNEL_H

#include "test/sim/driver/work.h"

enum {
    MAX_PARAMETERS = 64
};

struct function {
    CUfunction handle;
    CUmodule module;
    unsigned long long context_id;
    char *name;
    size_t parameter_count;
    struct parameter {
        size_t offset, bytes;
    } parameters[MAX_PARAMETERS];
    struct function *next;
};

CUresult function_find(CUfunction handle, const struct function **function);

#endif
