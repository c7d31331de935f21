#include "shim/engine/schedule.h"

#include <limits.h>

struct builder {
    const struct job *job;
    const struct xt_call *call;
    const struct layout *layout;
    struct schedule *schedule;
    struct slots *slots;
    bool b_is_a;
    int share; /* whose tile is being added */
    struct share_schedule *own;
    size_t first_wait; /* of the next step */
    bool failed;
};

static bool moves(const struct builder *builder, enum xt_operand_index index)
{
    return builder->job->shares[builder->share].methods[index] != METHOD_NONE;
}

/* Makes the next step wait for this one. */
static void await(struct builder *builder, step_number step)
{
    if (step)
        builder->failed |= !LIST_APPEND(&builder->schedule->waits, step);
}

/* A queue's first step in a slot waits until the slot's previous block is done with. */
static void await_vacancy(struct builder *builder, slot_number number, enum queue queue)
{
    if (!number || slots_at(builder->slots, number)->users[queue])
        return;
    for (size_t note = slots_at(builder->slots, number)->newest_previous_use; note;
         note = slots_note(builder->slots, note)->older)
        await(builder, slots_note(builder->slots, note)->step);
}

static step_number append(struct builder *builder, struct step *step)
{
    struct schedule *schedule = builder->schedule;
    step->share = builder->share;
    step->waits = (struct range){builder->first_wait, schedule->waits.count};
    builder->first_wait = schedule->waits.count;
    if (!LIST_APPEND(&schedule->steps, *step)) {
        builder->failed = true;
        return 0;
    }
    step_number number = schedule->steps.count, *last = &builder->own->last[step->queue];
    *(*last ? &schedule->steps.items[*last - 1].next : &builder->own->first[step->queue]) = number;
    return *last = number;
}

static step_number add_transfer(struct builder *builder, enum queue queue, slot_number slot,
                                struct transfer transfer)
{
    transfer.place = slots_place(builder->slots, slot, transfer.block);
    if (queue != QUEUE_DOWN)
        await_vacancy(builder, slot, queue);
    if (queue == QUEUE_UP)
        builder->own->uploaded += block_elements(transfer.block);
    step_number step = append(builder, &(struct step){.queue = queue, .transfer = transfer});
    return slots_at(builder->slots, slot)->users[queue] = step;
}

/* The later tiles of trsm read its solution: on the device, or else from the caller's memory. */
static void await_solution(struct builder *builder, struct block block, bool downloaded)
{
    const struct schedule *schedule = builder->schedule;
    step_number last[QUEUE_COUNT] = {0};
    for (size_t i = 0; i < schedule->finished.count; i++) {
        const struct finished_part *part = &schedule->finished.items[i];
        step_number step = downloaded ? part->download : part->product;
        if (step && !block_is_empty(block_common(part->block, block)))
            last[schedule_step(schedule, step)->queue] = step;
    }
    for (enum queue queue = 0; queue < QUEUE_COUNT; queue++)
        await(builder, last[queue]);
}

/* A slot that is being filled. The schedule lists what it still misses. */
struct filling {
    enum xt_operand_index operand;
    slot_number slot;
};

static void add_missing(struct builder *builder, const struct filling *filling, struct block block)
{
    block = block_trimmed(block, builder->call->operands[filling->operand].part);
    if (!block_is_empty(block))
        builder->failed |= !LIST_APPEND(&builder->schedule->missing, block);
}

/* Takes `found`, a part of a missing block, off the list. */
static void remove_missing(struct builder *builder, const struct filling *filling, size_t index,
                           struct block found)
{
    struct schedule *schedule = builder->schedule;
    struct block block = schedule->missing.items[index];
    schedule->missing.items[index] = schedule->missing.items[--schedule->missing.count];
    const struct block around[] = {
        {block.rows, range_before(block.columns, found.columns)},
        {range_before(block.rows, found.rows), found.columns},
        {range_after(block.rows, found.rows), found.columns},
        {block.rows, range_after(block.columns, found.columns)},
    };
    for (size_t side = 0; side < sizeof around / sizeof *around; side++)
        add_missing(builder, filling, around[side]);
}

