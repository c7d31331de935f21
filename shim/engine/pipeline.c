#include "shim/engine/pipeline.h"

#include "shim/base/thread.h"
#include "shim/cuda/driver.h"
#include "shim/engine/blas.h"
#include "shim/engine/pieces.h"
#include "shim/transfer/bounce_buffers.h"
#include "shim/transfer/copiers.h"
#include "shim/transfer/copy.h"

enum {
    /* Until then a sleep would be a noticeable part of the wait. */
    SPIN_NS = 4000000,
    /* A buffer that waits behind so many leaves the cores' caches by itself. Demoted at once, it
     * would wait in a shared cache that other programs may be churning. */
    LONG_BACKLOG = 7,
    ONE_WAY_RATIO = 8,
};

_Static_assert(sizeof(cuDoubleComplex) * DIAGONAL_BLOCK * DIAGONAL_BLOCK <= BOUNCE_BUFFER_BYTES,
               "a diagonal block must pass through one bounce buffer");

/* A step that is under way, or one piece of it. */
struct flight {
    enum {
        FLIGHT_FILLING,
        FLIGHT_ON_DEVICE,
        FLIGHT_EMPTYING,
    } phase;
    step_number step;
    bool ends_step;
    struct piece piece;
    struct bounce_buffer *bounce_buffer;
    struct copy_job job;
};

/* Flights are counted from the start of the call, and each stage takes them in order. */
struct progress {
    step_number next;     /* the first step that has not been started in full */
    step_number queued;   /* the last that is all on its stream, in a serial schedule */
    step_number complete; /* the last that has ended */
    struct pieces pieces; /* what is left of `next` */
    size_t started;
    size_t handed_on; /* from the copiers to the device, or the other way */
    size_t retired;
    struct flight flights[QUEUE_WINDOW];
};

struct pipeline {
    const struct job *job;
    const struct scalars *scalars;
    const struct schedule *schedule;
    struct resources *const *resources;
    struct progress (*progress)[QUEUE_COUNT]; /* for each share */
    size_t steps_left;
    struct pipeline_report report;
};

/* One queue of one share. */
struct cursor {
    struct pipeline *pipeline;
    const struct xt_call *call;
    const struct share *share;
    struct resources *resources;
    enum queue queue;
    struct progress *progress;
    struct pipeline_report *report;
};

struct matrix {
    char *data;
    size_t ld;
};

static bool succeeded(const struct cursor *at, CUresult status, const char *failure)
{
    if (status != CUDA_SUCCESS && !at->report->failure)
        at->report->failure = failure;
    return status == CUDA_SUCCESS;
}

static struct flight *flight_at(const struct cursor *at, size_t number)
{
    return &at->progress->flights[number % QUEUE_WINDOW];
}

static CUevent *event_of(const struct cursor *at, const struct flight *flight)
{
    return &at->resources->events[at->queue][flight - at->progress->flights];
}

/* The queue whose stream this one uses. */
static enum queue stream_queue(const struct cursor *at)
{
    return at->pipeline->schedule->serial ? QUEUE_COMPUTE : at->queue;
}

static void mark_on_device(const struct cursor *at, struct flight *flight, CUstream stream)
{
    CUevent *event = event_of(at, flight), made = NULL;
    flight->phase = FLIGHT_ON_DEVICE;
    if (!*event && succeeded(at, DRIVER(cuEventCreate, &made, CU_EVENT_DISABLE_TIMING),
                             "no event could be created"))
        *event = made;
    if (*event)
        succeeded(at, DRIVER(cuEventRecord, *event, stream), "an event could not be recorded");
}

static bool phase_is_over(const struct cursor *at, struct flight *flight)
{
    if (flight->phase != FLIGHT_ON_DEVICE)
        return copy_job_is_done(&flight->job);
    CUresult status = DRIVER(cuEventQuery, *event_of(at, flight));
    return status != CUDA_ERROR_NOT_READY && succeeded(at, status, "work on the device failed");
}

static const struct transfer *transfer_of(const struct cursor *at, const struct flight *flight)
{
    return &schedule_step(at->pipeline->schedule, flight->step)->transfer;
}

/* The element that is so many rows and columns from a place in a slot. */
static struct matrix in_slot(const struct cursor *at, struct place place, size_t rows,
                             size_t columns)
{
    const struct slot *slot = slots_at(&at->pipeline->schedule->slots, place.slot);
    size_t elements = place.offset + rows + columns * place.ld;
    return (struct matrix){resources_slot_at(at->pipeline->resources[slot->share], slot->offset) +
                               elements * xt_call_element_size(at->call),
                           place.ld};
}

