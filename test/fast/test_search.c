/* Plans for sizes that no test could afford to run, checked on paper. */
#include "shim/engine/model.h"
#include "test/fast/paper_job.h"
#include "test/support/check.h"

#include <criterion/criterion.h>

#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define AMPLE (70 * GIB)

static const char *const routines[] = {"dgemm", "ssyrk", "zher2k", "dsymm", "strsm", "dtrmm"};
static const size_t large[AXIS_COUNT] = {16384, 16384, 16384};
static struct paper_plan plan;

/* The surplus is a second allocation, which is freed while the last downloads run. */
static void check_surplus(int share)
{
    const struct schedule *schedule = &plan.schedule;
    const struct footprint *footprint = &schedule->shares.items[share].footprint;
    size_t kept = footprint->bytes - footprint->surplus;
    int wrong = kept > plan.job.most_kept;
    for (size_t i = 0; i < schedule->slots.slots.count; i++) {
        const struct slot *slot = &schedule->slots.slots.items[i];
        wrong += slot->share == share && slot->offset < kept && slot->offset + slot->bytes > kept;
    }
    for (step_number number = schedule->shares.items[share].first[QUEUE_DOWN]; number;
         number = schedule_step(schedule, number)->next) {
        slot_number slot = schedule_step(schedule, number)->transfer.place.slot;
        wrong += number > footprint->last_surplus_download &&
                 slots_at(&schedule->slots, slot)->offset >= kept;
    }
    cr_assert_eq(wrong, 0);
}

static void plan_for(const char *routine, const size_t *sizes, const char *flags, int devices,
                     size_t room)
{
    schedule_free(&plan.schedule);
    cr_assert(paper_describe(&plan, routine, sizes, flags, devices));
    cr_assert_eq(paper_search(&plan, room), SCHEDULE_BUILT, "%s %zu %zu %zu %s", routine, sizes[0],
                 sizes[1], sizes[2], flags);
    for (int i = 0; i < plan.job.share_count; i++) {
        cr_assert_leq(plan.schedule.shares.items[i].footprint.bytes, room);
        check_surplus(i);
    }
}

static size_t elements_of(enum xt_operand_index index)
{
    const struct xt_operand *operand = &plan.job.call.operands[index];
    return operand->part == PART_ALL ? operand->rows * operand->columns
                                     : operand->rows * (operand->rows + 1) / 2;
}

static size_t elements_read(void)
{
    const struct xt_call *call = &plan.job.call;
    bool reads_c = xt_call_has_beta(call) && !call->beta_is_zero;
    return elements_of(OPERAND_A) + (job_b_is_a(call) ? 0 : elements_of(OPERAND_B)) +
           (reads_c ? elements_of(OPERAND_C) : 0);
}

static double predicted(void)
{
    return model_seconds(&plan.job, &plan.schedule);
}

Test(search, operands_that_fit_cross_the_bus_once)
{
    static const size_t sizes[] = {1, 64, 1000, 1025, 4097, 10000};
    static const size_t rooms[] = {300 * MIB, GIB, AMPLE, AMPLE};
    static const char *const flags[] = {"z", "a", "ur", "abzp", "r", "u", "arz"};
    const size_t count = COUNT_OF(sizes);
    for (size_t i = 0; i < count * count * count * COUNT_OF(routines); i++) {
        size_t shape = i / COUNT_OF(routines), room = rooms[i / 5 % COUNT_OF(rooms)];
        size_t mnk[] = {sizes[shape % count], sizes[shape / count % count],
                        sizes[shape / count / count]};
        const char *routine = routines[i % COUNT_OF(routines)], *flag = flags[i % COUNT_OF(flags)];
        plan_for(routine, mnk, flag, 1, room);
        cr_assert_eq(paper_elements_moved(&plan, QUEUE_DOWN), elements_of(OPERAND_C));
        if (layout_whole_bytes(&plan.job) <= room || plan.layout.kind != LAYOUT_BLOCKS)
            cr_assert_eq(paper_elements_moved(&plan, QUEUE_UP), elements_read(),
                         "%s %zu %zu %zu %s", routine, mnk[0], mnk[1], mnk[2], flag);
    }
}

Test(search, devices_that_are_peers_upload_each_input_once)
{
    for (size_t i = 0; i < COUNT_OF(routines); i++) {
        for (int devices = 2; devices <= 8; devices *= 2) {
            plan_for(routines[i], large, "z", devices, AMPLE);
            cr_assert_eq(paper_elements_moved(&plan, QUEUE_UP), elements_read(), "%s on %d",
                         routines[i], devices);
            struct layout with_peers = plan.layout;
            plan_for(routines[i], large, "zx", devices, AMPLE);
            cr_assert_eq(paper_elements_moved(&plan, QUEUE_PEER), 0);
            cr_assert(plan.layout.width == with_peers.width && plan.layout.head == with_peers.head,
                      "the bits must not depend on the routes");
        }
    }
}

