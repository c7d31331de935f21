#include "shim/engine/search.h"

#include "shim/engine/model.h"

#include <stddef.h>

enum {
    /* Trying one step takes about 0.5 us, so this spends about 4% of the predicted time. */
    STEPS_A_SECOND = 80000,
    MOST_STEPS = 200000,
    /* A shorter call would lose more by a comparison than it could gain. */
    WORTH_COMPARING_US = 2000,
    MOST_RING_SLOTS = 16,
};

/* A gain within the model's error is not worth leaving a layout that is known to be sound. It errs
 * most for gemm in narrow parts, which long calls showed to be up to 15% slower. */
static const double least_gain = 0.003, least_gain_by_narrowing = 0.02;

struct search {
    struct job job;
    size_t room;
    struct schedule *schedule;
    struct layout best;
    double seconds; /* of the best, or 0 */
    size_t steps;   /* tried so far */
    bool failed;
};

/* Takes the layout if it saves that share of the time. Returns whether it fits. */
static bool try_layout(struct search *search, const struct layout *layout, double gain)
{
    enum schedule_outcome outcome =
        schedule_build(&search->job, layout, search->room, search->schedule);
    double seconds = outcome == SCHEDULE_BUILT ? model_seconds(&search->job, search->schedule) : 0;
    search->steps += search->schedule->steps.count + 1;
    search->failed |= outcome == SCHEDULE_NO_HOST_MEMORY || seconds < 0;
    if (seconds > 0 && (search->seconds == 0 || seconds < search->seconds * (1 - gain))) {
        search->best = *layout;
        search->seconds = seconds;
    }
    return outcome == SCHEDULE_BUILT;
}

/* Its inputs flow past the output, so a second slice would need them again. */
static bool is_one_slice(const struct search *search, const struct layout *layout)
{
    return layout->width >= layout_extent(&search->job, layout->along) &&
           layout->slots[OPERAND_C] == SLOTS_WHOLE;
}

/* Narrows what flows until the layout fits. */
static void try_narrowing(struct search *search, struct layout layout)
{
    bool one_slice = is_one_slice(search, &layout);
    size_t *size = one_slice ? &layout.slice_cut.depth : &layout.width;
    while (!try_layout(search, &layout, least_gain) && !search->failed && *size > CUBLAS_TILE &&
           search->schedule->slots.largest <= search->room) {
        *size = job_part_size(*size, 2);
        layout.head = layout.head > 0 ? job_part_size(layout.head, 2) : 0;
        if (one_slice)
            layout.slice_cut.run = *size;
    }
}

static bool is_short(const struct search *search, size_t whole_bytes)
{
    return whole_bytes <= search->room && search->seconds > 0 &&
           search->seconds * 1e6 < WORTH_COMPARING_US;
}

static void try_first_layouts(struct search *search, size_t whole_bytes)
{
    struct layout layouts[MAX_FIRST_LAYOUTS];
    int count = layout_list_in_core(&search->job, search->room, layouts);
    for (int i = 0; i < count; i++) {
        try_narrowing(search, layouts[i]);
        if (is_short(search, whole_bytes))
            return;
    }
    layouts[0] = layout_whole(&search->job);
    if (whole_bytes <= search->room) {
        /* Only trsm can lose much by being cut: each slice repeats its chain of small kernels. */
        if (search->seconds == 0 || search->job.call.family == XT_TRSM)
            try_layout(search, layouts, least_gain);
        return;
    }
    for (int slots = 2; slots > 0; slots--)
        if (layout_out_of_core(&search->job, search->room, slots, layouts))
            try_layout(search, layouts, least_gain);
}

/* A size that the search varies. */
struct knob {
    size_t offset; /* in struct layout */
    enum {
        ALONG,
        ACROSS,
        TERMS
    } axis;
    bool even; /* its parts should be equal */
};

