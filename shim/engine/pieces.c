#include "shim/engine/pieces.h"

static struct block first_columns(struct block block, size_t most, enum xt_part part)
{
    block.columns.end = block.columns.start + size_min(range_size(block.columns), most);
    return block_trimmed(block, part);
}

/* The diagonal crosses either every column of a strip or none. */
static void begin_strip(struct pieces *pieces)
{
    struct block strip = pieces->rest;
    struct range crossed = range_common(strip.rows, strip.columns);
    bool crosses = pieces->part != PART_ALL && range_size(crossed) > 0;
    if (crosses && crossed.start > strip.columns.start) {
        strip.columns.end = crossed.start;
        crosses = false;
    } else if (crosses) {
        strip = first_columns(strip, size_min(range_size(crossed), DIAGONAL_BLOCK), pieces->part);
    }
    size_t rows = size_max(range_size(strip.rows), 1);
    strip = first_columns(strip, size_max(pieces->capacity / rows, 1), pieces->part);
    crosses &= range_size(strip.columns) > 1;

    pieces->rest.columns.start = strip.columns.end;
    pieces->parts[0] = (struct piece){strip, crosses ? pieces->part : PART_ALL};
    if (crosses && pieces->diagonal_apart) {
        struct triangle_parts parts = block_split(strip, pieces->part);
        pieces->parts[0].block = parts.diagonal;
        pieces->parts[1] = (struct piece){parts.rectangles[1], PART_ALL};
    }
}

struct pieces pieces_begin(struct block block, enum xt_part part, size_t capacity,
                           bool diagonal_apart)
{
    struct pieces pieces = {.part = part,
                            .capacity = capacity,
                            .diagonal_apart = diagonal_apart,
                            .rest = block_trimmed(block, part)};
    begin_strip(&pieces);
    return pieces;
}

struct piece pieces_take(struct pieces *pieces)
{
    struct piece piece = pieces->parts[0];
    struct range *rows = &piece.block.rows;
    rows->end = rows->start + size_min(range_size(*rows), pieces->capacity);
    pieces->parts[0].block.rows.start = rows->end;

    if (!pieces_are_left(pieces)) {
        pieces->parts[0] = pieces->parts[1];
        pieces->parts[1] = (struct piece){0};
    }
    if (!pieces_are_left(pieces) && !block_is_empty(pieces->rest))
        begin_strip(pieces);
    return piece;
}
