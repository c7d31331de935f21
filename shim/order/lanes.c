#include "shim/order/lanes.h"

#include "shim/base/settings.h"
#include "shim/base/tables.h"
#include "shim/base/thread.h"
#include "shim/order/pending.h"

enum {
    GIVEN_UP = MAX_STREAM_LANES,
    BUCKETS = 2 * MAX_STREAM_LANES
};

static struct {
    uint64_t tick;
    uint64_t awaits;
    int open_doubts;
    uint64_t doubted_until;
    int count;
    struct lane all[MAX_LANES];
    struct lane *busy, *idle;
    struct lane *open[BUCKETS];
    struct clock_draft draft;
    struct clock *last_drafted, *foreseen;
} lanes;

int lanes_count(void)
{
    return lanes.count;
}

struct lane *lanes_at(int index)
{
    return &lanes.all[index];
}

struct lane *lanes_first_busy(void)
{
    return lanes.busy;
}

bool lanes_none_busy_but(const struct lane *own)
{
    return !lanes.busy || (lanes.busy == own && !own->next);
}

uint64_t lanes_next_tick(void)
{
    return ++lanes.tick;
}

bool lanes_is_awaited(struct mark mark)
{
    return mark.tick <= lanes.all[mark.lane].awaited.tick;
}

/* Call this before the lane moves on or turns idle. */
static void unlist(struct lane *lane)
{
    clock_release(lane->snapshot);
    lane->snapshot = NULL;
    if (!lanes_is_awaited(lane->end))
        DL_DELETE(lanes.busy, lane);
    else if (lane->end.lane != GIVEN_UP)
        DL_DELETE(lanes.idle, lane);
}

static void advance(struct lane *lane)
{
    unlist(lane);
    lane->end.tick = lanes_next_tick();
    DL_APPEND(lanes.busy, lane);
}

static void excuse_mark(struct mark mark)
{
    struct lane *lane = &lanes.all[mark.lane];
    if (mark.tick <= lane->excused.tick)
        return;
    /* A cure or a wait must still find excused work. */
    if (shim_settings.mode != MODE_FIX)
        pending_drop(mark.lane, mark.tick);
    lane->excused = mark;
}

void lanes_excuse(const struct clock *clock)
{
    CLOCK_FOREACH (mark, clock)
        excuse_mark(*mark);
}

static void await_mark(struct mark mark)
{
    struct lane *lane = &lanes.all[mark.lane];
    if (lanes_is_awaited(mark))
        return;
    excuse_mark(mark);
    pending_drop(mark.lane, mark.tick);
    if (lane->last_doubt > lane->awaited.tick && lane->last_doubt <= mark.tick) {
        lanes.open_doubts--;
        lanes.doubted_until = lanes.tick;
    }
    if (mark.tick == lane->end.tick) {
        unlist(lane);
        clock_release(lane->after);
        lane->after = NULL;
        if (mark.lane != GIVEN_UP)
            DL_APPEND(lanes.idle, lane);
    }
    lane->awaited = mark;
    lanes.awaits++;
}

uint64_t lanes_awaits(void)
{
    return lanes.awaits;
}

void lanes_await(const struct clock *clock)
{
    CLOCK_FOREACH (mark, clock)
        await_mark(*mark);
}

bool lanes_have_awaited(const struct clock *clock)
{
    CLOCK_FOREACH (mark, clock) {
        if (!lanes_is_awaited(*mark))
            return false;
    }
    return true;
}

static void give_up_mark(struct mark mark)
{
    struct lane *heir = &lanes.all[GIVEN_UP];
    const struct context_ref *context = &lanes.all[mark.lane].stream.context;
    if (lanes_is_awaited(mark) || mark.lane == GIVEN_UP)
        return;
    if (heir->end.lane != GIVEN_UP || lanes_is_awaited(heir->end)) {
        heir->end.lane = GIVEN_UP;
        heir->closed = true;
        /* Its handle is that of no stream, so only a wait for the context covers it. */
        heir->stream = (struct stream_info){.handle = (CUstream)heir, .context = *context};
    } else if (!context_is_same(&heir->stream.context, context)) {
        heir->stream.context = (struct context_ref){.device = NO_DEVICE};
    }
    advance(heir);
    heir->last_opaque = heir->end.tick;
    pending_give_up(mark.lane, mark.tick, GIVEN_UP, heir->end.tick);
    await_mark(mark);
}

void lanes_give_up(const struct clock *clock)
{
    CLOCK_FOREACH (mark, clock)
        give_up_mark(*mark);
}