Test(search, every_form_overlaps_its_copies)
{
    for (size_t i = 0; i < COUNT_OF(routines); i++) {
        plan_for(routines[i], large, "z", 1, AMPLE);
        double chosen = predicted();
        struct layout whole = layout_whole(&plan.job);
        cr_assert_eq(schedule_build(&plan.job, &whole, AMPLE, &plan.schedule), SCHEDULE_BUILT);
        cr_assert_lt(chosen, 0.8 * predicted(), "%s", routines[i]);
    }
}

Test(search, a_small_job_is_cut_up_only_to_hide_a_long_download)
{
    plan_for("dgemm", (size_t[]){512, 512, 512}, "z", 1, AMPLE);
    cr_assert_eq(plan.layout.kind, LAYOUT_WHOLE);
    plan_for("dgemm", (size_t[]){640, 640, 640}, "z", 1, AMPLE);
    cr_assert_eq(plan.layout.kind, LAYOUT_SLICES);
    plan_for("dgemm", (size_t[]){800, 800, 8}, "", 1, AMPLE);
    cr_assert_eq(plan.layout.kind, LAYOUT_SLICES);
}

Test(search, a_left_solve_moves_long_columns_in_small_parts)
{
    plan_for("dtrsm", large, "", 1, AMPLE);
    for (size_t i = 0; i < plan.schedule.steps.count; i++) {
        const struct step *step = &plan.schedule.steps.items[i];
        if (step->queue < QUEUE_COMPUTE && step->transfer.operand == OPERAND_C)
            cr_assert_leq(block_elements(step->transfer.block), elements_of(OPERAND_C) / 16);
    }
    cr_assert_geq(plan.layout.width, 1024);
}

Test(search, a_pageable_trmm_has_spare_slots_unless_it_fits_the_cache)
{
    plan_for("dtrmm", (size_t[]){10000, 10000, 10000}, "zp", 1, AMPLE);
    cr_assert_gt(plan.layout.slots[OPERAND_B], RING_SLOTS);
    cr_assert_gt(plan.layout.slots[OPERAND_C], RING_SLOTS);
    plan_for("dtrmm", (size_t[]){3000, 3000, 3000}, "zp", 1, AMPLE);
    cr_assert_eq(plan.schedule.shares.items[0].footprint.surplus, 0);
}

Test(search, spare_slots_never_narrow_a_trmm_s_slices)
{
    const size_t sizes[] = {10000, 10000, 10000};
    plan_for("dtrmm", sizes, "zp", 1, AMPLE);
    size_t width = plan.layout.width;
    for (size_t room = 890 * MIB; room < 1100 * MIB; room += 7 * MIB) {
        plan_for("dtrmm", sizes, "zp", 1, room);
        cr_assert_eq(plan.layout.width, width, "in %zu MiB", room / MIB);
    }
}

Test(search, a_transposed_pageable_input_arrives_in_panels)
{
    plan_for("dgemm", large, "azp", 1, AMPLE);
    cr_assert_eq(plan.layout.kind, LAYOUT_HEADED);
    cr_assert_eq(plan.layout.head_cut.chunk, plan.layout.band);
    cr_assert_lt(plan.layout.head_cut.depth, large[AXIS_K]);
}

Test(search, a_long_gemm_is_not_narrowed_for_a_slight_gain)
{
    plan_for("dgemm", large, "z", 1, AMPLE);
    cr_assert_geq(plan.layout.head_cut.depth, EFFICIENT_WIDTH);
    plan_for("sgemm", (size_t[]){40000, 4000, 40000}, "zpBC", 1, AMPLE);
    cr_assert_geq(size_min(plan.layout.width, plan.layout.slice_cut.depth), EFFICIENT_WIDTH);
}

Test(model, rank_updates_cost_about_what_they_did_on_an_h200)
{
    static const struct {
        const char *routine;
        size_t order, terms;
        double ms;
    } measured[] = {
        {"dsyrk", 12001, 64, 1.37},   {"dsyrk", 12001, 1024, 4.85}, {"dsyrk", 6144, 1024, 0.76},
        {"dsyr2k", 12001, 1024, 9.2}, {"zherk", 12001, 64, 2.43},   {"zherk", 12001, 1024, 12.3},
        {"ssyrk", 12001, 64, 0.69},   {"ssyrk", 12001, 1024, 3.46}, {"ssyrk", 512, 12001, 1.02},
    };
    for (size_t i = 0; i < COUNT_OF(measured); i++) {
        size_t sizes[] = {measured[i].order, measured[i].order, measured[i].terms};
        plan_for(measured[i].routine, sizes, "ABC", 1, AMPLE);
        cr_assert_float_eq(predicted() * 1e3, measured[i].ms, measured[i].ms / 4, "case %zu", i);
    }
}

