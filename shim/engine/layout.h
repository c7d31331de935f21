/* How a job is cut up and what it keeps on each device, and the layouts that are worth trying.
 * Nothing here calls CUDA.
 *
 * A share of the output is cut into bands, and each band into slices. A slice goes to the device,
 * gets its terms a panel at a time, and comes back. */
#ifndef XTFIX_ENGINE_LAYOUT_H
#define XTFIX_ENGINE_LAYOUT_H

#include "shim/engine/job.h"

enum layout_kind {
    LAYOUT_WHOLE,  /* everything goes up, one routine runs, the output comes down */
    LAYOUT_SLICES, /* what is used again stays on the device, and the rest flows past it */
    LAYOUT_HEADED, /* the same, with a wide first slice that keeps up with the arriving input */
    LAYOUT_BLOCKS, /* out of core: the inputs go up again for each slice */
};

enum {
    SLOTS_WHOLE = 0,      /* one slot holds all that the share needs of the operand */
    SLOTS_UNLIMITED = -1, /* each block keeps a slot, which holds a triangle in half the room */
    RING_SLOTS = 3,       /* one is filled, one is used, and one is emptied */
    MAX_FIRST_LAYOUTS = 12,
    /* Below this, a slice of a large product runs well under cuBLAS's peak. */
    EFFICIENT_WIDTH = 1024,
    STOCK_BLOCK_DIM = 1024,
    STOCK_TILE_BUFFERS = 12, /* on a device: one for each operand on each of four streams */
};

/* How a slice gets its terms. */
struct cut {
    size_t chunk; /* this much of the band gets all of its terms before the next does */
    size_t depth; /* terms in a panel */
    size_t run;   /* terms that go up together where a panel would be many short columns */
};

struct layout {
    enum layout_kind kind;
    enum axis along; /* the axis that slices cut; bands cut the other */
    bool reversed;   /* slices start at the far end, or in trmm with those of fewest terms */
    size_t band;
    size_t head; /* the width of a band's first slice, or 0 if it is like the others */
    size_t width;
    size_t last_width; /* nothing hides the last download, so slices shrink to this at the end */
    struct cut head_cut;
    struct cut slice_cut;
    int slots[OPERAND_COUNT]; /* how many blocks of each operand the device holds at once */
};

/* The largest size that any share has along an axis. */
size_t layout_extent(const struct job *job, enum axis axis);

struct layout layout_whole(const struct job *job);

/* The device memory that layout_whole() takes for the largest share. */
size_t layout_whole_bytes(const struct job *job);

/* Whether cutting the job up would cost more than the overlap gains, given its
 * layout_whole_bytes(). */
bool layout_is_small(const struct job *job, size_t bytes);

/* Layouts in which each input goes up once, the likeliest first. Some may need more than `room`
 * bytes. Returns how many. */
int layout_list_in_core(const struct job *job, size_t room,
                        struct layout layouts[MAX_FIRST_LAYOUTS]);

/* False if no blocks are small enough for `room` bytes. */
bool layout_out_of_core(const struct job *job, size_t room, int output_slots,
                        struct layout *layout);

/* A block size with which stock Xt uses `room` better than with its own, or 0. */
int layout_stock_block_dim(const struct xt_call *call, size_t room);

#endif