static struct lane **bucket_of(const struct stream_info *stream)
{
    uint64_t word = (uintptr_t)stream->handle + 31 * (uintptr_t)stream->context.handle +
                    (stream->handle == CU_STREAM_PER_THREAD ? stream->owner : 0);
    return &lanes.open[table_hash_word(&word) % BUCKETS];
}

struct lane *lanes_find(const struct stream_info *stream)
{
    struct lane *lane = *bucket_of(stream);
    while (lane && !stream_is_same(&lane->stream, stream))
        lane = lane->next_alike;
    return lane;
}

void lanes_close(struct lane *lane)
{
    if (!lane->closed)
        LL_DELETE2(*bucket_of(&lane->stream), lane, next_alike);
    lane->closed = true;
}

bool lanes_is_open_capture(uintptr_t capture)
{
    for (int i = 0; capture && i < lanes.count; i++) {
        if (lanes.all[i].capture == capture)
            return true;
    }
    return false;
}

static struct lane *first_available(struct lane *lane)
{
    while (lane && (lane->capture || lane->end.lane == GIVEN_UP))
        lane = lane->next;
    return lane;
}

static struct lane *vacant_lane(void)
{
    struct lane *lane = first_available(lanes.idle);
    if (lane)
        return lane;
    if (lanes.count < MAX_STREAM_LANES) {
        lane = &lanes.all[lanes.count];
        *lane = (struct lane){.closed = true, .end.lane = lanes.count++};
        DL_APPEND(lanes.idle, lane);
        return lane;
    }
    lane = first_available(lanes.busy);
    if (lane) {
        lanes_give_up(lane->after);
        give_up_mark(lane->end);
    }
    return lane;
}

struct lane *lanes_claim(const struct stream_info *stream)
{
    struct lane *lane = lanes_find(stream);
    if (lane)
        return lane;
    lane = vacant_lane();
    if (lane) {
        lanes_close(lane);
        lane->stream = *stream;
        lane->closed = false;
        lane->followed = 0;
        LL_PREPEND2(*bucket_of(stream), lane, next_alike);
    }
    return lane;
}

/* Each of these returns whether the draft has gained something. The marks of `own`, which may be
 * NULL, are left out. */
static bool draft_mark(struct mark mark, const struct lane *own)
{
    return &lanes.all[mark.lane] != own && !lanes_is_awaited(mark) &&
           clock_draft_add(&lanes.draft, mark);
}

static bool draft_clock(const struct clock *clock, const struct lane *own)
{
    bool gained = false;
    CLOCK_FOREACH (mark, clock)
        gained |= draft_mark(*mark, own);
    return gained;
}

static bool draft_lane(const struct lane *lane, const struct lane *own)
{
    if (!draft_mark(lane->end, own))
        return false;
    draft_clock(lane->after, own);
    return true;
}

static struct clock *finish_draft(void)
{
    const struct clock_draft *draft = &lanes.draft;
    if (draft->count == 0)
        return NULL;
    if (!clock_draft_equals(draft, lanes.last_drafted)) {
        clock_release(lanes.last_drafted);
        lanes.last_drafted = clock_create(draft->marks, draft->count, NULL);
    }
    for (int i = 0; !lanes.last_drafted && i < draft->count; i++)
        give_up_mark(draft->marks[i]);
    return clock_share(lanes.last_drafted);
}

static bool takes_turns(const struct stream_info *stream)
{
    return stream->blocking || stream->handle == CU_STREAM_PER_THREAD;
}

static int add_if_newer(struct lane **found, int count, CUstream handle,
                        const struct context_ref *context, uint64_t since)
{
    struct lane *lane = lanes_find(&(struct stream_info){.handle = handle, .context = *context});
    found[count] = lane;
    return count + (lane && lane->end.tick > since && !lanes_is_awaited(lane->end));
}

/* The other busy lanes that new work on the stream waits for, and that have moved after `since`. */
static int find_implicit(const struct stream_info *stream, uint64_t since,
                         struct lane *found[MAX_LANES])
{
    struct lane *newest = lanes.busy ? lanes.busy->prev : NULL;
    if (!newest || newest->end.tick <= since)
        return 0;
    int count = stream->handle ? add_if_newer(found, 0, NULL, &stream->context, since) : 0;
    if (stream->handle != CU_STREAM_LEGACY)
        return takes_turns(stream)
                   ? add_if_newer(found, count, CU_STREAM_LEGACY, &stream->context, since)
                   : count;
    for (struct lane *lane = newest; lane && lane->end.tick > since;
         lane = lane == lanes.busy ? NULL : lane->prev) {
        if (takes_turns(&lane->stream) && lane->stream.handle != CU_STREAM_LEGACY &&
            context_is_same(&lane->stream.context, &stream->context))
            found[count++] = lane;
    }
    return count;
}

