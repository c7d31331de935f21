#include "shim/engine/layout.h"

#include "shim/engine/slots.h"

enum {
    /* What a data-centre GPU computes while a byte crosses the bus. Only speed depends on it. */
    FLOPS_PER_BYTE = 1100,
    HEADED_MIN_SIZE = 1024,
    HEADED_SLICES = 16,
    HEADED_MAX_WIDTH = 512,
    /* Deep panels multiply faster, and shallow ones start the GPU sooner. */
    HEAD_PANELS = 16,
    MIN_HEAD_PANEL = 512,
    MAX_HEAD_PANEL = 1024,
    /* Each column of a copy from host memory costs about as much as 6 KiB more would. */
    LONG_RUN_BYTES = 32 << 10,
    MIN_SLICE_BYTES = 2 << 20,
    SMALL_JOB_BYTES = 6 << 20,
    SHORT_CALL_BYTES = 100 << 20,
    MAX_SLICE_BYTES = 32 << 20,
    /* The routines on the diagonal are slower than gemm, so their blocks stay below this. */
    DIAGONAL_DEPTH = 2048,
    /* With fewer right-hand sides, trsm's small kernels do not fill the GPU. */
    CHUNK_SIZE = 2048,
    NARROW_WIDTH = 256,
    MIN_SLICES = 8,
    DEEP_RING_SLOTS = 2 * RING_SLOTS,
    MAX_STOCK_BLOCK_DIM = 8192,
};

static size_t clamp(size_t value, size_t least, size_t most)
{
    return size_min(size_max(value, least), most);
}

static size_t round_up(size_t value, size_t unit)
{
    return size_parts(value, unit) * unit;
}

static size_t round_down(size_t value, size_t unit)
{
    return value / unit * unit;
}

/* The size of equal parts of `total` that are no larger than about `most`. */
static size_t even_parts(size_t total, size_t most)
{
    return job_part_size(total, size_parts(total, most));
}

size_t layout_extent(const struct job *job, enum axis axis)
{
    size_t extent = 0;
    for (int i = 0; i < job->share_count; i++)
        extent = size_max(extent, range_size(job->shares[i].box.axes[axis]));
    return extent;
}

static bool moves(const struct job *job, enum xt_operand_index index)
{
    for (int i = 0; i < job->share_count; i++)
        if (job->shares[i].methods[index] != METHOD_NONE)
            return true;
    return false;
}

/* What an operand takes on the device, unless another operand brings it there. */
static size_t whole_bytes(const struct job *job, const struct share *share,
                          enum xt_operand_index index)
{
    const struct xt_call *call = &job->call;
    struct block block = job_block(call, index, &share->box);
    bool brought =
        call->family == XT_TRSM ||
        (job_b_is_a(call) && block_holds(job_block(call, OPERAND_A, &share->box), block));
    if (share->methods[index] == METHOD_NONE || (index == OPERAND_B && brought))
        return 0;
    return slots_bytes_for(block, xt_call_element_size(call));
}

size_t layout_whole_bytes(const struct job *job)
{
    size_t most = 0;
    for (int i = 0; i < job->share_count; i++) {
        size_t sum = 0;
        for (enum xt_operand_index index = 0; index < OPERAND_COUNT; index++)
            if (__builtin_add_overflow(sum, whole_bytes(job, &job->shares[i], index), &sum))
                return SIZE_MAX;
        most = size_max(most, sum);
    }
    return most;
}

/* Slices of so little would hide only part of the download, while one share, left whole, runs on
 * one stream without trips to the host. */
bool layout_is_small(const struct job *job, size_t bytes)
{
    return bytes <= (job->share_count == 1 ? SMALL_JOB_BYTES : MIN_SLICE_BYTES) &&
           whole_bytes(job, &job->shares[0], OPERAND_C) <= MIN_SLICE_BYTES;
}

static struct layout one_slice(const struct job *job, enum layout_kind kind, enum axis along)
{
    size_t band = layout_extent(job, axis_across(along)), width = layout_extent(job, along);
    struct cut cut = {.chunk = band, .depth = job->call.k, .run = job->call.k};
    return (struct layout){.kind = kind,
                           .along = along,
                           .band = band,
                           .width = width,
                           .last_width = width,
                           .head_cut = cut,
                           .slice_cut = cut};
}

struct layout layout_whole(const struct job *job)
{
    return one_slice(job, LAYOUT_WHOLE, AXIS_N);
}

