#include "shim/order/order.h"

#include "shim/base/fork.h"
#include "shim/base/lock.h"
#include "shim/order/events.h"
#include "shim/order/graphs.h"
#include "shim/order/memory.h"

static struct spin_lock lock; /* rank 5: the whole order model */

static bool is_on_devices(const struct lane *lane, const void *devices)
{
    return *(const device_set *)devices == ALL_DEVICES ||
           (device_bit(lane->stream.context.device) & *(const device_set *)devices);
}

/* A context that the hooks never saw may be a green one, which its primary context covers. */
static bool is_in_context(const struct lane *lane, const void *user)
{
    const struct context_ref *context = user, *own = &lane->stream.context;
    if (own->serial == 0 && context->primary)
        return own->device == context->device;
    return context_is_same(own, context);
}

struct context_set {
    const struct context_ref *members;
    int count;
};

static bool is_in_any_context(const struct lane *lane, const void *user)
{
    const struct context_set *set = user;
    bool found = false;
    for (int i = 0; i < set->count && !found; i++)
        found = is_in_context(lane, &set->members[i]);
    return found;
}

/* Xt works on blocking streams of the primary contexts. */
static bool precedes_xt(const struct lane *lane, const void *devices)
{
    return lane->stream.context.primary && is_on_devices(lane, devices) &&
           (!lane->stream.handle || lane->stream.handle == CU_STREAM_LEGACY);
}

static void apply(struct lane *lane, const struct step *step, struct verdict *verdict)
{
    uint64_t tick = lanes_step(lane, step->kernels);
    if (step->opaque)
        lane->last_opaque = tick;
    if (step->waits_unseen)
        lanes_doubt(lane);
    memory_apply(lane, step->accesses, step->count, NULL, verdict);
}

static void submit(const struct step *step, const struct work *graph_launch)
{
    struct verdict unwanted, *verdict = step->verdict ? step->verdict : &unwanted;
    verdict_begin(&unwanted, 0);
    spin_lock_take(&lock);
    struct lane *lane = lanes_claim(step->stream);
    if (lane && !lane->capture) {
        if (graph_launch)
            graphs_launch(lane, graph_launch, verdict);
        else
            apply(lane, step, verdict);
        if (step->suspect) {
            step->suspect->mark = lane->end;
            suspects_add(step->suspect);
        }
    }
    spin_lock_release(&lock);
}

void order_step(const struct step *step)
{
    submit(step, NULL);
}

void order_launch_graph(const struct step *step, const struct work *launch)
{
    submit(step, launch);
}

/* False during a capture, whose work is judged when its graph is launched. */
static bool find_position(const struct stream_info *stream, struct position *at)
{
    struct lane *lane = lanes_claim(stream);
    if (!lane || lane->capture)
        return false;
    *at = (struct position){lane, lanes_foresee(lane), &lane->stream};
    return true;
}

void order_preview_step(const struct step *step, CUgraphExec graph)
{
    struct position at = {.stream = step->stream};
    spin_lock_take(&lock);
    bool is_placed = find_position(step->stream, &at) || step->refused;
    if (is_placed && graph)
        graphs_preview(&at, graph, step->verdict);
    else if (is_placed)
        memory_preview(&at, step->accesses, step->count, step->verdict);
    spin_lock_release(&lock);
}

bool order_may_overtake_allocation(const struct stream_info *stream)
{
    struct position at;
    spin_lock_take(&lock);
    bool may = !lanes_none_busy_but(lanes_find(stream)) && find_position(stream, &at) &&
               judge_has_foreign_allocation(&at);
    spin_lock_release(&lock);
    return may;
}

bool order_has_other_work(const struct stream_info *stream)
{
    spin_lock_take(&lock);
    bool has = !lanes_none_busy_but(stream ? lanes_find(stream) : NULL);
    spin_lock_release(&lock);
    return has;
}

/* What a lane's end comes after goes with it, since the lane forgets that once its end is awaited.
 * For an earlier point it is no longer known, and is left out. */
