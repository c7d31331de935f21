/* How a transfer is cut into single copies. */
#include "shim/engine/pieces.h"
#include "test/support/check.h"

#include <criterion/criterion.h>
#include <stdint.h>

enum {
    ORDER = 700
};

static void count_elements(struct piece piece, unsigned char (*counts)[ORDER])
{
    for (size_t j = piece.block.columns.start; j < piece.block.columns.end; j++)
        for (size_t i = piece.block.rows.start; i < piece.block.rows.end; i++)
            counts[j][i] +=
                !block_is_empty(block_trimmed((struct block){{i, i + 1}, {j, j + 1}}, piece.part));
}

/* The copies know a piece's diagonal only by its corner. */
static void check_diagonal(struct piece piece, bool diagonal_apart)
{
    struct block block = piece.block;
    cr_assert(range_holds(block.rows, block.columns));
    cr_assert_leq(range_size(block.columns), DIAGONAL_BLOCK);
    if (piece.part == PART_LOWER || diagonal_apart)
        cr_assert_eq(block.rows.start, block.columns.start);
    if (piece.part == PART_UPPER || diagonal_apart)
        cr_assert_eq(block.rows.end, block.columns.end);
}

static void check_cover(struct piece all, size_t capacity, bool diagonal_apart)
{
    static unsigned char got[ORDER][ORDER], expected[ORDER][ORDER];
    count_elements(all, expected);
    for (struct pieces left = pieces_begin(all.block, all.part, capacity, diagonal_apart);
         pieces_are_left(&left);) {
        struct piece piece = pieces_take(&left);
        cr_assert_leq(block_elements(piece.block), capacity);
        if (piece.part != PART_ALL)
            check_diagonal(piece, diagonal_apart);
        count_elements(piece, got);
    }
    cr_assert_arr_eq(got, expected, sizeof got, "part %d, capacity %zu", all.part, capacity);
}

Test(pieces, they_cover_the_part_once)
{
    static const struct block blocks[] = {
        {{0, ORDER}, {0, ORDER}}, {{290, 650}, {3, 600}}, {{3, 600}, {290, 650}}};
    static const size_t capacities[] = {100, 5000, SIZE_MAX};
    static const enum xt_part parts[] = {PART_ALL, PART_LOWER, PART_UPPER};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        for (size_t j = 0; j < COUNT_OF(capacities); j++)
            for (size_t k = 0; k < COUNT_OF(parts) * 2; k++)
                check_cover((struct piece){blocks[i], parts[k / 2]}, capacities[j], k % 2);
}

Test(pieces, a_large_triangle_fills_its_bounce_buffers)
{
    const size_t order = 10000, capacity = 512 << 10;
    const struct block block = {{0, order}, {0, order}};
    for (int upper = 0; upper < 2; upper++) {
        size_t count = 0;
        for (struct pieces left =
                 pieces_begin(block, upper ? PART_UPPER : PART_LOWER, capacity, false);
             pieces_are_left(&left); count++)
            pieces_take(&left);
        cr_assert_leq(count, order * order / 2 / capacity * 11 / 10);
    }
}