static void bring(struct builder *builder, const struct filling *filling, enum queue queue,
                  struct transfer transfer)
{
    transfer.operand = filling->operand;
    struct slot_note piece = {.queue = queue, .block = transfer.block};
    piece.step = add_transfer(builder, queue, filling->slot, transfer);
    builder->failed |= !slots_note_piece(builder->slots, filling->slot, piece);
    if (queue == QUEUE_PEER)
        builder->failed |= !slots_note_peer_read(builder->slots, transfer.source.slot, piece.step);
}

/* Takes what it can from the pieces of `source` that came by `queues`: the slot's own need no copy.
 */
static void fill_from(struct builder *builder, const struct filling *filling, slot_number source,
                      unsigned queues)
{
    struct schedule *schedule = builder->schedule;
    enum xt_part part = builder->call->operands[filling->operand].part;
    for (size_t note = slots_at(builder->slots, source)->newest_piece;
         note && schedule->missing.count > 0; note = slots_note(builder->slots, note)->older) {
        struct slot_note piece = *slots_note(builder->slots, note);
        for (size_t i = schedule->missing.count; (queues >> piece.queue & 1) && i-- > 0;) {
            struct block found = block_common(schedule->missing.items[i], piece.block);
            struct block stored = block_trimmed(found, part);
            if (block_is_empty(found) || block_is_empty(stored))
                continue;
            remove_missing(builder, filling, i, found);
            if (source == filling->slot)
                continue;
            await(builder, piece.step);
            struct place place = slots_place(builder->slots, source, stored);
            bring(builder, filling, QUEUE_PEER,
                  (struct transfer){.block = stored, .source = place});
        }
    }
}

static void fill_from_peers(struct builder *builder, const struct filling *filling, unsigned queues)
{
    uint64_t sources = builder->job->shares[builder->share].sources;
    for (int share = 0; share < builder->job->share_count; share++) {
        if (share == builder->share || !(sources >> share & 1))
            continue;
        for (enum xt_operand_index index = OPERAND_A; index <= OPERAND_B; index++) {
            const struct ring *ring = &builder->schedule->shares.items[share].rings[index];
            slot_number slot = ring->newest;
            for (int i = 0; i < ring->count && (index == filling->operand || builder->b_is_a);
                 i++) {
                fill_from(builder, filling, slot, queues);
                slot = slots_at(builder->slots, slot)->next;
            }
        }
    }
}

/* Brings what the slot lacks of `block`. The device that uploaded a piece is its first source, so
 * that copies between devices do not queue up behind each other. */
static void fill(struct builder *builder, const struct filling *filling, struct block block)
{
    struct schedule *schedule = builder->schedule;
    schedule->missing.count = 0;
    add_missing(builder, filling, block);
    fill_from(builder, filling, filling->slot, ~0U);
    if (schedule->missing.count > 0)
        fill_from_peers(builder, filling, 1U << QUEUE_UP);
    if (schedule->missing.count > 0)
        fill_from_peers(builder, filling, 1U << QUEUE_PEER);
    for (size_t i = 0; i < schedule->missing.count; i++) {
        struct transfer transfer = {.block = schedule->missing.items[i]};
        if (builder->call->family == XT_TRSM && filling->operand == OPERAND_B)
            await_solution(builder, transfer.block, true);
        bring(builder, filling, QUEUE_UP, transfer);
    }
}

static slot_number slot_for(struct builder *builder, enum xt_operand_index index,
                            struct block block)
{
    struct ring *ring = &builder->own->rings[index];
    int most = builder->layout->slots[index];
    slot_number slot = slots_find(builder->slots, ring, block);
    if (slot)
        return slot;
    if (most == SLOTS_WHOLE)
        block = job_block(builder->call, index, &builder->job->shares[builder->share].box);
    slot = slots_take(builder->slots, ring, most > 0 ? most : INT_MAX, builder->share, block,
                      xt_call_element_size(builder->call));
    builder->failed |= !slot;
    return slot;
}

