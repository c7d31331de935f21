#include "shim/fast/schedule.h"

#include <stdlib.h>

#define STRIPES 16
#define MAX_STRIPE_WIDTH 1024
/* Nothing hides the download of the last products, so they are cut smaller. */
#define LAST_STRIPE_PIECES 4

/* A range of each axis. */
struct box {
    size_t start[AXIS_COUNT];
    size_t size[AXIS_COUNT];
};

struct ring {
    size_t turns;
    size_t busy_until[MAX_RING_DEPTH]; /* steps, of the queue that uses each buffer last */
};

struct builder {
    const struct task *task;
    const struct layout *layout;
    char *memory;
    struct step_list *queues;
    struct ring rings[OPERAND_COUNT];
    size_t tiles;
    bool failed;
};

static void append(struct builder *builder, enum queue queue, const struct step *step)
{
    struct step_list *list = &builder->queues[queue];
    if (list->count == list->capacity) {
        size_t capacity = list->capacity * 2 + 4;
        struct step *steps = realloc(list->steps, capacity * sizeof *steps);
        if (!steps) {
            builder->failed = true;
            return;
        }
        list->steps = steps;
        list->capacity = capacity;
    }
    list->steps[list->count++] = *step;
}

static struct device_matrix offset_by(const struct builder *builder, struct device_matrix matrix,
                                      size_t rows, size_t columns)
{
    matrix.data += (rows + columns * matrix.ld) * xt_call_element_size(&builder->task->call);
    return matrix;
}

/* Appends the transfer of `block`, which lies within that of `whole`. */
static void append_part(struct builder *builder, enum queue queue, const struct step *whole,
                        struct block block, enum xt_part part)
{
    const struct transfer *all = &whole->transfer;
    struct step step = *whole;
    step.transfer.block = block;
    step.transfer.part = part;
    step.transfer.copy =
        offset_by(builder, all->copy, block.row - all->block.row, block.column - all->block.column);
    if (block.rows > 0 && block.columns > 0)
        append(builder, queue, &step);
}

static void append_transfer(struct builder *builder, enum queue queue, const struct step *step)
{
    enum xt_part part = step->transfer.part;
    if (part == PART_ALL) {
        append(builder, queue, step);
        return;
    }
    size_t order = step->transfer.block.rows;
    for (size_t at = 0; at < order; at += DIAGONAL_BLOCK) {
        size_t width = size_min(DIAGONAL_BLOCK, order - at);
        struct block above = {0, at, at, width};
        struct block below = {at + width, at, order - at - width, width};
        append_part(builder, queue, step, (struct block){at, at, width, width}, part);
        append_part(builder, queue, step, part == PART_UPPER ? above : below, PART_ALL);
    }
}

/* Uploads what the uploads from `first` on have not brought of `block`, a part of `wanted`. */
static void upload_missing(struct builder *builder, const struct step *wanted, struct block block,
                           size_t first)
{
    const struct area *areas = builder->layout->areas;
    if (block.rows == 0 || block.columns == 0)
        return;
    size_t bottom = block.row + block.rows, right = block.column + block.columns;
    for (size_t i = first; i < builder->queues[QUEUE_UP].count; i++) {
        struct transfer sent = builder->queues[QUEUE_UP].steps[i].transfer;
        size_t row = size_max(block.row, sent.block.row);
        size_t column = size_max(block.column, sent.block.column);
        size_t row_end = size_min(bottom, sent.block.row + sent.block.rows);
        size_t column_end = size_min(right, sent.block.column + sent.block.columns);
        if (areas[sent.operand].owner != areas[wanted->transfer.operand].owner || row >= row_end ||
            column >= column_end)
            continue;
        const struct block around[] = {
            {block.row, block.column, block.rows, column - block.column},
            {block.row, column, row - block.row, column_end - column},
            {row_end, column, bottom - row_end, column_end - column},
            {block.row, column_end, block.rows, right - column_end},
        };
        for (size_t side = 0; side < sizeof around / sizeof *around; side++)
            upload_missing(builder, wanted, around[side], i + 1);
        return;
    }
    append_part(builder, QUEUE_UP, wanted, block, PART_ALL);
}

static struct block block_of(const struct xt_call *call, enum xt_operand_index index,
                             const struct box *box)
{
    if (call->family != XT_GEMM)
        return (struct block){0, 0, call->operands[index].rows, call->operands[index].columns};
    enum axis down, across;
    layout_axes(call, index, &down, &across);
    return (struct block){box->start[down], box->start[across], box->size[down], box->size[across]};
}

/* Finds the operand's part of `box` a place on the device: a transfer to there, which waits until
 * the place is free. */
static struct step locate(struct builder *builder, enum xt_operand_index index,
                          const struct box *box)
{
    const struct xt_operand *operand = &builder->task->call.operands[index];
    const struct area *area = &builder->layout->areas[index];
    struct block block = block_of(&builder->task->call, index, box);
    struct step step = {.transfer = {.operand = index, .part = operand->part, .block = block}};
    struct device_matrix *copy = &step.transfer.copy;

    if (builder->task->routes[index] == ROUTE_NONE) {
        *copy = (struct device_matrix){operand->data, operand->ld};
    } else {
        *copy = (struct device_matrix){builder->memory + area->offset, area->ld};
        if (area->depth > 0) {
            struct ring *ring = &builder->rings[index];
            size_t buffer = ring->turns++ % (size_t)area->depth;
            copy->data += buffer * area->stride;
            step.after[index == OPERAND_C ? QUEUE_DOWN : QUEUE_COMPUTE] = ring->busy_until[buffer];
            return step;
        }
    }
    *copy = offset_by(builder, *copy, block.row, block.column);
    return step;
}

