#include "shim/engine/model.h"

#include <math.h>

/* Bytes a second. Each device has a bus of its own. Copies between devices are unmeasured, and are
 * taken to be as fast as those from the host. */
static const double bus_rate = 55e9, duplex_rate = 96e9;
static const double bounce_rate = 51e9;  /* one direction of one bus, through bounce buffers */
static const double copiers_rate = 84e9; /* all of those together */
static const double device_memory_rate = 3e12;
static const double triangle_rate = 0.5e12; /* at which a rank update passes over its output */

static const double double_flops = 57e12, single_flops = 49e12;
static const double multiprocessors = 132;
/* A rank update's time over gemm's for as much work. In real double precision it is the square
 * of the order over `large_order`, within these bounds. */
static const double least_rank_slowdown = 1.15, most_rank_slowdown = 1.8, large_order = 9000;

/* Seconds. */
static const double per_copy = 4e-6, per_product = 6e-6, per_wait = 8e-6;
/* For each column of a copy that is not one dense run in the caller's memory. */
static const double per_column_up = 95e-9, per_column_down = 100e-9, per_column_bounced = 50e-9;
static const double bounce_delay = 60e-6;
/* trsm is a chain of small kernels. Few right-hand sides leave gaps that another call can fill. */
static const double solve_per_index = 0.35e-6, solve_busy_per_index = 0.17e-6;
static const double left_solve_per_element = 0.09e-9, right_solve_per_element = 0.05e-9;

/* Memory beyond the cache is allocated, freed, and then cleared by the engine that uploads. */
static const double per_allocation = 0.2e-3, per_allocated_byte = 3e-12;

/* Steps that together ask for more than all of a resource slow each other down. */
struct cost {
    double seconds; /* if nothing else runs */
    double device;  /* the part that it takes of its GPU, or of its bus's two directions */
    double copiers;
    double delay; /* after which others see its end */
};

/* One queue of one share. */
struct queue_state {
    step_number step;
    bool known; /* when its step can start, and what is left of that step's cost */
    double start;
    struct cost left;
    double speed;
};

struct simulation {
    const struct job *job;
    const struct schedule *schedule;
    struct queue_state (*states)[QUEUE_COUNT]; /* for each share */
    double *ends;                              /* of each step, or 0 */
    double now;
    double last_end;
};

static double larger(double a, double b)
{
    return a > b ? a : b;
}

static double smaller(double a, double b)
{
    return a < b ? a : b;
}

static double stored_bytes(const struct xt_call *call, const struct transfer *transfer)
{
    struct triangle_parts parts =
        block_split(transfer->block, call->operands[transfer->operand].part);
    size_t elements = block_elements(parts.diagonal) / 2 + block_elements(parts.rectangles[0]) +
                      block_elements(parts.rectangles[1]);
    return (double)elements * (double)xt_call_element_size(call);
}

static bool is_bounced(const struct job *job, const struct step *step)
{
    enum method method = job->shares[step->share].methods[step->transfer.operand];
    return step->queue != QUEUE_PEER && (method == METHOD_PAGEABLE || method == METHOD_PACKED);
}

static struct cost transfer_cost(const struct job *job, const struct step *step)
{
    const struct transfer *transfer = &step->transfer;
    const struct xt_operand *operand = &job->call.operands[transfer->operand];
    size_t rows = range_size(transfer->block.rows);
    double bytes = stored_bytes(&job->call, transfer);
    bool bounced = is_bounced(job, step);
    size_t far_ld = step->queue == QUEUE_PEER ? transfer->source.ld : operand->ld;
    double column = rows == far_ld              ? 0
                    : bounced                   ? per_column_bounced
                    : step->queue == QUEUE_DOWN ? per_column_down
                                                : per_column_up;
    double seconds = per_copy + bytes / (bounced ? bounce_rate : bus_rate) +
                     column * (double)range_size(transfer->block.columns);
    return (struct cost){
        .seconds = seconds,
        .device = step->queue == QUEUE_PEER ? 0 : bytes / seconds / duplex_rate,
        .copiers = bounced ? bytes / seconds / copiers_rate : 0,
        .delay = per_wait + (bounced ? bounce_delay : 0),
    };
}