/* The input that spans an axis of the output. */
static enum xt_operand_index input_along(const struct xt_call *call, enum axis axis)
{
    return axis == job_axis_of_a(call) ? OPERAND_A : OPERAND_B;
}

/* The size of the parts in which two operands flow along an axis. */
static size_t flowing_width(const struct job *job, enum axis axis, enum xt_operand_index one,
                            enum xt_operand_index other)
{
    const struct share *share = &job->shares[0];
    size_t length = layout_extent(job, axis);
    size_t flowing = whole_bytes(job, share, one) / 2 + whole_bytes(job, share, other) / 2;
    size_t bytes = clamp(flowing / (MIN_SLICES / 2), MIN_SLICE_BYTES, MAX_SLICE_BYTES);
    size_t width = size_parts(length, size_max(size_parts(flowing, bytes / 2), 1));
    if (size_min(layout_extent(job, (axis + 1) % AXIS_COUNT),
                 layout_extent(job, (axis + 2) % AXIS_COUNT)) >= EFFICIENT_WIDTH)
        width = size_max(width, size_min(EFFICIENT_WIDTH, length / MIN_SLICES));
    return even_parts(length, size_max(width, 1));
}

/* The output stays on the device while its terms flow past. */
static struct layout flowing_terms(const struct job *job)
{
    const struct xt_call *call = &job->call;
    struct layout layout = one_slice(job, LAYOUT_SLICES, AXIS_N);
    layout.slice_cut.depth = layout.slice_cut.run =
        flowing_width(job, AXIS_K, OPERAND_A, OPERAND_B);
    /* A symmetric operand is used again, and so is one that is both A and B of a gemm, unless the
     * two take the same terms of it. */
    bool same_terms = job_terms_run_down(call, OPERAND_A) == job_terms_run_down(call, OPERAND_B);
    int blocks = job_is_rank_update(call) && job->share_count > 1 ? 2 : 1;
    if (job_is_triangular(call))
        layout.slots[OPERAND_A] = 2 * RING_SLOTS;
    else if (!job_has_side(call) && (!job_b_is_a(call) || same_terms))
        layout.slots[OPERAND_A] = layout.slots[OPERAND_B] = blocks * RING_SLOTS;
    return layout;
}

/* Whether one input of a gemm is small, and is the only one whose panels have short columns. */
static bool find_thin_input(const struct job *job, enum xt_operand_index *thin)
{
    const struct xt_call *call = &job->call;
    *thin = job_terms_run_down(call, OPERAND_A) ? OPERAND_A : OPERAND_B;
    size_t bytes = whole_bytes(job, &job->shares[0], *thin);
    return call->family == XT_GEMM && bytes > 0 && bytes <= MAX_SLICE_BYTES &&
           job_terms_run_down(call, OPERAND_A) != job_terms_run_down(call, OPERAND_B);
}

/* The thin input goes up in one copy, in place of a small one for each panel. */
static struct layout flowing_past_thin_input(const struct job *job, enum xt_operand_index thin)
{
    struct layout layout = flowing_terms(job);
    layout.slots[thin] = SLOTS_WHOLE;
    layout.slice_cut.run = job->call.k;
    return layout;
}

/* The output flows past the input that every slice needs. */
static struct layout flowing_output(const struct job *job, enum axis along)
{
    const struct xt_call *call = &job->call;
    struct layout layout = one_slice(job, LAYOUT_SLICES, along);
    enum xt_operand_index flowing = input_along(call, along);
    bool upper = call->uplo == CUBLAS_FILL_MODE_UPPER;
    layout.width = layout.last_width = flowing_width(job, along, flowing, OPERAND_C);
    layout.slots[OPERAND_C] = RING_SLOTS;
    if (job_has_side(call))
        layout.slice_cut.depth = even_parts(call->k, DIAGONAL_DEPTH);

    if (job_is_rank_update(call)) {
        /* The first slices then need little of the inputs. */
        layout.reversed = upper == (along == AXIS_M);
    } else if (job_is_triangular(call) && flowing == OPERAND_A) {
        layout.reversed = true;
        layout.slots[OPERAND_A] = 4 * RING_SLOTS;
        if (call->family == XT_TRSM)
            layout.slots[OPERAND_C] = SLOTS_WHOLE;
    } else if (job_is_triangular(call)) {
        layout.slots[OPERAND_A] = SLOTS_UNLIMITED;
        layout.slots[OPERAND_B] = RING_SLOTS;
    } else if (job_has_side(call) && flowing == OPERAND_A) {
        /* A's own columns then come before their mirror images. */
        layout.reversed = upper;
    } else if (!job_b_is_a(call)) {
        layout.slots[flowing] = RING_SLOTS;
    }
    return layout;
}

