/* The CPU's copies between a matrix and a bounce buffer. */
#include "shim/transfer/host_copy.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    CACHE_LINE = 64,
    ROWS = 1 << 20, /* of floats: so large an output goes past the cache */
    LONGEST = 100,
    WATCHED_BYTES = 1024,
    UNTOUCHED = 0xff,
};

static void check_range(struct host_copy copy, size_t first, size_t end)
{
    char *to = copy.to_matrix ? copy.matrix : copy.dense;
    char *from = copy.to_matrix ? copy.dense : copy.matrix, expected[WATCHED_BYTES];
    for (size_t i = 0; i < WATCHED_BYTES; i++)
        from[i] = (char)(i % 251);
    memset(to, UNTOUCHED, WATCHED_BYTES);
    memset(expected, UNTOUCHED, WATCHED_BYTES);
    size_t start = first * copy.element_size;
    memcpy(expected + start, from + start, (end - first) * copy.element_size);

    host_copy_range(&copy, first, end);
    cr_assert_arr_eq(to, expected, WATCHED_BYTES, "elements %zu to %zu", first, end);
}

Test(host_copy, a_range_of_any_length_and_alignment_arrives_and_nothing_beside_it)
{
    char *matrix = aligned_alloc(CACHE_LINE, (ROWS + CACHE_LINE) * sizeof(float));
    char *dense = aligned_alloc(CACHE_LINE, ROWS * sizeof(float));
    cr_assert(matrix && dense);
    for (int to_matrix = 0; to_matrix < 2; to_matrix++) {
        for (size_t shift = 0; shift < CACHE_LINE; shift += sizeof(float)) {
            struct host_copy copy = {.matrix = matrix + shift,
                                     .ld = ROWS,
                                     .dense = dense,
                                     .rows = ROWS,
                                     .columns = 1,
                                     .element_size = sizeof(float),
                                     .part = PART_ALL,
                                     .to_matrix = to_matrix};
            for (size_t length = 1; length <= LONGEST; length++)
                check_range(copy, 3, 3 + length);
        }
    }
    free(matrix);
    free(dense);
}

Test(host_copy, a_strip_of_a_triangle_ends_at_the_diagonal)
{
    const char *const expected[] = {"abcd..fgh.", "abc..efgh."};
    for (int upper = 0; upper < 2; upper++) {
        for (size_t cut = 0; cut <= 8; cut++) {
            char matrix[] = "..........", dense[] = "abcdefgh";
            struct host_copy copy = {.matrix = matrix,
                                     .ld = 5,
                                     .dense = dense,
                                     .rows = 4,
                                     .columns = 2,
                                     .element_size = 1,
                                     .part = upper ? PART_UPPER : PART_LOWER,
                                     .to_matrix = true};
            host_copy_range(&copy, 0, cut);
            host_copy_range(&copy, cut, 8);
            cr_assert_str_eq(matrix, expected[upper]);
        }
    }
}