/* The block that goes up for an argument: more terms than it needs, if that makes longer columns
 * or spares other tiles of the slice an upload. */
static struct block widened(const struct builder *builder, const struct tile *tile,
                            struct argument argument)
{
    if (argument.operand == OPERAND_A && job_has_side(builder->call))
        return argument.block;
    if (job_terms_run_down(builder->call, argument.operand))
        argument.block.rows = tile->run;
    else
        argument.block.columns = tile->chunked ? tile->run : tile->box.axes[AXIS_K];
    return argument.block;
}

/* Gets an input's block onto the device. B may be in a slot of A's or C's, so it must come last. */
static slot_number fetch(struct builder *builder, const struct tile *tile, struct argument argument)
{
    const struct ring *rings = builder->own->rings;
    struct filling filling = {.operand = argument.operand};
    if (!moves(builder, argument.operand))
        return 0;
    if (argument.operand == OPERAND_B && builder->call->family == XT_TRSM &&
        (filling.slot = slots_find(builder->slots, &rings[OPERAND_C], argument.block)))
        return filling.slot;

    struct block block = widened(builder, tile, argument);
    if (argument.operand == OPERAND_B && builder->b_is_a)
        filling.slot = slots_find(builder->slots, &rings[OPERAND_A], block);
    if (filling.slot || (filling.slot = slot_for(builder, argument.operand, block)))
        fill(builder, &filling, block);
    return filling.slot;
}

static void add_product(struct builder *builder, const struct tile *tile,
                        const struct subcall *subcall)
{
    const struct argument *arguments = subcall->arguments;
    slot_number slots[OPERAND_COUNT] = {[OPERAND_C] = builder->own->output};
    for (enum xt_operand_index input = OPERAND_A; input <= OPERAND_B; input++)
        for (int i = 0; i < OPERAND_COUNT; i++)
            if (arguments[i].operand == input && !block_is_empty(arguments[i].block))
                slots[input] = fetch(builder, tile, arguments[i]);

    struct step step = {.queue = QUEUE_COMPUTE + (tile->strand + 1) % COMPUTE_QUEUES,
                        .product.subcall = *subcall};
    await_vacancy(builder, slots[OPERAND_C], step.queue);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if (!block_is_empty(arguments[i].block))
            step.product.places[i] =
                slots_place(builder->slots, slots[arguments[i].operand], arguments[i].block);
        if (builder->call->family == XT_TRSM && arguments[i].operand == OPERAND_B)
            await_solution(builder, arguments[i].block, false);
        if (slots[i]) {
            await(builder, slots_at(builder->slots, slots[i])->users[QUEUE_UP]);
            await(builder, slots_at(builder->slots, slots[i])->users[QUEUE_PEER]);
        }
    }
    builder->own->last_product = append(builder, &step);
    for (int i = 0; i < OPERAND_COUNT; i++)
        if (slots[i])
            slots_at(builder->slots, slots[i])->users[step.queue] = builder->own->last_product;
}

static void open_slice(struct builder *builder, struct block slice)
{
    builder->own->output = moves(builder, OPERAND_C) ? slot_for(builder, OPERAND_C, slice) : 0;
}

static void open_part(struct builder *builder, struct block part)
{
    const struct xt_call *call = builder->call;
    bool read = call->family == XT_TRSM || (xt_call_has_beta(call) && !call->beta_is_zero);
    slot_number slot = builder->own->output;
    if (slot && read)
        add_transfer(builder, QUEUE_UP, slot, (struct transfer){OPERAND_C, .block = part});
}

static void close_part(struct builder *builder, struct block part)
{
    struct finished_part finished = {part, .product = builder->own->last_product};
    slot_number slot = builder->own->output;
    for (enum queue queue = QUEUE_COMPUTE; slot && queue < QUEUE_COUNT; queue++)
        await(builder, slots_at(builder->slots, slot)->users[queue]);
    if (slot)
        finished.download =
            add_transfer(builder, QUEUE_DOWN, slot, (struct transfer){OPERAND_C, .block = part});
    if (builder->call->family == XT_TRSM)
        builder->failed |= !LIST_APPEND(&builder->schedule->finished, finished);
}

