/* Which blocks each device holds at a point of a schedule, and where. Nothing here calls CUDA.
 *
 * A slot is a piece of device memory that holds one block at a time, and is as large as the largest
 * of them. When an operand has all the slots that it may have, its oldest block makes way. */
#ifndef XTFIX_ENGINE_SLOTS_H
#define XTFIX_ENGINE_SLOTS_H

#include "shim/engine/steps.h"

struct slot {
    int share;
    size_t bytes;
    bool is_kept;     /* it lies in the memory that stays between calls */
    size_t offset;    /* in the share's memory, after slots_lay_out() */
    slot_number next; /* of the same operand, in a circle from old to new */

    struct block block;
    size_t ld;
    size_t newest_piece;        /* each of these three heads a chain of notes */
    size_t newest_peer_read;    /* of the present block */
    size_t newest_previous_use; /* of the block before, and so in the way of this one */
    step_number
        users[QUEUE_COUNT]; /* of the present block: the last in each of the share's queues */
};

/* A step that concerns a slot. For a piece, `block` is what the step has brought. */
struct slot_note {
    step_number step;
    enum queue queue;
    struct block block;
    size_t older; /* notes are numbered from 1 */
};

/* The slots of one operand in one share. */
struct ring {
    slot_number newest;
    int count;
};

struct slots {
    LIST_OF(struct slot) slots;
    LIST_OF(struct slot_note) notes;
    size_t largest; /* in bytes */
};

static inline struct slot *slots_at(const struct slots *slots, slot_number number)
{
    return &slots->slots.items[number - 1];
}

static inline struct slot_note *slots_note(const struct slots *slots, size_t number)
{
    return &slots->notes.items[number - 1];
}

/* SIZE_MAX on overflow. */
size_t slots_bytes_for(struct block block, size_t element_size);

/* A slot of the ring whose block includes `block`, or 0. */
slot_number slots_find(const struct slots *slots, const struct ring *ring, struct block block);

/* Gives `block` a slot, in a ring of at most `most`. 0 when out of host memory. */
slot_number slots_take(struct slots *slots, struct ring *ring, int most, int share,
                       struct block block, size_t element_size);

struct place slots_place(const struct slots *slots, slot_number number, struct block block);

/* These two return false when out of host memory. */
bool slots_note_piece(struct slots *slots, slot_number number, struct slot_note piece);
bool slots_note_peer_read(struct slots *slots, slot_number number, step_number step);

/* A share's device memory. */
struct footprint {
    size_t bytes;   /* SIZE_MAX on overflow */
    size_t surplus; /* so many at its end have no room in the cache */
    step_number last_surplus_download;
};

/* Gives the share's slots their offsets. The cache has room for `most_kept` bytes. */
struct footprint slots_lay_out(struct slots *slots, int share, size_t most_kept);

#endif