/* Products of about equal sides, where no operand is small enough to send ahead of the others. */
static bool suits_head(const struct job *job)
{
    const struct xt_call *call = &job->call;
    return size_min(size_min(call->m, call->n), call->k) >= HEADED_MIN_SIZE &&
           (moves(job, OPERAND_A) || moves(job, OPERAND_B));
}

/* Chunks spare a head the copies of short columns. For a gemm with beta 0 the copy threads make
 * those at little cost, and then panels were measured to be a tenth faster, which the model does
 * not show. */
static bool suits_chunks(const struct job *job, enum xt_operand_index staying)
{
    return job_terms_run_down(&job->call, staying) &&
           !(job->call.family == XT_GEMM && job->call.beta_is_zero &&
             job->shares[0].methods[staying] == METHOD_PAGEABLE);
}

/* How many terms are multiplied while an element crosses the bus. */
static size_t terms_per_element(const struct xt_call *call)
{
    size_t flops_per_term = call->precision >= XT_C ? 8 : 2;
    return xt_call_element_size(call) * FLOPS_PER_BYTE / flops_per_term;
}

/* The width at which a panel of each input takes as long to multiply as to upload. */
static size_t balanced_width(const struct job *job, const struct layout *layout)
{
    size_t least = terms_per_element(&job->call) / (size_t)job->share_count;
    return layout->band > least ? least * layout->band / (layout->band - least) : SIZE_MAX;
}

static size_t width_after_head(size_t length, size_t most)
{
    size_t width = round_up(size_parts(length, HEADED_SLICES), (size_t)2 * CUBLAS_TILE);
    return clamp(width, CUBLAS_TILE, most);
}

/* The head takes the input that stays as it arrives, in whole columns as they are stored. It leaves
 * enough work after it to hide the downloads. */
static struct layout headed(const struct job *job, enum axis along, bool by_chunks)
{
    const struct xt_call *call = &job->call;
    struct layout layout = flowing_output(job, along);
    size_t length = layout_extent(job, along);
    layout.kind = LAYOUT_HEADED;
    layout.width = width_after_head(length, HEADED_MAX_WIDTH);
    if (job_has_side(call))
        layout.width *= 2;
    layout.last_width = call->family == XT_GEMM ? CUBLAS_TILE : layout.width / 2;
    layout.head = size_min(balanced_width(job, &layout), length / 2);
    layout.head = size_min(round_up(size_max(layout.head, 1), (size_t)2 * CUBLAS_TILE), length);
    /* The slices that are computed while the head comes down need slots too. */
    size_t terms = job_is_triangular(call) ? call->k / 2 : call->k;
    size_t meanwhile =
        size_min(layout.head * terms_per_element(call) / terms, length - layout.head);
    if (layout.slots[OPERAND_C] != SLOTS_WHOLE)
        layout.slots[OPERAND_C] = RING_SLOTS + (int)(meanwhile / layout.width);
    if (job_is_rank_update(call) || layout.slots[OPERAND_A] > RING_SLOTS)
        layout.reversed = !layout.reversed;

    size_t *panel = by_chunks ? &layout.head_cut.chunk : &layout.head_cut.depth;
    *panel = clamp(job_part_size(*panel, HEAD_PANELS), MIN_HEAD_PANEL, MAX_HEAD_PANEL);
    size_t runs = call->k * xt_call_element_size(call) / LONG_RUN_BYTES;
    layout.head_cut.run = job_part_size(call->k, runs > 2 ? runs : 1);
    if (layout.slots[OPERAND_A] == SLOTS_UNLIMITED) {
        layout.slice_cut.chunk = layout.head_cut.chunk;
        layout.slice_cut.depth = layout.head_cut.depth;
    }
    return layout;
}

/* A head in the corner of a rank update's triangle needs only its own part of the inputs, so the
 * GPU starts sooner. A triangle must be twice as wide as a rectangle to keep up with its uploads,
 * and the last quarter is left for slices that hide its download. */