static const struct knob knobs[] = {
    {offsetof(struct layout, head), ALONG, false},
    {offsetof(struct layout, width), ALONG, true},
    {offsetof(struct layout, head_cut.run), TERMS, true},
    {offsetof(struct layout, head_cut.depth), TERMS, true},
    {offsetof(struct layout, slice_cut.depth), TERMS, true},
    {offsetof(struct layout, last_width), ALONG, true},
    {offsetof(struct layout, head_cut.chunk), ACROSS, true},
    {offsetof(struct layout, slice_cut.chunk), ACROSS, true},
    {offsetof(struct layout, band), ACROSS, true},
};

static size_t turned(size_t size, size_t extent, bool even, bool up)
{
    size_t parts = size_parts(extent, size), step = 1 + parts / 3;
    if (even && up)
        return job_part_size(extent, parts > step ? parts - step : 1);
    if (even)
        return job_part_size(extent, parts + 1 + parts / 2);
    step = size_max(size / 5 / CUBLAS_TILE, 1) * CUBLAS_TILE;
    return up ? size_min(size + step, extent) : size > step ? size - step : size;
}

/* Keeps to what the layout's kind promises. Returns false if the change has no place in it. */
static bool make_consistent(const struct layout *old, struct layout *layout)
{
    if (old->slice_cut.run <= old->slice_cut.depth)
        layout->slice_cut.run = layout->slice_cut.depth;
    if (old->last_width >= old->width && layout->last_width == old->last_width)
        layout->last_width = layout->width;
    if (layout->band != old->band) {
        layout->slice_cut.chunk = layout->band;
        return layout->kind == LAYOUT_BLOCKS;
    }
    if (layout->head_cut.chunk != old->head_cut.chunk && old->head_cut.chunk >= old->band)
        return false;
    if (layout->slice_cut.chunk != old->slice_cut.chunk)
        return old->slice_cut.chunk < old->band && layout->slots[OPERAND_A] != SLOTS_UNLIMITED;
    if (layout->head == 0)
        return memcmp(&layout->head_cut, &old->head_cut, sizeof old->head_cut) == 0;
    /* Every slice must ask for the same blocks of A, or they would go up again. */
    if (layout->slots[OPERAND_A] == SLOTS_UNLIMITED) {
        if (layout->slice_cut.depth != old->slice_cut.depth)
            return false;
        layout->slice_cut.depth = layout->head_cut.depth;
        layout->slice_cut.chunk = layout->head_cut.chunk;
    }
    return true;
}

static bool may_go_on(const struct search *search)
{
    return !search->failed && search->steps < MOST_STEPS &&
           (double)search->steps < search->seconds * STEPS_A_SECOND;
}

static bool gains(struct search *search, const struct layout *layout, double gain)
{
    double before = search->seconds;
    return may_go_on(search) && try_layout(search, layout, gain) && search->seconds < before;
}

/* The slices that follow a rank update's head are mostly gemm too. */
static bool is_side_of_gemm(const struct search *search, const struct knob *knob)
{
    const struct xt_call *call = &search->job.call;
    return call->family == XT_GEMM ||
           (job_is_rank_update(call) && search->job.share_count == 1 &&
            search->best.kind == LAYOUT_HEADED && knob->offset == offsetof(struct layout, width));
}

static bool try_knob(struct search *search, const struct knob *knob, bool up)
{
    struct layout layout = search->best;
    size_t *size = (size_t *)((char *)&layout + knob->offset), before = *size;
    enum axis axis = knob->axis == TERMS   ? AXIS_K
                     : knob->axis == ALONG ? layout.along
                                           : axis_across(layout.along);
    if (before == 0 || (knob->axis == ALONG && is_one_slice(search, &layout)))
        return false;
    *size = turned(before, layout_extent(&search->job, axis), knob->even, up);
    bool narrows =
        is_side_of_gemm(search, knob) && before >= EFFICIENT_WIDTH && *size < EFFICIENT_WIDTH;
    return *size != before && make_consistent(&search->best, &layout) &&
           gains(search, &layout, narrows ? least_gain_by_narrowing : least_gain);
}