Test(search, a_large_triangle_is_not_updated_a_few_terms_at_a_time)
{
    static const char *const updates[] = {"dsyrkx", "dsyr2k", "ssyrkx", "zsyrkx", "dsyrk"};
    for (size_t i = 0; i < COUNT_OF(updates) * 3; i++) {
        size_t order = 10001 + 2000 * (i % 3);
        plan_for(updates[i / 3], (size_t[]){order, order, order}, "z", 1, AMPLE);
        cr_assert(plan.layout.width < order || plan.layout.slice_cut.depth > 256, "%s %zu",
                  updates[i / 3], order);
    }
}

Test(search, a_large_rank_update_starts_in_the_corner_of_its_triangle)
{
    static const char *const flags[] = {"z", "uz", "zp"};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        plan_for("dsyrk", large, flags[i], 1, AMPLE);
        struct block first_part = plan.schedule.tiles.items[0].part;
        cr_assert_eq(range_size(first_part.rows), large[AXIS_M] / 2, "%s", flags[i]);
        cr_assert_eq(range_size(first_part.columns), large[AXIS_N] / 2, "%s", flags[i]);
        cr_assert_geq(plan.layout.width, EFFICIENT_WIDTH, "%s", flags[i]);
    }
}

static size_t uploads_of(enum xt_operand_index index)
{
    size_t count = 0;
    for (size_t i = 0; i < plan.schedule.steps.count; i++) {
        const struct step *step = &plan.schedule.steps.items[i];
        count += step->queue == QUEUE_UP && step->transfer.operand == index;
    }
    return count;
}

Test(search, a_thin_input_goes_up_in_one_copy)
{
    plan_for("dgemm", (size_t[]){16384, 64, 16384}, "zp", 1, AMPLE);
    cr_assert_eq(uploads_of(OPERAND_B), 1);
    plan_for("dgemm", (size_t[]){64, 16384, 16384}, "abzp", 1, AMPLE);
    cr_assert_eq(uploads_of(OPERAND_A), 1);
}

Test(search, out_of_core_traffic_stays_low)
{
    for (size_t i = 0; i < COUNT_OF(routines); i++) {
        plan_for(routines[i], large, "z", 1, GIB);
        cr_assert_leq(paper_elements_moved(&plan, QUEUE_UP), 4 * elements_read(), "%s",
                      routines[i]);
    }
}

Test(search, a_thin_product_fits_the_cache)
{
    for (size_t thin = 0; thin < AXIS_COUNT; thin++) {
        size_t sizes[] = {16384, 16384, 16384};
        sizes[thin] = 64;
        plan_for("dgemm", sizes, "z", 1, AMPLE);
        cr_assert_leq(plan.schedule.shares.items[0].footprint.bytes, 120 * MIB);
    }
}

Test(search, hopeless_room_is_declined)
{
    paper_describe(&plan, "dgemm", (size_t[]){9, 9, 9}, "", 1);
    cr_assert_eq(paper_search(&plan, 0), SCHEDULE_TOO_LARGE);
    schedule_free(&plan.schedule);
    paper_describe(&plan, "dgemm", (size_t[]){40000, 40000, 40000}, "", 1);
    cr_assert_eq(paper_search(&plan, MIB), SCHEDULE_TOO_LARGE);
}

Test(search, a_remembered_answer_serves_only_its_own_question)
{
    struct search_memo memo = {0};
    for (size_t room = AMPLE; room >= GIB; room /= 4) {
        plan_for("dsyrk", large, "z", 1, room);
        double fresh = predicted();
        for (int again = 0; again < 2; again++) {
            cr_assert_eq(search_plan(&plan.job, room, &memo, &plan.layout, &plan.schedule),
                         SCHEDULE_BUILT);
            cr_assert_eq(predicted(), fresh);
        }
    }
}

Test(layout, stock_xt_gets_larger_blocks_only_with_room_for_them)
{
    paper_describe(&plan, "dgemm", large, "", 1);
    cr_assert_eq(layout_stock_block_dim(&plan.job.call, 100 * MIB), 0);
    cr_assert_eq(layout_stock_block_dim(&plan.job.call, GIB), 3072);
    cr_assert_eq(layout_stock_block_dim(&plan.job.call, AMPLE), 8192);
}