static struct layout headed_from_corner(const struct job *job)
{
    struct layout layout = headed(job, AXIS_N, false);
    size_t length = layout_extent(job, AXIS_N), balanced = 2 * terms_per_element(&job->call);
    layout.reversed = !layout.reversed;
    layout.head =
        size_min(round_down(balanced, EFFICIENT_WIDTH), round_down(length / 4 * 3, CUBLAS_TILE));
    layout.width = width_after_head(length, EFFICIENT_WIDTH);
    layout.slots[OPERAND_C] = RING_SLOTS;
    return layout;
}

static bool is_short_bounced_gemm(const struct job *job)
{
    return job->call.family == XT_GEMM && job->shares[0].methods[OPERAND_C] == METHOD_PAGEABLE &&
           layout_whole_bytes(job) <= SHORT_CALL_BYTES;
}

/* Measured to be a tenth faster than plain slices for such a call, which the model does not show.
 */
static struct layout headed_with_deep_rings(const struct job *job)
{
    struct layout layout = headed(job, AXIS_N, false);
    layout.last_width = layout.width;
    layout.slots[OPERAND_C] = DEEP_RING_SLOTS;
    if (layout.slots[OPERAND_B] != SLOTS_WHOLE)
        layout.slots[OPERAND_B] = DEEP_RING_SLOTS;
    return layout;
}

/* Slices of a triangle's own axis, each of which takes A in two blocks: a rectangle and a triangle.
 * Slices of columns can be narrow. Slices of rows are wide, so that their columns are long, and
 * pass in chunks, so that little must arrive before the first product or leave after the last. */
static struct layout along_triangle(const struct job *job)
{
    const struct xt_call *call = &job->call;
    struct layout layout = flowing_output(job, job_axis_of_a(call));
    layout.slice_cut.depth = call->k;
    layout.slots[OPERAND_A] = 2 * RING_SLOTS;
    if (layout.along == AXIS_N) {
        layout.width = layout.last_width = size_min(layout.width, NARROW_WIDTH);
        return layout;
    }
    layout.kind = LAYOUT_HEADED;
    layout.head = size_min(LONG_RUN_BYTES / xt_call_element_size(call), job_part_size(call->m, 2));
    layout.width = job_part_size(layout.head, 2);
    layout.last_width = job_part_size(layout.width, 2);
    layout.slice_cut.chunk = even_parts(layout.band, CHUNK_SIZE);
    layout.head_cut = layout.slice_cut;
    layout.slots[OPERAND_A] = 2 * (RING_SLOTS - 1);
    return layout;
}

/* Bounced copies only just keep up with the products, so they must not wait for a slot. Measured to
 * gain 3%, which the model does not show, in a call that outgrows the cache anyway. */
static bool suits_spare_slots(const struct job *job, const struct layout *layout, size_t room)
{
    size_t triangle = whole_bytes(job, &job->shares[0], OPERAND_A);
    size_t slice = slots_bytes_for((struct block){{0, layout->band}, {0, layout->width}},
                                   xt_call_element_size(&job->call));
    size_t slices = (size_t)DEEP_RING_SLOTS * (1 + moves(job, OPERAND_B));
    return job->shares[0].methods[OPERAND_C] == METHOD_PAGEABLE && triangle > job->most_kept &&
           triangle < room && slice <= (room - triangle) / slices;
}

/* A takes twice the room as one block, but then each slice needs only one call. */
static struct layout past_whole_triangle(const struct job *job, size_t room)
{
    struct layout layout = flowing_output(job, AXIS_N);
    layout.width = layout.last_width = size_min(layout.width, NARROW_WIDTH);
    layout.slice_cut.depth = job->call.k;
    if (suits_spare_slots(job, &layout, room)) {
        layout.slots[OPERAND_B] = layout.slots[OPERAND_C] = DEEP_RING_SLOTS;
        layout.reversed = true; /* the odd slice then comes first */
    }
    return layout;
}

/* Little hides the transfer of the operand that stays, and slices of n have whole columns. */
static enum axis likeliest_flow(const struct job *job)
{
    const struct share *share = &job->shares[0];
    size_t staying[AXIS_COUNT] = {
        [AXIS_M] = whole_bytes(job, share, input_along(&job->call, AXIS_N)),
        [AXIS_N] = whole_bytes(job, share, input_along(&job->call, AXIS_M)) / 2,
        [AXIS_K] = whole_bytes(job, share, OPERAND_C),
    };
    if (job_b_is_a(&job->call) || job->call.family == XT_TRSM)
        staying[AXIS_M] = SIZE_MAX;
    enum axis axis = staying[AXIS_M] < staying[AXIS_N] ? AXIS_M : AXIS_N;
    return staying[AXIS_K] < staying[axis] ? AXIS_K : axis;
}

