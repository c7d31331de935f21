/* The streams that have unawaited work, and the order between them. Each such stream holds a
 * lane, which is then busy. The caller holds the lock of order.c. */
#ifndef XTFIX_ORDER_LANES_H
#define XTFIX_ORDER_LANES_H

#include "shim/order/clock.h"
#include "shim/order/hazard.h"
#include "shim/registry/streams.h"

struct lane {
    /* A NULL handle stands for the whole context: all its streams come after this lane. */
    struct stream_info stream;
    bool closed;       /* the stream was destroyed, and its handle may now mean another */
    uintptr_t capture; /* the capture that the stream is in, or 0 */
    struct mark end;
    struct mark awaited;      /* the work up to here has surely finished */
    struct mark excused;      /* up to here it may have, and its accesses are forgotten */
    struct mark counted;      /* kernels up to here have met an Xt call already */
    uint64_t followed;        /* the last tick at which it took up CUDA's implicit order */
    uint64_t last_opaque;     /* the tick of its newest work that the shim cannot see into */
    uint64_t last_allocation; /* likewise, of its newest stream-ordered allocation */
    uint64_t last_doubt;    /* and of its newest wait for something that the model cannot follow */
    struct clock *after;    /* what `end` comes after on other lanes */
    struct clock *snapshot; /* of both, for the events that are recorded before either moves */
    struct lane *prev, *next; /* among the busy lanes, quietest first, or among the idle ones */
    struct lane *next_alike;  /* among the open lanes whose streams hash alike */
};

typedef bool (*lane_filter)(const struct lane *lane, const void *user);

int lanes_count(void);
struct lane *lanes_at(int index);
struct lane *lanes_first_busy(void);
/* Then no work is left that work on `own`, which may be NULL, could be out of order with. */
bool lanes_none_busy_but(const struct lane *own);
struct lane *lanes_find(const struct stream_info *stream);

/* Finds or makes the stream's lane. When all are busy, the one that has been quiet longest is
 * given up. NULL when all are capturing. */
struct lane *lanes_claim(const struct stream_info *stream);
void lanes_close(struct lane *lane);
bool lanes_is_open_capture(uintptr_t capture);

/* Puts the lane after `clock`, and after whatever its stream waits for by CUDA's implicit rules. */
void lanes_follow(struct lane *lane, const struct clock *clock);

/* What a step would come after, for a call that may yet fail. It lasts until the next such
 * question. */
const struct clock *lanes_foresee(const struct lane *lane);

/* Adds one step to the lane, after what it waits for implicitly. */
uint64_t lanes_step(struct lane *lane, uint64_t kernels);
uint64_t lanes_next_tick(void);

/* Each returns a clock for the caller to release: the ends of the chosen lanes, or of those that
 * a wait for the stream waits for. When memory runs out, that work is given up. */
struct clock *lanes_snapshot(lane_filter filter, const void *user);
struct clock *lanes_snapshot_stream(const struct stream_info *stream);
struct clock *lanes_snapshot_lane(struct lane *lane);

void lanes_await(const struct clock *clock);
/* The program may have waited for the work, by a means that the hooks cannot follow. */
void lanes_excuse(const struct clock *clock);
/* Grows whenever some work has been awaited. */
uint64_t lanes_awaits(void);
bool lanes_is_awaited(struct mark mark);
bool lanes_have_awaited(const struct clock *clock);

/* The work counts as awaited, so that nobody is accused of it. Where it was is remembered until
 * its whole context has been waited for. */
void lanes_give_up(const struct clock *clock);

/* How far the host may have waited for a lane, or `clock` reaches if further. */
struct mark lanes_covered(const struct lane *lane, const struct clock *clock);
/* The same, with no credit for excused work. */
uint64_t lanes_surely_covered(const struct lane *lane, const struct clock *clock);

/* The lane's last step waits for a flag on a device or for a semaphore, which any other stream may
 * set. So nothing is certain about the work that is submitted until that step has been awaited. */
void lanes_doubt(struct lane *lane);
bool lanes_is_in_doubt(uint64_t tick);

/* The lane that holds the work that there was no room for. */
struct lane *lanes_heir(void);

void lanes_add_to_set(const struct lane *lane, struct stream_set *set);

void lanes_reset(void);

#endif
