/* Cuts a transfer into the pieces that single copies move. Nothing here calls CUDA. */
#ifndef XTFIX_ENGINE_PIECES_H
#define XTFIX_ENGINE_PIECES_H

#include "shim/engine/block.h"

enum {
    /* Where the diagonal crosses it, a block moves in strips of at most this width. */
    DIAGONAL_BLOCK = 256
};

struct piece {
    struct block block;
    enum xt_part part; /* PART_ALL, unless the block has elements beyond the diagonal */
};

/* All zeros when no piece is left. */
struct pieces {
    enum xt_part part;
    size_t capacity;
    bool diagonal_apart;
    struct block rest;     /* the strips that have not been begun */
    struct piece parts[2]; /* of the present strip; the first is next */
};

/* Pieces have at most `capacity` elements: whole columns, or part of one. With `diagonal_apart`, a
 * strip of a triangle is two pieces, a square on the diagonal and a rectangle. The block must have
 * an element in that part. */
struct pieces pieces_begin(struct block block, enum xt_part part, size_t capacity,
                           bool diagonal_apart);

static inline bool pieces_are_left(const struct pieces *pieces)
{
    return !block_is_empty(pieces->parts[0].block);
}

struct piece pieces_take(struct pieces *pieces);

#endif