void order_add_mark_edge(struct mark earlier, const struct stream_info *later)
{
    spin_lock_take(&lock);
    struct lane *lane = lanes_claim(later);
    const struct lane *source = lanes_at(earlier.lane);
    struct clock *before = source->end.tick == earlier.tick ? source->after : NULL;
    struct clock *clock = lane ? clock_create(&earlier, 1, before) : NULL;
    if (clock)
        lanes_follow(lane, clock);
    clock_release(clock);
    spin_lock_release(&lock);
}

void order_blame(uint64_t tick, const struct order_hazard *hazard)
{
    spin_lock_take(&lock);
    suspects_blame(tick, hazard);
    spin_lock_release(&lock);
}

int order_take_suspects(struct suspect taken[MAX_SUSPECTS], uint64_t *dropped)
{
    spin_lock_take(&lock);
    int count = suspects_take(taken, dropped);
    spin_lock_release(&lock);
    return count;
}

static bool is_capturing(const struct stream_info *stream)
{
    const struct lane *lane = lanes_find(stream);
    return lane && lane->capture;
}

void order_signal(const struct stream_info *stream)
{
    spin_lock_take(&lock);
    struct clock *before = is_capturing(stream) ? NULL : lanes_snapshot_stream(stream);
    lanes_excuse(before);
    clock_release(before);
    spin_lock_release(&lock);
}

static void close_lane(struct lane *lane)
{
    lanes_close(lane);
    lane->capture = 0;
}

void order_close_stream(const struct stream_info *stream)
{
    spin_lock_take(&lock);
    struct lane *lane = lanes_find(stream);
    if (lane)
        close_lane(lane);
    spin_lock_release(&lock);
}

static bool has_serial(const struct lane *lane, const void *serial)
{
    return lane->stream.context.serial == *(const uint64_t *)serial;
}

void order_close_context(uint64_t serial)
{
    spin_lock_take(&lock);
    struct clock *all = lanes_snapshot(has_serial, &serial);
    lanes_await(all);
    clock_release(all);
    for (int i = 0; i < lanes_count(); i++) {
        if (has_serial(lanes_at(i), &serial))
            close_lane(lanes_at(i));
    }
    spin_lock_release(&lock);
}

static struct recorded record_on(const struct stream_info *stream)
{
    if (!stream->handle)
        return (struct recorded){.clock = lanes_snapshot(is_in_context, &stream->context)};
    struct lane *lane = lanes_claim(stream);
    if (!lane)
        return (struct recorded){.clock = lanes_snapshot_stream(stream)};
    if (lane->capture)
        return (struct recorded){.capture = lane->capture};
    lanes_follow(lane, NULL);
    return (struct recorded){.clock = lanes_snapshot_lane(lane)};
}

void order_record_event(const struct stream_info *stream, CUevent event, bool external)
{
    spin_lock_take(&lock);
    if (!external || !is_capturing(stream))
        events_store(event, record_on(stream));
    spin_lock_release(&lock);
}

static void follow(struct lane *lane, struct recorded event)
{
    if (lanes_is_open_capture(event.capture))
        lane->capture = event.capture;
    else if (!lane->capture)
        lanes_follow(lane, event.clock);
}

void order_follow_event(const struct stream_info *stream, CUevent event, bool external)
{
    spin_lock_take(&lock);
    struct lane *lane = lanes_claim(stream);
    if (lane && !(external && lane->capture))
        follow(lane, events_find(event));
    spin_lock_release(&lock);
}

void order_add_edge(const struct stream_info *earlier, const struct stream_info *later)
{
    spin_lock_take(&lock);
    struct recorded event = record_on(earlier);
    struct lane *lane = lanes_claim(later);
    if (lane && !event.capture)
        follow(lane, event);
    clock_release(event.clock);
    spin_lock_release(&lock);
}

void order_forget_event(CUevent event)
{
    spin_lock_take(&lock);
    events_forget(event);
    spin_lock_release(&lock);
}

static struct clock *begin_wait(lane_filter filter, const void *user)
{
    spin_lock_take(&lock);
    struct clock *wait = lanes_snapshot(filter, user);
    spin_lock_release(&lock);
    return wait;
}

struct clock *order_begin_stream_wait(const struct stream_info *stream)
{
    if (!stream->handle)
        return begin_wait(is_in_context, &stream->context);
    spin_lock_take(&lock);
    struct clock *wait = lanes_snapshot_stream(stream);
    spin_lock_release(&lock);
    return wait;
}