/* The copy between a piece in the caller's memory and its bounce buffer. */
static struct host_copy host_copy_of(const struct cursor *at, const struct flight *flight)
{
    enum xt_operand_index index = transfer_of(at, flight)->operand;
    const struct block *block = &flight->piece.block;
    const struct xt_operand *operand = &at->call->operands[index];
    size_t unit = xt_call_element_size(at->call), ld = operand->ld;
    int ld_step = 0;
    if (at->share->methods[index] == METHOD_PACKED) {
        ld = operand->part == PART_UPPER ? 1 : operand->rows - 1;
        ld_step = operand->part == PART_UPPER ? 1 : -1;
    }
    size_t offset = host_column_offset(ld, ld_step, block->columns.start) + block->rows.start;
    return (struct host_copy){
        .matrix = (char *)operand->data + offset * unit,
        .ld = ld + (size_t)ld_step * block->columns.start,
        .ld_step = ld_step,
        .dense = flight->bounce_buffer ? flight->bounce_buffer->memory : NULL,
        .rows = range_size(block->rows),
        .columns = range_size(block->columns),
        .element_size = unit,
        .part = flight->piece.part,
        .to_matrix = at->queue == QUEUE_DOWN,
    };
}

/* A download's backlog counts only in a call that uploads little, where demotion cost 3%. */
static bool is_worth_demoting(const struct cursor *at)
{
    const struct progress *progress = at->progress;
    if (at->queue == QUEUE_UP)
        return progress->handed_on - progress->retired < LONG_BACKLOG;
    return progress->started - progress->handed_on < LONG_BACKLOG ||
           at->report->bytes[QUEUE_UP] >= at->report->bytes[QUEUE_DOWN] / ONE_WAY_RATIO;
}

static void start_host_copy(const struct cursor *at, struct flight *flight)
{
    at->report->wrote |= at->queue == QUEUE_DOWN;
    flight->phase = at->queue == QUEUE_UP ? FLIGHT_FILLING : FLIGHT_EMPTYING;
    flight->job.copy = host_copy_of(at, flight);
    flight->job.demote = is_worth_demoting(at);
    copiers_submit(&flight->job);
}

static void start_device_copy(const struct cursor *at, struct flight *flight)
{
    const struct transfer *transfer = transfer_of(at, flight);
    struct host_copy host = host_copy_of(at, flight);
    size_t row = flight->piece.block.rows.start - transfer->block.rows.start;
    size_t column = flight->piece.block.columns.start - transfer->block.columns.start;
    struct matrix near = in_slot(at, transfer->place, row, column), far = {host.matrix, host.ld};
    if (at->queue == QUEUE_PEER)
        far = in_slot(at, transfer->source, row, column);
    if (flight->bounce_buffer)
        far = (struct matrix){flight->bounce_buffer->memory, host.rows};
    bool down = at->queue == QUEUE_DOWN, writes_output = down && !flight->bounce_buffer;
    struct matrix_copy copy = {
        .to = down ? far.data : near.data,
        .to_ld = down ? far.ld : near.ld,
        .from = down ? near.data : far.data,
        .from_ld = down ? near.ld : far.ld,
        .rows = host.rows,
        .columns = host.columns,
        .element_size = host.element_size,
        .part = writes_output ? host.part : PART_ALL,
    };
    at->report->wrote |= writes_output;
    at->report->bytes[at->queue] += host.rows * host.columns * host.element_size;
    CUstream stream = at->resources->streams[stream_queue(at)];
    if (succeeded(at, matrix_copy_async(&copy, stream), "a copy failed"))
        mark_on_device(at, flight, stream);
}

/* The driver would need a copy for each column of a triangle. */
static bool needs_bounce_buffer(const struct cursor *at, const struct transfer *transfer,
                                enum xt_part part)
{
    enum method method = at->share->methods[transfer->operand];
    return at->queue != QUEUE_PEER &&
           (method == METHOD_PAGEABLE || method == METHOD_PACKED ||
            (method == METHOD_PINNED && at->queue == QUEUE_DOWN && part != PART_ALL));
}

/* The copiers leave out what lies beyond the diagonal, but a download straight into the caller's
 * memory would overwrite it. */
static struct pieces pieces_of(const struct cursor *at, const struct transfer *transfer)
{
    bool bounced = needs_bounce_buffer(at, transfer, PART_ALL);
    return pieces_begin(transfer->block, at->call->operands[transfer->operand].part,
                        bounced ? BOUNCE_BUFFER_BYTES / xt_call_element_size(at->call) : SIZE_MAX,
                        at->queue == QUEUE_DOWN && !bounced);
}

