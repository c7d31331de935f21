/* Vector clocks that name only the lanes that matter, and are shared rather than copied. The
 * caller holds the lock of order.c. */
#ifndef XTFIX_ORDER_CLOCK_H
#define XTFIX_ORDER_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_STREAM_LANES = 256,
    MAX_LANES = MAX_STREAM_LANES + 1 /* one more holds the work that there was no room for */
};

/* Of streams' lanes. */
struct lane_set {
    uint64_t words[MAX_STREAM_LANES / 64];
};

static inline void lane_set_add(struct lane_set *set, int lane)
{
    set->words[lane / 64] |= UINT64_C(1) << lane % 64;
}

static inline void lane_set_remove(struct lane_set *set, int lane)
{
    set->words[lane / 64] &= ~(UINT64_C(1) << lane % 64);
}

/* The lowest member from `lane` on, or MAX_LANES. */
static inline int lane_set_from(const struct lane_set *set, int lane)
{
    for (; lane < MAX_STREAM_LANES; lane = (lane | 63) + 1) {
        uint64_t rest = set->words[lane / 64] >> lane % 64;
        if (rest)
            return lane + __builtin_ctzll(rest);
    }
    return MAX_LANES;
}

#define LANE_SET_FOREACH(name, set)                                                                \
    for (int name = lane_set_from(set, 0); name < MAX_LANES; name = lane_set_from(set, name + 1))

/* A point on a lane. Both numbers only grow, also when the lane passes to another stream, so an
 * old mark never covers newer work. */
struct mark {
    uint64_t tick;
    uint64_t kernels; /* launched on the lane up to here */
    int lane;
};

/* The last marks that something comes after. Whatever those come after is always included. A
 * clock never changes once it is made, and NULL is the empty one. */
struct clock {
    int references;
    int count;
    struct clock *rest; /* more marks, on other lanes */
    struct mark marks[];
};

#define CLOCK_FOREACH(name, clock)                                                                 \
    for (const struct clock *part_ = (clock); part_; part_ = part_->rest)                          \
        for (const struct mark *name = part_->marks; name < part_->marks + part_->count; name++)

/* Takes a reference to `rest`. NULL when out of memory. */
struct clock *clock_create(const struct mark *marks, int count, struct clock *rest);
struct clock *clock_share(struct clock *clock);
void clock_release(struct clock *clock);

/* Collects the latest mark of each lane. Set `count` to 0 to empty it. */
struct clock_draft {
    int count;
    int places[MAX_LANES]; /* of each lane in `marks`, if it is there */
    struct mark marks[MAX_LANES];
};

/* Returns whether the mark was later than the draft's own on that lane. */
bool clock_draft_add(struct clock_draft *draft, struct mark mark);
bool clock_draft_equals(const struct clock_draft *draft, const struct clock *clock);

#endif