struct clock *order_begin_own_wait(const struct stream_info *stream)
{
    spin_lock_take(&lock);
    struct lane *lane = lanes_find(stream);
    struct clock *wait = lane ? lanes_snapshot_lane(lane) : NULL;
    spin_lock_release(&lock);
    return wait;
}

struct clock *order_begin_context_wait(const struct context_ref *contexts, int count)
{
    return begin_wait(is_in_any_context, &(struct context_set){contexts, count});
}

struct clock *order_begin_device_wait(device_set devices)
{
    return begin_wait(is_on_devices, &devices);
}

struct clock *order_begin_event_wait(CUevent handle)
{
    spin_lock_take(&lock);
    struct clock *wait = clock_share(events_find(handle).clock);
    spin_lock_release(&lock);
    return wait;
}

static void end_wait(struct clock *wait, bool succeeded, void (*settle)(const struct clock *clock))
{
    if (!wait)
        return;
    spin_lock_take(&lock);
    if (succeeded)
        settle(wait);
    clock_release(wait);
    spin_lock_release(&lock);
}

void order_end_wait(struct clock *wait, bool succeeded)
{
    end_wait(wait, succeeded, lanes_await);
}

void order_end_likely_wait(struct clock *wait, bool succeeded)
{
    end_wait(wait, succeeded, lanes_excuse);
}

void order_allocate(const struct stream_info *stream, const struct arrival *arrival)
{
    const struct allocation_info *info = &arrival->info;
    spin_lock_take(&lock);
    struct lane *lane = stream ? lanes_claim(stream) : NULL;
    if (lane && lane->capture) {
        blocks_forget_range(info->base, info->size);
    } else {
        if (lane)
            lanes_step(lane, 0);
        memory_allocate(lane, arrival);
    }
    spin_lock_release(&lock);
}

bool order_free(const struct step *step, const struct clock *wait)
{
    struct position at = {NULL, wait, step->stream};
    bool ended = false;
    spin_lock_take(&lock);
    struct lane *lane = step->stream->handle ? lanes_claim(step->stream) : NULL;
    if (!lane || !lane->capture) {
        if (lane) {
            lanes_step(lane, 0);
            at = (struct position){lane, lane->after, &lane->stream};
        }
        ended = memory_free(&at, step->accesses, step->verdict);
    }
    spin_lock_release(&lock);
    return ended;
}

void order_preview_free(const struct step *step, const struct clock *wait)
{
    struct position at = {NULL, wait, step->stream};
    spin_lock_take(&lock);
    if (!step->stream->handle || find_position(step->stream, &at))
        memory_preview(&at, step->accesses, 1, step->verdict);
    spin_lock_release(&lock);
}

/* Takes the lock, and returns the block that starts at `base`, or NULL. */
static struct block *lock_block_at(uintptr_t base)
{
    spin_lock_take(&lock);
    struct block *block = blocks_find(base);
    return block && block->info.base == base ? block : NULL;
}

void order_revive(uintptr_t base)
{
    struct block *block = lock_block_at(base);
    if (block && block_is_freed(block))
        blocks_revive(block);
    spin_lock_release(&lock);
}

size_t order_size_at(uintptr_t base, bool *can_linger)
{
    const struct block *block = lock_block_at(base);
    size_t size = block && !block_is_freed(block) ? block->info.size : 0;
    *can_linger = size > 0 && block->can_linger;
    spin_lock_release(&lock);
    return size;
}

void order_note_lingering(uintptr_t base, bool lingers)
{
    struct block *block = lock_block_at(base);
    if (block)
        block->lingers = lingers;
    spin_lock_release(&lock);
}

void order_forget_freed(uintptr_t base)
{
    const struct block *block = lock_block_at(base);
    if (block && block_is_freed(block))
        blocks_forget_range(base, 1);
    spin_lock_release(&lock);
}

void order_note_rights(uintptr_t base, struct access_rights rights, uint64_t epoch)
{
    struct block *block = lock_block_at(base);
    if (block) {
        bool current = block->rights_epoch == 0 || block->rights_epoch == epoch;
        block->readers = rights.read | (current ? block->readers : 0);
        block->writers = rights.write | (current ? block->writers : 0);
        block->rights_epoch = epoch;
    }
    spin_lock_release(&lock);
}

