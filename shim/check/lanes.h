/* Vector clocks over the streams that have unawaited work. Each such stream holds a lane.
 * The caller holds the lock of order.c. */
#ifndef XTFIX_CHECK_LANES_H
#define XTFIX_CHECK_LANES_H

#include "shim/registry/streams.h"

enum {
    MAX_LANES = 256
};

/* A point on a lane. Both numbers only grow, also when the lane passes to another stream, so an
 * old mark never covers newer work. */
struct mark {
    uint64_t tick;
    uint64_t kernels; /* launched on the lane up to here */
};

/* For each lane, the last point that something comes after. Whatever those points come after is
 * always included. */
struct clock {
    int count;
    struct mark marks[];
};

struct lane {
    /* A NULL handle stands for the whole context: all its streams come after this lane. */
    struct stream_info stream;
    int index;
    bool closed;         /* the stream was destroyed, and its handle may now mean another */
    uintptr_t capture;   /* the capture that the stream is in, or 0 */
    struct mark counted; /* kernels up to here have met an Xt call already */
    struct clock *clock;
};

typedef bool (*lane_filter)(const struct lane *lane, const void *user);

int lanes_count(void);
struct lane *lanes_at(int index);
struct lane *lanes_find(const struct stream_info *stream);

/* Finds or makes the stream's lane. When all are busy, the one that has been quiet longest is
 * taken as awaited. NULL when out of memory. */
struct lane *lanes_claim(const struct stream_info *stream);

/* Adds one step to the lane, after whatever its stream waits for by CUDA's implicit rules. */
uint64_t lanes_step(struct lane *lane, uint64_t kernels);
uint64_t lanes_next_tick(void);
void lanes_follow(struct lane *lane, const struct clock *clock);

static inline struct mark lane_end(const struct lane *lane)
{
    return lane->clock->marks[lane->index];
}

/* The ends of the chosen lanes, for the caller to free. NULL if all of it has been awaited, or
 * memory ran out; it is then taken as awaited. */
struct clock *lanes_snapshot(lane_filter filter, const void *user);

/* Like a snapshot, NULL when memory ran out. */
struct clock *lanes_copy_clock(const struct clock *clock);

/* A filter for what a wait for the stream `user` waits for. */
bool lane_precedes_stream(const struct lane *lane, const void *user);

void lanes_await(const struct clock *clock);

/* How far the host has waited for a lane, or `clock` (which may be NULL) reaches if further. */
struct mark lanes_covered(const struct lane *lane, const struct clock *clock);

void lanes_reset(void);

#endif
