/* Copies between the caller's host memory and a dense block, made by the CPU. */
#ifndef XTFIX_TRANSFER_HOST_COPY_H
#define XTFIX_TRANSFER_HOST_COPY_H

#include "shim/call/routine.h"

/* Sizes are in elements. */
struct host_copy {
    char *matrix; /* the block's first element in the caller's memory */
    size_t ld;    /* from the block's first column to its second */
    int ld_step;  /* what that distance gains with each column: 0, or 1 or -1 when packed */
    char *dense;
    size_t rows;
    size_t columns;
    size_t element_size;
    enum xt_part part; /* its diagonal meets the first row if lower, and the last if upper */
    bool to_matrix;
};

/* Elements from the start of column 0 to the start of `column`. */
static inline size_t host_column_offset(size_t ld, int ld_step, size_t column)
{
    return column * ld + (size_t)ld_step * (column * (column - 1) / 2);
}

/* Copies the elements whose index in the dense block is at least `first` and below `end`. */
void host_copy_range(const struct host_copy *copy, size_t first, size_t end);

#endif