void order_note_escapes(const uintptr_t *addresses, size_t count)
{
    spin_lock_take(&lock);
    for (size_t i = 0; i < count; i++) {
        struct block *block = blocks_find(addresses[i]);
        if (block)
            block->escaped = true;
    }
    spin_lock_release(&lock);
}

void order_note_unknown_addresses(uintptr_t destination)
{
    spin_lock_take(&lock);
    memory_note_unknown_addresses(destination);
    spin_lock_release(&lock);
}

bool order_is_pinned(uintptr_t address, size_t *bytes_left)
{
    spin_lock_take(&lock);
    const struct block *block = blocks_find(address);
    bool pinned = block && !block_is_freed(block) && block->info.kind == MEMORY_PINNED;
    *bytes_left = pinned ? block_end(block) - address : 0;
    spin_lock_release(&lock);
    return pinned;
}

void order_free_context(CUcontext context, const struct work *end)
{
    spin_lock_take(&lock);
    blocks_free_context(context, end);
    spin_lock_release(&lock);
}

bool order_is_capturing(const struct stream_info *stream)
{
    spin_lock_take(&lock);
    bool capturing = is_capturing(stream);
    spin_lock_release(&lock);
    return capturing;
}

void order_begin_capture(const struct stream_info *stream)
{
    static uintptr_t captures_begun;
    spin_lock_take(&lock);
    struct lane *lane = lanes_claim(stream);
    if (lane)
        lane->capture = ++captures_begun;
    spin_lock_release(&lock);
}

void order_end_capture(const struct stream_info *stream)
{
    spin_lock_take(&lock);
    const struct lane *origin = lanes_find(stream);
    uintptr_t capture = origin ? origin->capture : 0;
    for (int i = 0; i < lanes_count(); i++) {
        if (lanes_at(i)->capture == capture)
            lanes_at(i)->capture = 0;
    }
    spin_lock_release(&lock);
}

void order_edit_graph(CUgraphExec graph, struct graph_edit *edit)
{
    spin_lock_take(&lock);
    if (edit->kind == GRAPH_INSTANTIATE)
        events_forget(graph);
    graphs_edit(graph, edit);
    spin_lock_release(&lock);
}

void order_forget_graph(CUgraphExec graph)
{
    spin_lock_take(&lock);
    graphs_forget(graph);
    events_forget(graph);
    spin_lock_release(&lock);
}

void order_take_graph_hazards(CUgraphExec graph, struct verdict *verdict)
{
    spin_lock_take(&lock);
    graphs_take_hazards(graph, verdict);
    spin_lock_release(&lock);
}

uint64_t order_find_conflicts(device_set devices, const struct target *targets, int count,
                              struct conflict *conflicts)
{
    spin_lock_take(&lock);
    struct clock *before_xt = lanes_snapshot(precedes_xt, &devices);
    uint64_t kernels = conflicts_find(before_xt, targets, count, conflicts);
    clock_release(before_xt);
    spin_lock_release(&lock);
    return kernels;
}

bool order_find_stream_conflict(const struct stream_info *stream, const struct target *target,
                                struct conflict *conflict)
{
    bool certain = true;
    spin_lock_take(&lock);
    struct clock *before = lanes_snapshot_stream(stream);
    conflicts_find(before, target, 1, conflict);
    for (int i = 0; i < conflict->count; i++)
        certain = certain && !lanes_is_in_doubt(conflict->work[i].mark.tick);
    clock_release(before);
    spin_lock_release(&lock);
    return certain;
}

struct clock *order_begin_narrow_wait(device_set devices, const struct region *allocations,
                                      int count, struct namers *namers)
{
    spin_lock_take(&lock);
    struct clock *wait = conflicts_find_namers(devices, allocations, count, namers);
    spin_lock_release(&lock);
    return wait;
}

AFTER_FORK(reset_order)
{
    spin_lock_reset(&lock);
    events_reset();
    lanes_reset();
    memory_reset();
    suspects_reset();
    graphs_reset();
}