static bool start_transfer(const struct cursor *at, const struct transfer *transfer,
                           struct flight *flight)
{
    struct pieces *pieces = &at->progress->pieces;
    if (!pieces_are_left(pieces))
        *pieces = pieces_of(at, transfer);
    if (needs_bounce_buffer(at, transfer, pieces->parts[0].part)) {
        CUresult status = bounce_buffers_take(&at->resources->cached.context,
                                              at->queue == QUEUE_DOWN, &flight->bounce_buffer);
        if (!succeeded(at, status, "no pinned memory could be allocated") || !flight->bounce_buffer)
            return false;
    }
    flight->piece = pieces_take(pieces);
    flight->ends_step = !pieces_are_left(pieces);
    if (flight->bounce_buffer && at->queue == QUEUE_UP)
        start_host_copy(at, flight);
    else
        start_device_copy(at, flight);
    return true;
}

static struct xt_operand argument_at(const struct cursor *at, struct argument argument,
                                     struct place place)
{
    struct xt_operand operand = at->call->operands[argument.operand];
    size_t offset = argument.block.rows.start + argument.block.columns.start * operand.ld;
    struct matrix matrix = {(char *)operand.data + offset * xt_call_element_size(at->call),
                            operand.ld};
    if (place.slot)
        matrix = in_slot(at, place, 0, 0);
    operand.data = matrix.data;
    operand.ld = matrix.ld;
    return operand;
}

static void start_product(const struct cursor *at, const struct product *product,
                          struct flight *flight)
{
    const struct subcall *subcall = &product->subcall;
    struct xt_call call = *at->call;
    call.family = subcall->family;
    call.transa = subcall->transa;
    call.transb = subcall->transb;
    call.m = subcall->m;
    call.n = subcall->n;
    call.k = subcall->k;
    call.alpha = &at->pipeline->scalars->values[subcall->alpha];
    call.beta = &at->pipeline->scalars->values[subcall->beta];
    for (int i = 0; i < OPERAND_COUNT; i++)
        call.operands[i] = block_is_empty(subcall->arguments[i].block)
                               ? (struct xt_operand){0}
                               : argument_at(at, subcall->arguments[i], product->places[i]);

    cublasStatus_t status = resources_compute(at->resources, &call, stream_queue(at));
    if (at->share->methods[OPERAND_C] == METHOD_NONE && !blas_did_nothing(status))
        at->report->wrote = true;
    if (status == CUBLAS_STATUS_SUCCESS)
        mark_on_device(at, flight, at->resources->streams[stream_queue(at)]);
    else
        at->report->failure = "the cuBLAS routine failed";
}

/* A stream keeps its work in order by itself, which spares a small call two trips to the host. */
static bool is_ready(const struct cursor *at, const struct step *step)
{
    const struct schedule *schedule = at->pipeline->schedule;
    for (size_t i = step->waits.start; i < step->waits.end; i++) {
        step_number number = schedule->waits.items[i];
        const struct step *earlier = schedule_step(schedule, number);
        const struct progress *progress = &at->pipeline->progress[earlier->share][earlier->queue];
        step_number passed = schedule->serial ? progress->queued : progress->complete;
        if (passed < number && (progress != at->progress || at->queue < QUEUE_COMPUTE))
            return false;
    }
    return true;
}

static bool try_start(const struct cursor *at)
{
    struct progress *progress = at->progress;
    if (!progress->next || progress->started - progress->retired >= QUEUE_WINDOW)
        return false;
    const struct step *step = schedule_step(at->pipeline->schedule, progress->next);
    if (!is_ready(at, step))
        return false;

    struct flight *flight = flight_at(at, progress->started);
    flight->phase = FLIGHT_ON_DEVICE;
    flight->step = progress->next;
    flight->bounce_buffer = NULL;
    flight->ends_step = true;
    if (at->queue >= QUEUE_COMPUTE)
        start_product(at, &step->product, flight);
    else if (!start_transfer(at, &step->transfer, flight))
        return false;
    progress->started++;
    if (flight->ends_step)
        progress->next = step->next;
    return true;
}

static bool try_hand_on(const struct cursor *at)
{
    struct flight *flight = flight_at(at, at->progress->handed_on);
    if (at->progress->handed_on == at->progress->started ||
        (flight->bounce_buffer && !phase_is_over(at, flight)))
        return false;
    if (flight->bounce_buffer && at->queue == QUEUE_UP)
        start_device_copy(at, flight);
    else if (flight->bounce_buffer)
        start_host_copy(at, flight);
    at->progress->handed_on++;
    if (flight->ends_step)
        at->progress->queued = flight->step;
    return true;
}