static void add_next_tile(struct builder *builder, int share)
{
    builder->share = share;
    builder->own = &builder->schedule->shares.items[share];
    const struct tile *tile = &builder->schedule->tiles.items[builder->own->tiles.start++];
    struct subcalls subcalls;
    tilers_split(builder->call, &tile->box, tile->first, &subcalls);
    if (tile->opens_slice)
        open_slice(builder, tile->slice);
    if (tile->opens_part)
        open_part(builder, tile->part);
    for (int i = 0; i < subcalls.count; i++)
        add_product(builder, tile, &subcalls.items[i]);
    if (tile->closes_part)
        close_part(builder, tile->part);
}

/* The shares advance together, so that they need the same blocks at the same time. Whichever comes
 * first uploads those, so that is the one that has uploaded least. Returns false at the end. */
static bool add_round(struct builder *builder)
{
    const struct share_schedule *shares = builder->schedule->shares.items;
    int count = builder->job->share_count, leader = -1;
    for (int i = 0; i < count; i++)
        if (range_size(shares[i].tiles) > 0 &&
            (leader < 0 || shares[i].uploaded < shares[leader].uploaded))
            leader = i;
    for (int i = 0; leader >= 0 && i < count; i++)
        if (range_size(shares[(leader + i) % count].tiles) > 0)
            add_next_tile(builder, (leader + i) % count);
    return leader >= 0;
}

static enum schedule_outcome list_tiles(const struct job *job, const struct layout *layout,
                                        struct schedule *schedule)
{
    for (int i = 0; i < job->share_count; i++) {
        struct share_schedule share = {.tiles.start = schedule->tiles.count};
        bool listed = tiles_list(job, &job->shares[i], layout, &schedule->tiles);
        share.tiles.end = schedule->tiles.count;
        if (!listed && range_size(share.tiles) == MAX_TILES)
            return SCHEDULE_TOO_LARGE;
        if (!listed || !LIST_APPEND(&schedule->shares, share))
            return SCHEDULE_NO_HOST_MEMORY;
    }
    return SCHEDULE_BUILT;
}

enum schedule_outcome schedule_build(const struct job *job, const struct layout *layout,
                                     size_t room, struct schedule *schedule)
{
    schedule->steps.count = schedule->waits.count = schedule->shares.count = 0;
    schedule->slots.slots.count = schedule->slots.notes.count = schedule->slots.largest = 0;
    schedule->tiles.count = schedule->finished.count = 0;
    schedule->serial = layout->kind == LAYOUT_WHOLE && job->share_count == 1;
    enum schedule_outcome outcome = list_tiles(job, layout, schedule);
    if (outcome != SCHEDULE_BUILT)
        return outcome;

    struct builder builder = {.job = job,
                              .call = &job->call,
                              .layout = layout,
                              .schedule = schedule,
                              .slots = &schedule->slots,
                              .b_is_a = job_b_is_a(&job->call)};
    while (!builder.failed && add_round(&builder))
        if (schedule->slots.largest > room)
            return SCHEDULE_TOO_LARGE;
    if (builder.failed)
        return SCHEDULE_NO_HOST_MEMORY;
    for (int i = 0; i < job->share_count; i++) {
        schedule->shares.items[i].footprint = slots_lay_out(&schedule->slots, i, job->most_kept);
        if (schedule->shares.items[i].footprint.bytes > room)
            return SCHEDULE_TOO_LARGE;
    }
    return SCHEDULE_BUILT;
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->steps.items);
    free(schedule->waits.items);
    free(schedule->shares.items);
    free(schedule->slots.slots.items);
    free(schedule->slots.notes.items);
    free(schedule->tiles.items);
    free(schedule->finished.items);
    free(schedule->missing.items);
    *schedule = (struct schedule){0};
}