static bool try_slots(struct search *search, enum xt_operand_index index, bool up)
{
    struct layout layout = search->best;
    int *slots = &layout.slots[index];
    if (*slots <= 0 || (up ? *slots >= MOST_RING_SLOTS : *slots <= RING_SLOTS))
        return false;
    *slots += up ? 1 + *slots / 4 : -1;
    return gains(search, &layout, least_gain);
}

/* Turns one knob at a time, for as long as that gains and the search has time. */
static void improve(struct search *search)
{
    for (double before = 0; before != search->seconds && may_go_on(search);) {
        before = search->seconds;
        for (size_t i = 0; i < sizeof knobs / sizeof *knobs; i++) {
            bool up = try_knob(search, &knobs[i], true);
            while (try_knob(search, &knobs[i], up))
                continue;
        }
        for (enum xt_operand_index index = OPERAND_COUNT; index-- > 0;) {
            bool up = try_slots(search, index, true);
            while (try_slots(search, index, up))
                continue;
        }
    }
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static uint64_t question_of(const struct job *job, size_t room)
{
    const struct xt_call *call = &job->call;
    const uint64_t facts[] = {
        call->family,
        call->precision,
        call->transa,
        call->transb,
        call->side,
        call->uplo,
        call->m,
        call->n,
        call->k,
        call->alpha_is_zero,
        call->beta_is_zero,
        job_b_is_a(call),
        job_is_in_place(call),
        (uint64_t)job->share_count,
        room,
    };
    uint64_t hash = 1;
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        hash = mix(hash, facts[i]);
    for (enum xt_operand_index index = 0; index < OPERAND_COUNT; index++) {
        hash = mix(hash, call->operands[index].ld);
        for (int i = 0; i < job->share_count; i++)
            hash = mix(hash, job->shares[i].methods[index]);
    }
    return hash;
}

static enum schedule_outcome choose(const struct job *job, size_t room, size_t whole_bytes,
                                    struct layout *layout, struct schedule *schedule)
{
    struct search search = {.job = *job, .room = room, .schedule = schedule};
    if (!(search.job.shares = calloc((size_t)job->share_count, sizeof *job->shares)))
        return SCHEDULE_NO_HOST_MEMORY;
    for (int i = 0; i < job->share_count; i++) {
        search.job.shares[i] = job->shares[i];
        search.job.shares[i].sources = UINT64_MAX;
    }
    try_first_layouts(&search, whole_bytes);
    if (search.best.kind != LAYOUT_WHOLE && !is_short(&search, whole_bytes))
        improve(&search);
    free(search.job.shares);
    *layout = search.best;
    return search.failed         ? SCHEDULE_NO_HOST_MEMORY
           : search.seconds == 0 ? SCHEDULE_TOO_LARGE
                                 : SCHEDULE_BUILT;
}

enum schedule_outcome search_plan(const struct job *job, size_t room, struct search_memo *memo,
                                  struct layout *layout, struct schedule *schedule)
{
    size_t whole_bytes = layout_whole_bytes(job);
    if (job->indivisible || (whole_bytes <= room && layout_is_small(job, whole_bytes))) {
        *layout = layout_whole(job);
        return schedule_build(job, layout, room, schedule);
    }
    /* Free memory changes from call to call, and beyond this it makes no difference. */
    if (room / 2 > whole_bytes)
        room = 2 * whole_bytes;
    uint64_t question = question_of(job, room);
    if (memo->question != question) {
        enum schedule_outcome outcome = choose(job, room, whole_bytes, layout, schedule);
        if (outcome != SCHEDULE_BUILT)
            return outcome;
        *memo = (struct search_memo){question, *layout};
    }
    *layout = memo->layout;
    return schedule_build(job, layout, room, schedule);
}
