#include "shim/check/lanes.h"

#include "shim/check/pending.h"

#include <stdlib.h>
#include <string.h>

static struct {
    uint64_t tick;
    int count;
    struct lane all[MAX_LANES];
    struct mark awaited[MAX_LANES];
} lanes;

int lanes_count(void)
{
    return lanes.count;
}

struct lane *lanes_at(int index)
{
    return &lanes.all[index];
}

uint64_t lanes_next_tick(void)
{
    return ++lanes.tick;
}

static struct clock *clock_create(int capacity)
{
    struct clock *clock = calloc(1, sizeof *clock + (size_t)capacity * sizeof(struct mark));
    if (clock)
        clock->count = capacity;
    return clock;
}

/* A lane's clock has room for every lane, but only those in use are worth a look. */
static int used_marks(const struct clock *clock)
{
    return clock->count < lanes.count ? clock->count : lanes.count;
}

static void clock_merge(struct clock *clock, const struct clock *other)
{
    for (int i = 0; i < used_marks(other); i++) {
        if (other->marks[i].tick > clock->marks[i].tick)
            clock->marks[i] = other->marks[i];
    }
}

static bool is_awaited(const struct lane *lane)
{
    return lane_end(lane).tick <= lanes.awaited[lane->index].tick;
}

static bool belongs_to(const struct lane *lane, const struct stream_info *stream)
{
    return !lane->closed && stream_is_same(&lane->stream, stream);
}

static bool takes_turns(const struct stream_info *stream)
{
    return stream->blocking || stream->handle == CU_STREAM_PER_THREAD;
}

bool lane_precedes_stream(const struct lane *lane, const void *user)
{
    const struct stream_info *stream = user;
    if (!context_is_same(&lane->stream.context, &stream->context))
        return false;
    return belongs_to(lane, stream) || !lane->stream.handle ||
           (stream->handle == CU_STREAM_LEGACY && takes_turns(&lane->stream)) ||
           (lane->stream.handle == CU_STREAM_LEGACY && takes_turns(stream));
}

struct lane *lanes_find(const struct stream_info *stream)
{
    for (int i = 0; i < lanes.count; i++) {
        if (belongs_to(&lanes.all[i], stream))
            return &lanes.all[i];
    }
    return NULL;
}

static struct lane *add_lane(void)
{
    struct clock *clock = lanes.count < MAX_LANES ? clock_create(MAX_LANES) : NULL;
    if (!clock)
        return NULL;
    lanes.all[lanes.count] = (struct lane){.index = lanes.count, .clock = clock};
    return &lanes.all[lanes.count++];
}

static struct lane *vacant_lane(void)
{
    struct lane *quietest = NULL;
    for (int i = 0; i < lanes.count; i++) {
        struct lane *lane = &lanes.all[i];
        if (lane->capture)
            continue;
        if (is_awaited(lane))
            return lane;
        if (!quietest || lane_end(lane).tick < lane_end(quietest).tick)
            quietest = lane;
    }
    struct lane *added = add_lane();
    if (added || !quietest)
        return added;
    lanes_await(quietest->clock);
    return quietest;
}

struct lane *lanes_claim(const struct stream_info *stream)
{
    struct lane *lane = lanes_find(stream);
    if (lane)
        return lane;
    /* The old clock can stay: all that it names has been awaited. */
    lane = vacant_lane();
    if (lane) {
        lane->stream = *stream;
        lane->closed = false;
    }
    return lane;
}

static void follow_end(struct clock *clock, const struct lane *lane)
{
    if (lane_end(lane).tick > clock->marks[lane->index].tick)
        clock_merge(clock, lane->clock);
}

uint64_t lanes_step(struct lane *lane, uint64_t kernels)
{
    for (int i = 0; i < lanes.count; i++) {
        const struct lane *other = &lanes.all[i];
        if (lane_precedes_stream(other, &lane->stream) && !is_awaited(other))
            follow_end(lane->clock, other);
    }
    struct mark *end = &lane->clock->marks[lane->index];
    end->kernels += kernels;
    end->tick = lanes_next_tick();
    return end->tick;
}

void lanes_follow(struct lane *lane, const struct clock *clock)
{
    clock_merge(lane->clock, clock);
}

struct clock *lanes_snapshot(lane_filter filter, const void *user)
{
    struct clock *clock = NULL;
    for (int i = 0; i < lanes.count; i++) {
        const struct lane *lane = &lanes.all[i];
        if (is_awaited(lane) || !filter(lane, user))
            continue;
        if (!clock)
            clock = clock_create(lanes.count);
        if (clock)
            follow_end(clock, lane);
        else
            lanes_await(lane->clock);
    }
    return clock;
}

struct clock *lanes_copy_clock(const struct clock *clock)
{
    struct clock *copy = clock_create(clock->count);
    if (copy)
        clock_merge(copy, clock);
    else
        lanes_await(clock);
    return copy;
}

void lanes_await(const struct clock *clock)
{
    for (int i = 0; i < used_marks(clock); i++) {
        if (clock->marks[i].tick > lanes.awaited[i].tick) {
            lanes.awaited[i] = clock->marks[i];
            pending_drop(i, clock->marks[i].tick);
        }
    }
}

struct mark lanes_covered(const struct lane *lane, const struct clock *clock)
{
    struct mark awaited = lanes.awaited[lane->index];
    if (clock && lane->index < clock->count && clock->marks[lane->index].tick > awaited.tick)
        return clock->marks[lane->index];
    return awaited;
}

void lanes_reset(void)
{
    memset(&lanes, 0, sizeof lanes);
}
