/* Runs the schedules of random layouts on the CPU. Steps run in any order that their waits allow,
 * and memory starts as NaN, so a missing wait or copy gives a wrong result. */
#include "test/fast/paper_job.h"

#include <criterion/criterion.h>
#include <math.h>

enum {
    LARGEST = 14,
    CASES = 20000,
};

struct matrix {
    double *data;
    size_t ld;
};

struct rehearsal {
    struct paper_plan plan;
    double operands[OPERAND_COUNT][LARGEST * LARGEST];
    double *memory[PAPER_MAX_SHARES];
};

static const double scalars[SCALAR_COUNT] = {
    [SCALAR_ALPHA] = 0.5, [SCALAR_CONJUGATE_ALPHA] = 0.5, [SCALAR_BETA] = -3,
    [SCALAR_ONE] = 1,     [SCALAR_MINUS_ONE] = -1,
};

static uint64_t seed;

static size_t draw(size_t below)
{
    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (size_t)(seed >> 33) % below;
}

static double *at(struct matrix matrix, bool transposed, size_t row, size_t column)
{
    return matrix.data + (transposed ? column + row * matrix.ld : row + column * matrix.ld);
}

static bool is_in(enum xt_part part, size_t row, size_t column)
{
    return part == PART_ALL || (part == PART_LOWER ? row >= column : row <= column);
}

/* Element (i, j) of a symmetric or triangular op(A). */
static double element_of_a(const struct xt_call *call, struct matrix a, size_t i, size_t j)
{
    bool transposed = job_is_triangular(call) && call->transa != CUBLAS_OP_N;
    if (is_in(call->operands[OPERAND_A].part, transposed ? j : i, transposed ? i : j))
        return *at(a, transposed, i, j);
    return job_is_triangular(call) ? 0 : *at(a, true, i, j);
}

static double term(const struct xt_call *call, const struct subcall *subcall,
                   const struct matrix *arguments, size_t i, size_t j, size_t l)
{
    struct matrix a = arguments[OPERAND_A], b = arguments[OPERAND_B];
    bool transposed = subcall->transa != CUBLAS_OP_N;
    if (subcall->family == XT_GEMM)
        return *at(a, transposed, i, l) * *at(b, subcall->transb != CUBLAS_OP_N, l, j);
    if (job_has_side(call) && call->side == CUBLAS_SIDE_LEFT)
        return element_of_a(call, a, i, l) * *at(b, false, l, j);
    if (job_has_side(call))
        return *at(b, false, i, l) * element_of_a(call, a, l, j);
    double sum = *at(a, transposed, i, l) * *at(call->family == XT_SYRK ? a : b, transposed, j, l);
    return call->family == XT_SYR2K ? sum + *at(b, transposed, i, l) * *at(a, transposed, j, l)
                                    : sum;
}

static void solve(const struct xt_call *call, const struct subcall *subcall, struct matrix a,
                  struct matrix b)
{
    bool right = call->side == CUBLAS_SIDE_RIGHT;
    for (size_t other = 0; other < (right ? subcall->m : subcall->n); other++) {
        for (size_t done = 0; done < subcall->k; done++) {
            size_t i = job_ascends(call) ? done : subcall->k - 1 - done;
            double sum = scalars[subcall->alpha] * *at(b, right, i, other);
            for (size_t l = 0; l < subcall->k; l++)
                if (l != i)
                    sum -= element_of_a(call, a, right ? l : i, right ? i : l) *
                           *at(b, right, l, other);
            *at(b, right, i, other) = sum / *at(a, false, i, i);
        }
    }
}

static void compute(const struct xt_call *call, const struct subcall *subcall,
                    const struct matrix *arguments)
{
    if (subcall->family == XT_TRSM) {
        solve(call, subcall, arguments[OPERAND_A], arguments[OPERAND_B]);
        return;
    }
    double sums[LARGEST][LARGEST] = {0};
    for (size_t i = 0; i < subcall->m; i++)
        for (size_t j = 0; j < subcall->n; j++)
            for (size_t l = 0; l < subcall->k; l++)
                sums[i][j] += term(call, subcall, arguments, i, j, l);
    bool overwrites =
        subcall->family == XT_TRMM || (subcall->beta == SCALAR_BETA && call->beta_is_zero);
    enum xt_part part = subcall->family == XT_GEMM ? PART_ALL : call->operands[OPERAND_C].part;
    for (size_t i = 0; i < subcall->m; i++) {
        for (size_t j = 0; j < subcall->n; j++) {
            double *c = at(arguments[OPERAND_C], false, i, j);
            if (is_in(part, i, j))
                *c = scalars[subcall->alpha] * sums[i][j] +
                     (overwrites ? 0 : scalars[subcall->beta] * *c);
        }
    }
}