/* Drafts what the lane's next step would come after. False if that is no more than its last did. */
static bool draft_next(const struct lane *lane, const struct clock *clock)
{
    struct lane *implicit[MAX_LANES];
    int count = find_implicit(&lane->stream, lane->followed, implicit);
    if (count == 0 && !clock)
        return false;
    lanes.draft.count = 0;
    draft_clock(lane->after, lane);
    bool gained = draft_clock(clock, lane);
    while (count-- > 0)
        gained |= draft_lane(implicit[count], lane);
    return gained;
}

const struct clock *lanes_foresee(const struct lane *lane)
{
    if (!draft_next(lane, NULL))
        return lane->after;
    clock_release(lanes.foreseen);
    return lanes.foreseen = finish_draft();
}

void lanes_follow(struct lane *lane, const struct clock *clock)
{
    bool gained = draft_next(lane, clock);
    lane->followed = lanes.tick;
    if (!gained)
        return;
    struct clock *after = finish_draft();
    clock_release(lane->after);
    lane->after = after;
    advance(lane);
}

uint64_t lanes_step(struct lane *lane, uint64_t kernels)
{
    lanes_follow(lane, NULL);
    advance(lane);
    lane->followed = lanes.tick;
    lane->end.kernels += kernels;
    return lane->end.tick;
}

struct clock *lanes_snapshot(lane_filter filter, const void *user)
{
    lanes.draft.count = 0;
    for (const struct lane *lane = lanes.busy; lane; lane = lane->next) {
        if (filter(lane, user))
            draft_lane(lane, NULL);
    }
    return finish_draft();
}

struct clock *lanes_snapshot_stream(const struct stream_info *stream)
{
    struct lane *implicit[MAX_LANES];
    const struct lane *own = lanes_find(stream);
    lanes.draft.count = 0;
    if (own)
        draft_lane(own, NULL);
    for (int count = find_implicit(stream, own ? own->followed : 0, implicit); count-- > 0;)
        draft_lane(implicit[count], NULL);
    return finish_draft();
}

struct clock *lanes_snapshot_lane(struct lane *lane)
{
    if (lanes_is_awaited(lane->end))
        return NULL;
    if (!lane->snapshot)
        lane->snapshot = clock_create(&lane->end, 1, lane->after);
    if (!lane->snapshot) {
        lanes_give_up(lane->after);
        give_up_mark(lane->end);
    }
    return clock_share(lane->snapshot);
}

static struct mark furthest(struct mark own, int lane, const struct clock *clock)
{
    CLOCK_FOREACH (mark, clock) {
        if (mark->lane == lane && mark->tick > own.tick)
            return *mark;
    }
    return own;
}

struct mark lanes_covered(const struct lane *lane, const struct clock *clock)
{
    return furthest(lane->excused, lane->end.lane, clock);
}

uint64_t lanes_surely_covered(const struct lane *lane, const struct clock *clock)
{
    return furthest(lane->awaited, lane->end.lane, clock).tick;
}

void lanes_doubt(struct lane *lane)
{
    lanes.open_doubts += lane->last_doubt <= lane->awaited.tick;
    lane->last_doubt = lane->end.tick;
}

bool lanes_is_in_doubt(uint64_t tick)
{
    return lanes.open_doubts > 0 || tick <= lanes.doubted_until;
}

struct lane *lanes_heir(void)
{
    return &lanes.all[GIVEN_UP];
}

void lanes_add_to_set(const struct lane *lane, struct stream_set *set)
{
    const struct stream_info *stream = &lane->stream;
    for (int i = 0; !lane->closed && i < set->count; i++) {
        if (stream_is_same(&set->streams[i], stream))
            return;
    }
    bool can_be_marked =
        !lane->closed && !lane->capture && stream->handle && stream->context.serial != 0 &&
        (stream->handle != CU_STREAM_PER_THREAD || stream->owner == thread_serial());
    if (can_be_marked && set->count < STREAM_SET_CAPACITY)
        set->streams[set->count++] = *stream;
    else
        set->whole_devices |=
            stream->context.device == NO_DEVICE ? ALL_DEVICES : device_bit(stream->context.device);
}

void lanes_reset(void)
{
    memset(&lanes, 0, sizeof lanes);
}