int layout_list_in_core(const struct job *job, size_t room,
                        struct layout layouts[MAX_FIRST_LAYOUTS])
{
    const struct xt_call *call = &job->call;
    int count = 0;
    if (suits_head(job) && is_short_bounced_gemm(job))
        layouts[count++] = headed_with_deep_rings(job);
    enum axis axis = likeliest_flow(job);
    for (int i = 0; i < AXIS_COUNT; i++, axis = (axis + 1) % AXIS_COUNT)
        layouts[count++] = axis == AXIS_K ? flowing_terms(job) : flowing_output(job, axis);
    enum xt_operand_index thin;
    if (find_thin_input(job, &thin))
        layouts[count++] = flowing_past_thin_input(job, thin);
    for (enum axis along = AXIS_M; along <= AXIS_N && suits_head(job); along++) {
        layouts[count++] = headed(job, along, false);
        if (suits_chunks(job, input_along(call, axis_across(along))))
            layouts[count++] = headed(job, along, true);
    }
    if (job_is_rank_update(call) && job->share_count == 1 && suits_head(job))
        layouts[count++] = headed_from_corner(job);
    if (job_is_triangular(call) && suits_head(job))
        layouts[count++] = along_triangle(job);
    if (call->family == XT_TRMM && call->side == CUBLAS_SIDE_LEFT && suits_head(job))
        layouts[count++] = past_whole_triangle(job, room);
    return count;
}

/* At most what the blocks take: an input's slot may hold a block of either side of the output. */
static double blocks_bytes(const struct job *job, const struct layout *layout)
{
    const struct xt_call *call = &job->call;
    double sum = 0;
    for (enum xt_operand_index index = 0; index < OPERAND_COUNT; index++) {
        struct box box = {{{0, layout->band}, {0, layout->width}, {0, layout->slice_cut.depth}}};
        if (job_is_rank_update(call) && index != OPERAND_C)
            box.axes[AXIS_M].end = size_max(layout->band, layout->width);
        struct block block = job_block(call, index, &box);
        if (job_has_side(call) && index == OPERAND_A)
            block.rows = box.axes[job_axis_of_a(call)];
        /* Rows and columns may change places, which changes their padding. */
        size_t unit = xt_call_element_size(call);
        size_t bytes = size_max(slots_bytes_for(block, unit),
                                slots_bytes_for(block_transposed_if(true, block), unit));
        sum += moves(job, index) ? (double)bytes * layout->slots[index] : 0;
    }
    return sum;
}

/* Traffic falls as the blocks of the output grow, so they stay square and the panels shallow. */
bool layout_out_of_core(const struct job *job, size_t room, int output_slots, struct layout *layout)
{
    *layout = one_slice(job, LAYOUT_BLOCKS, AXIS_N);
    size_t *sizes[AXIS_COUNT] = {&layout->band, &layout->width, &layout->slice_cut.depth};
    size_t counts[AXIS_COUNT] = {1, 1, 1};
    layout->slots[OPERAND_A] = RING_SLOTS + (job->call.family != XT_GEMM);
    layout->slots[OPERAND_B] = RING_SLOTS;
    layout->slots[OPERAND_C] = output_slots;
    while (blocks_bytes(job, layout) > (double)room) {
        enum axis axis = layout->band > layout->width ? AXIS_M : AXIS_N;
        if (*sizes[AXIS_K] > size_max(*sizes[axis] / 8, 1))
            axis = AXIS_K;
        if (*sizes[axis] == 1)
            return false;
        counts[axis] += 1 + counts[axis] / 8;
        *sizes[axis] = job_part_size(layout_extent(job, axis), counts[axis]);
    }
    layout->last_width = layout->width;
    layout->slice_cut.chunk = layout->band;
    layout->slice_cut.run = layout->slice_cut.depth;
    return true;
}

int layout_stock_block_dim(const struct xt_call *call, size_t room)
{
    size_t elements = room / STOCK_TILE_BUFFERS / xt_call_element_size(call);
    for (int side = MAX_STOCK_BLOCK_DIM; side > STOCK_BLOCK_DIM; side -= STOCK_BLOCK_DIM)
        if ((size_t)side * (size_t)side <= elements)
            return side;
    return 0;
}