static struct matrix locate(const struct rehearsal *rehearsal, struct argument argument,
                            struct place place)
{
    const struct xt_operand *operand = &rehearsal->plan.job.call.operands[argument.operand];
    struct block block = argument.block;
    if (!place.slot) {
        struct matrix all = {operand->data, operand->ld};
        return (struct matrix){at(all, false, block.rows.start, block.columns.start), all.ld};
    }
    const struct slot *slot = slots_at(&rehearsal->plan.schedule.slots, place.slot);
    size_t end = place.offset + (range_size(block.columns) - 1) * place.ld + range_size(block.rows);
    if (end * sizeof(double) > slot->bytes)
        cr_assert_fail("a block runs past its slot");
    return (struct matrix){
        rehearsal->memory[slot->share] + slot->offset / sizeof(double) + place.offset, place.ld};
}

static void run_step(struct rehearsal *rehearsal, const struct step *step)
{
    const struct xt_call *call = &rehearsal->plan.job.call;
    if (step->queue >= QUEUE_COMPUTE) {
        struct matrix arguments[OPERAND_COUNT];
        for (int i = 0; i < OPERAND_COUNT; i++)
            arguments[i] =
                locate(rehearsal, step->product.subcall.arguments[i], step->product.places[i]);
        compute(call, &step->product.subcall, arguments);
        return;
    }
    const struct transfer *transfer = &step->transfer;
    struct argument moved = {transfer->operand, transfer->block};
    struct matrix near = locate(rehearsal, moved, transfer->place);
    struct matrix far = locate(rehearsal, moved, transfer->source);
    bool down = step->queue == QUEUE_DOWN;
    struct block block = transfer->block;
    for (size_t i = 0; i < range_size(block.rows); i++)
        for (size_t j = 0; j < range_size(block.columns); j++)
            if (is_in(call->operands[moved.operand].part, block.rows.start + i,
                      block.columns.start + j))
                *at(down ? far : near, false, i, j) = *at(down ? near : far, false, i, j);
}

static bool is_ready(const struct schedule *schedule, step_number number, const bool *done)
{
    struct range waits = schedule_step(schedule, number)->waits;
    while (waits.start < waits.end && done[schedule->waits.items[waits.start]])
        waits.start++;
    return waits.start == waits.end;
}

/* Each queue keeps a random rank, so that some run as early as they can and some as late. */
static void run_schedule(struct rehearsal *rehearsal)
{
    const struct schedule *schedule = &rehearsal->plan.schedule;
    size_t queues = schedule->shares.count * QUEUE_COUNT;
    step_number next[PAPER_MAX_SHARES * QUEUE_COUNT] = {0};
    for (size_t i = 0; i < queues; i++) {
        size_t rank = draw(i + 1);
        next[i] = next[rank];
        next[rank] = schedule->shares.items[i / QUEUE_COUNT].first[i % QUEUE_COUNT];
    }
    bool *done = calloc(schedule->steps.count + 1, sizeof *done);
    for (size_t left = schedule->steps.count; left > 0; left--) {
        size_t i = 0;
        while (i < queues && !(next[i] && is_ready(schedule, next[i], done)))
            i++;
        if (i == queues)
            cr_assert_fail("the steps wait for each other");
        run_step(rehearsal, schedule_step(schedule, next[i]));
        done[next[i]] = true;
        next[i] = schedule_step(schedule, next[i])->next;
    }
    free(done);
}

static void draw_operands(struct rehearsal *rehearsal, const char *flags)
{
    struct xt_call *call = &rehearsal->plan.job.call;
    bool b_is_a = job_b_is_a(call), in_place = job_is_in_place(call);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        int owner = i - (i == OPERAND_B ? b_is_a : i == OPERAND_C && in_place);
        call->operands[i].data = rehearsal->operands[owner];
        for (size_t e = 0; e < (size_t)LARGEST * LARGEST; e++)
            rehearsal->operands[i][e] = (double)draw(2001) / 1000 - 1;
        /* A resident operand is on the first share's device. */
        enum method *methods = rehearsal->plan.shares[0].methods;
        methods[i] = owner < i ? methods[owner] : draw(5) ? methods[i] : METHOD_NONE;
    }
    for (size_t i = 0; job_is_triangular(call) && i < call->k; i++)
        rehearsal->operands[OPERAND_A][i + i * call->k] = LARGEST;
    for (int i = 0; !strchr(flags, 'x') && i < rehearsal->plan.job.share_count; i++)
        rehearsal->plan.shares[i].sources = draw(2) ? UINT64_MAX : draw(16);
}