static double padded(size_t size)
{
    const size_t unit = CUBLAS_TILE / 4;
    return (double)(size_parts(size, unit) * unit);
}

static double rank_slowdown(const struct xt_call *call, const struct subcall *subcall)
{
    double ratio = call->precision == XT_D ? (double)subcall->n / large_order : 0;
    return smaller(larger(ratio * ratio, least_rank_slowdown), most_rank_slowdown);
}

/* The routine's time over that of a gemm of its sizes. */
static double share_of_gemm(const struct xt_call *call, const struct subcall *subcall)
{
    double triangle = (1 + smaller(1, CUBLAS_TILE / (double)subcall->k)) / 2;
    switch (xt_family_info(subcall->family)->form) {
    case FORM_GEMM:
        return 1;
    case FORM_SYMM:
        return 1.25;
    case FORM_TRMM:
        /* dtrmm keeps up with gemm on a few columns; the other precisions are unmeasured. */
        return (call->precision == XT_D && subcall->n <= (size_t)2 * CUBLAS_TILE ? 1 : 1.3) *
               triangle;
    case FORM_TRSM:
        return triangle;
    default:
        triangle = (1 + smaller(1, CUBLAS_TILE / (double)subcall->n)) / 2;
        return rank_slowdown(call, subcall) * triangle *
               (1 + (subcall->family == XT_SYR2K || subcall->family == XT_HER2K));
    }
}

static struct cost product_cost(const struct xt_call *call, const struct subcall *subcall)
{
    bool single = call->precision == XT_S || call->precision == XT_C;
    double per_term = (call->precision >= XT_C ? 8 : 2) / (single ? single_flops : double_flops);
    /* Reading and writing the output costs about as much as 32 more terms. */
    double per_element = per_term * ((double)subcall->k + 32);
    double m = padded(subcall->m), n = padded(subcall->n), k = (double)subcall->k;
    double unit = (double)xt_call_element_size(call);
    double busy = larger(m * n * per_element * share_of_gemm(call, subcall),
                         (m * k + k * n + m * n) * unit / device_memory_rate);
    bool on_triangle = job_is_rank_update(call) && subcall->family != XT_GEMM;
    if (on_triangle)
        busy = larger(busy, m * n / 2 * unit / triangle_rate);
    /* On average half of the last wave of thread blocks is empty. */
    double wave = CUBLAS_TILE * CUBLAS_TILE * multiprocessors * per_element;
    double idle = smaller(wave / 2, busy);
    /* In real single precision the terms are not split, so the least triangle takes a wave. */
    if (on_triangle && call->precision == XT_S)
        idle = larger(idle, wave - busy);
    if (subcall->family == XT_TRSM) {
        bool left = call->side == CUBLAS_SIDE_LEFT;
        double solving = larger((left ? left_solve_per_element : right_solve_per_element) * m * n,
                                solve_busy_per_index * k);
        busy += solving;
        idle = larger(idle, solve_per_index * k - solving);
    }
    double seconds = busy + idle + per_product;
    return (struct cost){seconds, (busy + per_product / 2) / seconds, .delay = per_wait};
}

static double memory_seconds(const struct schedule *schedule)
{
    double seconds = 0;
    for (size_t i = 0; i < schedule->shares.count; i++) {
        double bytes = (double)schedule->shares.items[i].footprint.surplus;
        if (bytes > 0)
            seconds = larger(seconds, per_allocation + bytes * per_allocated_byte);
    }
    return seconds;
}