static bool try_retire(const struct cursor *at)
{
    struct flight *flight = flight_at(at, at->progress->retired);
    if (at->progress->retired == at->progress->handed_on || !phase_is_over(at, flight))
        return false;
    if (flight->bounce_buffer)
        cache_give_back(&flight->bounce_buffer->cached);
    at->progress->retired++;
    if (flight->ends_step) {
        at->progress->complete = flight->step;
        at->pipeline->steps_left--;
    }
    return true;
}

/* Returns whether anything moved. */
static bool share_advance(struct pipeline *pipeline, int share)
{
    static const enum queue order[QUEUE_COUNT] = {QUEUE_UP, QUEUE_PEER, QUEUE_COMPUTE,
                                                  QUEUE_COMPUTE_TOO, QUEUE_DOWN};
    struct pipeline_report *report = &pipeline->report;
    struct cursor at = {.pipeline = pipeline,
                        .call = &pipeline->job->call,
                        .share = &pipeline->job->shares[share],
                        .resources = pipeline->resources[share],
                        .report = report};
    bool moved = false;
    for (int i = 0; i < QUEUE_COUNT; i++) {
        at.queue = order[i];
        at.progress = &pipeline->progress[share][at.queue];
        moved |= !report->failure && try_start(&at);
        moved |= !report->failure && try_hand_on(&at);
        moved |= !report->failure && try_retire(&at);
    }
    return moved;
}

static void pause_since(uint64_t moved_at)
{
    uint64_t waited = thread_now_ns() - moved_at;
    thread_back_off(waited < SPIN_NS ? 0 : waited);
}

static void share_abandon(struct pipeline *pipeline, int share)
{
    uint64_t start = thread_now_ns();
    (void)DRIVER_INSIST(cuCtxSetCurrent, pipeline->resources[share]->cached.context.handle);
    resources_quiesce(pipeline->resources[share]);
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        struct progress *progress = &pipeline->progress[share][queue];
        for (; progress->retired < progress->started; progress->retired++) {
            struct flight *flight = &progress->flights[progress->retired % QUEUE_WINDOW];
            while (flight->phase != FLIGHT_ON_DEVICE && !copy_job_is_done(&flight->job))
                if (!copiers_help())
                    pause_since(start);
            if (flight->bounce_buffer)
                cache_give_back(&flight->bounce_buffer->cached);
        }
    }
}

/* The free, and the clearing that the driver does after it, then overlap the last downloads. With
 * several shares, another may yet copy from the surplus. */
static bool try_release_surplus(const struct pipeline *pipeline)
{
    const struct share_schedule *share = pipeline->schedule->shares.items;
    const struct progress *progress = pipeline->progress[0];
    if (!pipeline->resources[0]->surplus || pipeline->job->share_count > 1 ||
        pipeline->report.failure)
        return false;
    for (enum queue queue = 0; queue < QUEUE_COUNT; queue++) {
        step_number last =
            queue == QUEUE_DOWN ? share->footprint.last_surplus_download : share->last[queue];
        if (progress[queue].complete < last)
            return false;
    }
    resources_release_surplus(pipeline->resources[0]);
    return true;
}

static void advance_to_end(struct pipeline *pipeline)
{
    struct pipeline_report *report = &pipeline->report;
    CUcontext current = NULL;
    uint64_t moved_at = thread_now_ns();
    while (pipeline->steps_left > 0 && !report->failure) {
        bool moved = false;
        for (int share = 0; share < pipeline->job->share_count && !report->failure; share++) {
            CUcontext context = pipeline->resources[share]->cached.context.handle;
            if (context != current && DRIVER(cuCtxSetCurrent, context) != CUDA_SUCCESS)
                report->failure = "a context could not be made current";
            current = context;
            moved |= share_advance(pipeline, share);
        }
        if (moved || try_release_surplus(pipeline) || copiers_help())
            moved_at = thread_now_ns();
        else
            pause_since(moved_at);
    }
}

struct pipeline_report pipeline_run(const struct job *job, const struct scalars *scalars,
                                    const struct schedule *schedule,
                                    struct resources *const *resources)
{
    struct pipeline pipeline = {
        .job = job,
        .scalars = scalars,
        .schedule = schedule,
        .resources = resources,
        .progress = calloc((size_t)job->share_count, sizeof *pipeline.progress),
        .steps_left = schedule->steps.count,
    };
    if (!pipeline.progress)
        return (struct pipeline_report){.failure = "the host is out of memory"};
    for (int share = 0; share < job->share_count; share++)
        for (int queue = 0; queue < QUEUE_COUNT; queue++)
            pipeline.progress[share][queue].next = schedule->shares.items[share].first[queue];
    advance_to_end(&pipeline);
    for (int share = 0; pipeline.report.failure && share < job->share_count; share++)
        share_abandon(&pipeline, share);
    free(pipeline.progress);
    return pipeline.report;
}