static struct cut draw_cut(void)
{
    return (struct cut){draw(2) ? LARGEST : 1 + draw(6), 1 + draw(8), 1 + draw(LARGEST)};
}

static struct layout draw_layout(void)
{
    struct layout layout = {.along = draw(2), .reversed = draw(2)};
    layout.band = draw(2) ? LARGEST : 1 + draw(8);
    layout.head = draw(2) * draw(8);
    layout.width = 1 + draw(8);
    layout.last_width = 1 + draw(8);
    layout.head_cut = draw_cut();
    layout.slice_cut = draw_cut();
    for (int i = 0; i < OPERAND_COUNT; i++)
        layout.slots[i] = (int)draw(5) + SLOTS_UNLIMITED;
    return layout;
}

static void draw_job(struct rehearsal *rehearsal)
{
    static const char *const routines[] = {"dgemm", "dsyrk", "dsyr2k", "dsyrkx",
                                           "dsymm", "dtrsm", "dtrmm"};
    const char *routine = routines[draw(sizeof routines / sizeof *routines)];
    char flags[] = "abruzxsi";
    for (char *flag = flags; *flag; flag++) {
        bool applies = *flag == 'i'   ? strcmp(routine, "dtrmm") == 0
                       : *flag == 's' ? strcmp(routine, "dgemm") == 0 || strstr(routine, "2k")
                                      : *flag != 'x' || draw(2);
        if (!applies || draw(2))
            *flag = '-';
    }
    size_t sizes[AXIS_COUNT];
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        sizes[axis] = axis > 0 && strchr(flags, 's') ? sizes[0] : 1 + draw(LARGEST);
    paper_describe(&rehearsal->plan, routine, sizes, flags, 1 + (int)draw(4));
    draw_operands(rehearsal, flags);
    rehearsal->plan.layout = draw_layout();
}

/* What the operands hold after the whole call is made at once. */
static void expect(const struct rehearsal *rehearsal, double (*expected)[LARGEST * LARGEST])
{
    const struct xt_call *call = &rehearsal->plan.job.call;
    struct matrix arguments[OPERAND_COUNT];
    memcpy(expected, rehearsal->operands, sizeof rehearsal->operands);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        double(*operand)[LARGEST * LARGEST] = call->operands[i].data;
        arguments[i] =
            (struct matrix){expected[operand - rehearsal->operands], call->operands[i].ld};
    }
    compute(call,
            &(struct subcall){call->family, call->transa, call->transb, SCALAR_ALPHA, SCALAR_BETA,
                              .m = call->m, .n = call->n, .k = call->k},
            arguments);
}

static void rehearse(size_t number)
{
    static struct rehearsal rehearsal;
    struct paper_plan *plan = &rehearsal.plan;
    double expected[OPERAND_COUNT][LARGEST * LARGEST];
    seed = (number + 1) * 0x9e3779b97f4a7c15;
    draw_job(&rehearsal);
    expect(&rehearsal, expected);
    if (schedule_build(&plan->job, &plan->layout, SIZE_MAX, &plan->schedule) != SCHEDULE_BUILT)
        cr_assert_fail("case %zu has no schedule", number);
    for (int i = 0; i < plan->job.share_count; i++) {
        size_t bytes = plan->schedule.shares.items[i].footprint.bytes + 1;
        rehearsal.memory[i] = memset(malloc(bytes), 0xff, bytes);
    }
    run_schedule(&rehearsal);
    for (int i = 0; i < OPERAND_COUNT; i++)
        for (size_t e = 0; e < (size_t)LARGEST * LARGEST; e++)
            if (!(fabs(rehearsal.operands[i][e] - expected[i][e]) < 1e-11))
                cr_assert_fail("case %zu, %s: element %zu of operand %d is wrong", number,
                               xt_family_info(plan->job.call.family)->name, e, i);
    for (int i = 0; i < plan->job.share_count; i++)
        free(rehearsal.memory[i]);
    schedule_free(&plan->schedule);
}

Test(schedule, any_layout_in_any_order_is_right)
{
    for (size_t number = 0; number < CASES; number++)
        rehearse(number);
}