/* The operand's latest buffer is in use until the steps now in `queue` are complete. */
static void occupy(struct builder *builder, enum xt_operand_index index, enum queue queue)
{
    struct ring *ring = &builder->rings[index];
    if (ring->turns > 0)
        ring->busy_until[(ring->turns - 1) % (size_t)builder->layout->areas[index].depth] =
            builder->queues[queue].count;
}

static void upload(struct builder *builder, const struct step *step)
{
    const struct transfer *transfer = &step->transfer;
    if (builder->task->routes[transfer->operand] == ROUTE_NONE)
        return;
    if (transfer->operand != OPERAND_C && transfer->part == PART_ALL &&
        builder->layout->areas[transfer->operand].depth == 0)
        upload_missing(builder, step, transfer->block, 0);
    else
        append_transfer(builder, QUEUE_UP, step);
}

/* Computes one tile of the output, `depth` of the inner axis at a time, and brings it back. */
static void add_tile(struct builder *builder, struct box box, size_t depth)
{
    const struct xt_call *call = &builder->task->call;
    enum xt_operand_index output = xt_call_output(call);
    struct step result = locate(builder, output, &box);
    if (output == OPERAND_B || (xt_call_has_beta(call) && !call->beta_is_zero))
        upload(builder, &result);

    struct step step = {.product.stream = (int)(builder->tiles++ % COMPUTE_STREAMS)};
    step.product.operands[output] = result.transfer.copy;
    step.after[QUEUE_DOWN] = result.after[QUEUE_DOWN];
    for (size_t done = 0; done < call->k; done += depth) {
        box.start[AXIS_K] = done;
        box.size[AXIS_K] = size_min(depth, call->k - done);
        for (enum xt_operand_index i = OPERAND_A; i < output; i++) {
            if (!call->operands[i].name)
                continue;
            struct step input = locate(builder, i, &box);
            upload(builder, &input);
            step.product.operands[i] = input.transfer.copy;
        }
        for (enum axis axis = 0; axis < AXIS_COUNT; axis++)
            step.product.sizes[axis] = box.size[axis];
        step.product.accumulates = done > 0;
        step.after[QUEUE_UP] = builder->queues[QUEUE_UP].count;
        append(builder, QUEUE_COMPUTE, &step);
        occupy(builder, OPERAND_A, QUEUE_COMPUTE);
        occupy(builder, OPERAND_B, QUEUE_COMPUTE);
    }

    if (builder->task->routes[output] != ROUTE_NONE) {
        result.after[QUEUE_COMPUTE] = builder->queues[QUEUE_COMPUTE].count;
        append_transfer(builder, QUEUE_DOWN, &result);
        occupy(builder, output, QUEUE_DOWN);
    }
}

/* Covers an area of the output with tiles. */
static void add_grid(struct builder *builder, const struct box *area, const size_t *tile)
{
    for (size_t column = 0; column < area->size[AXIS_N]; column += tile[AXIS_N]) {
        for (size_t row = 0; row < area->size[AXIS_M]; row += tile[AXIS_M]) {
            struct box box = {
                .start = {area->start[AXIS_M] + row, area->start[AXIS_N] + column},
                .size = {size_min(tile[AXIS_M], area->size[AXIS_M] - row),
                         size_min(tile[AXIS_N], area->size[AXIS_N] - column)},
            };
            add_tile(builder, box, tile[AXIS_K]);
        }
    }
}

/* The first block starts the GPU as soon as one panel is up. After it, each stripe of A or B that
 * arrives is multiplied by all that has arrived of the other, which takes ever longer. */
static void add_wavefront(struct builder *builder)
{
    const struct xt_call *call = &builder->task->call;
    const size_t *head = builder->layout->tile, total[] = {call->m, call->n};
    size_t done[] = {head[AXIS_M], head[AXIS_N]};
    add_tile(builder, (struct box){.size = {done[AXIS_M], done[AXIS_N]}}, head[AXIS_K]);

    while (done[AXIS_M] < call->m || done[AXIS_N] < call->n) {
        bool grows_m =
            done[AXIS_N] == call->n || (done[AXIS_M] < call->m && done[AXIS_M] <= done[AXIS_N]);
        enum axis axis = grows_m ? AXIS_M : AXIS_N, other = grows_m ? AXIS_N : AXIS_M;
        size_t width = size_min(layout_part_size(total[axis], STRIPES), MAX_STRIPE_WIDTH);
        struct box stripe = {.size = {done[AXIS_M], done[AXIS_N]}};
        stripe.start[axis] = done[axis];
        stripe.size[axis] = size_min(width, total[axis] - done[axis]);
        done[axis] += stripe.size[axis];

        size_t tile[] = {stripe.size[AXIS_M], stripe.size[AXIS_N], call->k};
        if (call->m - done[AXIS_M] + call->n - done[AXIS_N] <= width)
            tile[other] = layout_part_size(tile[other], LAST_STRIPE_PIECES);
        add_grid(builder, &stripe, tile);
    }
}

bool schedule_build(const struct task *task, const struct layout *layout, char *memory,
                    struct schedule *schedule)
{
    *schedule = (struct schedule){0};
    struct builder builder = {
        .task = task, .layout = layout, .memory = memory, .queues = schedule->queues};
    if (layout->kind == LAYOUT_WAVEFRONT)
        add_wavefront(&builder);
    else
        add_grid(&builder, &(struct box){.size = {task->call.m, task->call.n}}, layout->tile);
    return !builder.failed;
}

void schedule_free(struct schedule *schedule)
{
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        free(schedule->queues[queue].steps);
    *schedule = (struct schedule){0};
}