static void look_ahead(const struct simulation *simulation, struct queue_state *state)
{
    const struct schedule *schedule = simulation->schedule;
    const struct step *step = schedule_step(schedule, state->step);
    state->start = simulation->now;
    for (size_t i = step->waits.start; i < step->waits.end; i++) {
        double end = simulation->ends[schedule->waits.items[i] - 1];
        if (end == 0)
            return;
        state->start = larger(state->start, end);
    }
    state->known = true;
    state->left = step->queue >= QUEUE_COMPUTE
                      ? product_cost(&simulation->job->call, &step->product.subcall)
                      : transfer_cost(simulation->job, step);
}

static bool is_running(const struct simulation *simulation, const struct queue_state *state)
{
    return state->known && state->start <= simulation->now;
}

/* Finds the steps that can start, and returns what the running ones ask of the copy threads. */
static double start_steps(const struct simulation *simulation)
{
    double copiers = 0;
    for (int share = 0; share < simulation->job->share_count; share++) {
        for (enum queue queue = 0; queue < QUEUE_COUNT; queue++) {
            struct queue_state *state = &simulation->states[share][queue];
            if (state->step && !state->known)
                look_ahead(simulation, state);
            copiers += is_running(simulation, state) ? state->left.copiers : 0;
        }
    }
    return copiers;
}

/* Returns the time at which a step of the share next starts or ends. */
static double set_speeds(const struct simulation *simulation, struct queue_state *states,
                         double copiers)
{
    double bus = 0, gpu = 0, next = INFINITY;
    for (enum queue queue = 0; queue < QUEUE_COUNT; queue++)
        if (is_running(simulation, &states[queue]))
            *(queue >= QUEUE_COMPUTE ? &gpu : &bus) += states[queue].left.device;
    for (enum queue queue = 0; queue < QUEUE_COUNT; queue++) {
        struct queue_state *state = &states[queue];
        if (is_running(simulation, state)) {
            double load = queue >= QUEUE_COMPUTE ? gpu : state->left.device > 0 ? bus : 0;
            load = larger(1, larger(load, state->left.copiers > 0 ? copiers : 0));
            state->speed = 1 / load;
            next = smaller(next, simulation->now + state->left.seconds * load);
        } else if (state->known) {
            next = smaller(next, state->start);
        }
    }
    return next;
}

static void advance(struct simulation *simulation, struct queue_state *state, double next)
{
    if (!is_running(simulation, state))
        return;
    state->left.seconds -= (next - simulation->now) * state->speed;
    if (state->left.seconds > per_copy / 100)
        return;
    double end = simulation->ends[state->step - 1] = next + state->left.delay;
    simulation->last_end = larger(simulation->last_end, end);
    state->step = schedule_step(simulation->schedule, state->step)->next;
    state->known = false;
}

/* Returns false when no step is left. */
static bool go_to_next_event(struct simulation *simulation)
{
    int shares = simulation->job->share_count;
    double copiers = start_steps(simulation), next = INFINITY;
    for (int share = 0; share < shares; share++)
        next = smaller(next, set_speeds(simulation, simulation->states[share], copiers));
    for (int share = 0; share < shares; share++)
        for (enum queue queue = 0; queue < QUEUE_COUNT; queue++)
            advance(simulation, &simulation->states[share][queue], next);
    simulation->now = next;
    return next < INFINITY;
}

double model_seconds(const struct job *job, const struct schedule *schedule)
{
    struct simulation simulation = {.job = job, .schedule = schedule};
    size_t state_bytes = (size_t)job->share_count * sizeof *simulation.states;
    if (!(simulation.states = calloc(1, state_bytes + schedule->steps.count * sizeof(double))))
        return -1;
    simulation.ends = (double *)(simulation.states + job->share_count);
    for (int share = 0; share < job->share_count; share++)
        for (enum queue queue = 0; queue < QUEUE_COUNT; queue++)
            simulation.states[share][queue].step = schedule->shares.items[share].first[queue];
    while (go_to_next_event(&simulation))
        continue;
    free(simulation.states);
    return simulation.last_end + memory_seconds(schedule);
}
