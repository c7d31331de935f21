/* Turns a layout into the steps of all shares, and what each step waits for. The same code serves
 * every routine. Nothing here calls CUDA. */
#ifndef XTFIX_ENGINE_SCHEDULE_H
#define XTFIX_ENGINE_SCHEDULE_H

#include "shim/engine/slots.h"
#include "shim/engine/tiles.h"

struct share_schedule {
    step_number first[QUEUE_COUNT], last[QUEUE_COUNT];
    struct footprint footprint;

    /* The rest is for building. */
    struct ring rings[OPERAND_COUNT];
    struct range tiles; /* those still to come */
    slot_number output; /* of the open slice */
    step_number last_product;
    size_t uploaded; /* elements */
};

/* A part of the output that needs no more terms. */
struct finished_part {
    struct block block;
    step_number product, download;
};

/* A step waits only for steps with lower numbers, so they cannot wait for each other. */
struct schedule {
    LIST_OF(struct step) steps;
    LIST_OF(step_number) waits;
    LIST_OF(struct share_schedule) shares;
    struct slots slots;
    bool serial; /* no steps need to overlap, so they can all use one stream */

    /* The rest is for building. */
    tile_list tiles;
    LIST_OF(struct finished_part) finished;
    LIST_OF(struct block) missing;
};

enum schedule_outcome {
    SCHEDULE_BUILT,
    SCHEDULE_TOO_LARGE, /* for the room, or in its number of tiles */
    SCHEDULE_NO_HOST_MEMORY,
};

/* `schedule` is zeroed or holds an earlier one, and must be freed whatever the outcome. Each share
 * may take `room` bytes. */
enum schedule_outcome schedule_build(const struct job *job, const struct layout *layout,
                                     size_t room, struct schedule *schedule);
void schedule_free(struct schedule *schedule);

static inline const struct step *schedule_step(const struct schedule *schedule, step_number number)
{
    return &schedule->steps.items[number - 1];
}

#endif
