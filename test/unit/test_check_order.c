/* The rules that the scenarios in test/check cannot force: interleavings, reuse and limits. */
#include "shim/order/order.h"

#include <criterion/criterion.h>
#include <malloc.h>

enum {
    MATRIX = 0x100000,
    ELSEWHERE = 0x200000,
    SIZE = 4096
};

#define HANDLE(number) ((void *)(uintptr_t)(0x1000 + (number)))

static struct stream_info stream_at(int number)
{
    return (struct stream_info){HANDLE(number), .context = {HANDLE(-1), 1, 0, true}};
}

static void touch(int number, uintptr_t address, enum use use)
{
    struct stream_info stream = stream_at(number);
    struct work_access access = {.access = {region_of_range(address, 8), .use = use}};
    access.work.kernel = use == USE_POINT ? "kernel" : NULL;
    order_submit(&stream, &access, 1, use == USE_POINT, NULL);
}

static struct clock *begin_wait(int number)
{
    struct stream_info stream = stream_at(number);
    return order_begin_stream_wait(&stream);
}

static uint64_t other_kernels;

static struct conflict conflict_of(bool read, bool written)
{
    struct target target = {region_of_range(MATRIX, SIZE), MATRIX, read, written};
    struct conflict conflict;
    other_kernels = order_find_conflicts(device_bit(0), &target, 1, &conflict);
    return conflict;
}

static int racing_streams(void)
{
    return conflict_of(true, false).streams;
}

Test(order, a_wait_does_not_cover_work_submitted_while_it_runs)
{
    touch(1, MATRIX, USE_WRITE);
    struct clock *wait = begin_wait(1);
    touch(1, MATRIX, USE_WRITE);
    order_end_wait(wait, true);
    cr_assert_eq(racing_streams(), 1);
    order_end_wait(begin_wait(1), true);
    cr_assert_eq(racing_streams(), 0);
    cr_assert_eq(pending_count(), 0);
}

Test(order, an_old_event_does_not_cover_the_next_user_of_its_lane)
{
    struct stream_info stream = stream_at(1);
    order_record_event(&stream, HANDLE(100), false);
    order_end_wait(begin_wait(1), true);
    touch(2, MATRIX, USE_WRITE);
    order_end_wait(order_begin_event_wait(HANDLE(100)), true);
    cr_assert_eq(lanes_count(), 1);
    cr_assert_eq(racing_streams(), 1);
}

Test(order, work_on_an_addresss_last_owner_is_harmless)
{
    touch(1, MATRIX, USE_WRITE);
    order_allocate(NULL, &(struct arrival){.info = {MATRIX, SIZE, .kind = MEMORY_POOL}});
    cr_assert_eq(racing_streams(), 0);
    touch(1, MATRIX, USE_WRITE);
    cr_assert_eq(racing_streams(), 1);
}

Test(order, an_operand_whose_values_do_not_matter_must_only_exist)
{
    touch(1, MATRIX, USE_WRITE);
    cr_assert_eq(conflict_of(false, false).streams, 0);
    touch(1, MATRIX, USE_ALLOCATE);
    cr_assert_eq(conflict_of(false, false).streams, 1);
}

Test(order, a_writer_is_blamed_before_a_later_reader)
{
    touch(1, MATRIX, USE_WRITE);
    touch(1, MATRIX, USE_READ);
    touch(2, MATRIX, USE_READ);
    struct conflict conflict = conflict_of(true, true);
    cr_assert_eq(conflict.streams, 2);
    cr_assert_eq(conflict.work[0].what.access.use, USE_WRITE);
    cr_assert_eq(conflict.work[0].stream.handle, HANDLE(1));
}

Test(order, other_kernels_are_counted_once)
{
    touch(1, ELSEWHERE, USE_POINT);
    order_end_wait(begin_wait(1), true);
    touch(1, ELSEWHERE, USE_POINT);
    touch(1, MATRIX, USE_POINT);
    touch(2, ELSEWHERE, USE_POINT);
    cr_assert_eq(racing_streams(), 1);
    cr_assert_eq(other_kernels, 2);
    cr_assert_eq(racing_streams(), 1);
    cr_assert_eq(other_kernels, 0);
}

Test(order, a_context_that_waits_for_an_event_passes_that_on_to_xt)
{
    struct stream_info stream = stream_at(1), context = {.context = stream.context};
    touch(1, MATRIX, USE_WRITE);
    order_record_event(&stream, HANDLE(100), false);
    cr_assert_eq(racing_streams(), 1);
    order_follow_event(&context, HANDLE(100), false);
    cr_assert_eq(racing_streams(), 0);
}

static int racing_after_launch(int number, void *graph)
{
    struct stream_info stream = stream_at(number);
    order_launch_graph(&(struct step){.stream = &stream}, &(struct work){.graph = graph});
    return racing_streams();
}

static void instantiate_writer(void *handle)
{
    struct work_access write = {.access = {region_of_range(MATRIX, 8), .use = USE_WRITE}};
    struct graph *graph = calloc(1, sizeof *graph);
    graph->nodes = calloc(graph->count = 1, sizeof *graph->nodes);
    graph->nodes->type = CU_GRAPH_NODE_TYPE_MEMSET;
    cr_assert(access_list_add(&graph->nodes->action.accesses, &write));
    order_edit_graph(handle, &(struct graph_edit){GRAPH_INSTANTIATE, .source = graph});
}

Test(order, a_graph_with_an_edit_that_cannot_be_followed_is_only_counted)
{
    instantiate_writer(HANDLE(200));
    order_edit_graph(HANDLE(200), &(struct graph_edit){GRAPH_DISABLE_NODE, .node = HANDLE(201)});
    cr_assert_eq(racing_after_launch(1, HANDLE(200)), 0);
    cr_assert_eq(other_kernels, 1);
    instantiate_writer(HANDLE(200));
    cr_assert_eq(racing_after_launch(1, HANDLE(200)), 1);
    order_forget_graph(HANDLE(200));
}

Test(order, launches_of_one_graph_take_turns)
{
    instantiate_writer(HANDLE(200));
    cr_assert_eq(racing_after_launch(1, HANDLE(200)), 1);
    cr_assert_eq(racing_after_launch(2, HANDLE(200)), 2);
    order_end_wait(begin_wait(2), true);
    cr_assert_eq(racing_streams(), 0);
    order_forget_graph(HANDLE(200));
}

/* Nobody searches in between, so all of it is still in the journal. */
Test(order, a_wait_for_one_stream_leaves_the_accesses_of_another)
{
    touch(1, MATRIX, USE_WRITE);
    touch(2, MATRIX + 8, USE_WRITE);
    struct clock *early = begin_wait(2);
    touch(2, MATRIX + 16, USE_WRITE);
    order_end_wait(begin_wait(1), true);
    order_end_wait(early, true);
    struct conflict conflict = conflict_of(true, false);
    cr_assert_eq(conflict.streams, 1);
    cr_assert_eq(conflict.work[0].what.access.region.start, MATRIX + 16);
    cr_assert_eq(pending_count(), 1);
}

Test(order, a_stream_that_is_never_awaited_takes_bounded_room_and_hides_no_other)
{
    touch(1, MATRIX, USE_WRITE);
    for (uintptr_t i = 0; i < 4 * MAX_PENDING; i++)
        touch(2, ELSEWHERE + 8 * i, USE_POINT);
    cr_assert_eq(pending_count(), MAX_PENDING);
    cr_assert_eq(racing_streams(), 1);
    cr_assert_eq(other_kernels, 4 * MAX_PENDING);
}

Test(order, too_many_streams_lose_the_oldest_and_accuse_nobody)
{
    for (int i = 0; i < 10 * MAX_STREAM_LANES; i++)
        touch(i, MATRIX, USE_WRITE);
    cr_assert_eq(racing_streams(), MAX_STREAM_LANES);
    for (int i = 0; i < 10 * MAX_STREAM_LANES; i++)
        order_end_wait(begin_wait(i), true);
    cr_assert_eq(racing_streams(), 0);
}

static void wait_for_context(void)
{
    struct stream_info stream = stream_at(0);
    order_end_wait(order_begin_context_wait(&stream.context, 1), true);
}

Test(order, a_stream_that_was_given_up_leaves_doubt_until_its_context_is_awaited)
{
    touch(0, MATRIX, USE_WRITE);
    for (int i = 1; i <= MAX_STREAM_LANES; i++)
        touch(i, ELSEWHERE, USE_WRITE);
    cr_assert_eq(racing_streams(), 0);
    cr_assert(conflict_of(true, false).uncertain);
    wait_for_context();
    cr_assert_not(conflict_of(true, false).uncertain);
    for (int i = 0; i < 2 * MAX_STREAM_LANES; i++)
        touch(i, ELSEWHERE, USE_WRITE);
    cr_assert_not(conflict_of(true, false).uncertain);
}

Test(order, an_access_that_was_given_up_leaves_doubt_until_its_stream_is_awaited)
{
    touch(1, MATRIX, USE_WRITE);
    for (uintptr_t i = 0; i < MAX_PENDING; i++)
        touch(1, ELSEWHERE + 8 * i, USE_POINT);
    cr_assert_eq(racing_streams(), 0);
    cr_assert(conflict_of(true, false).uncertain);
    order_end_wait(begin_wait(1), true);
    touch(1, ELSEWHERE, USE_POINT);
    cr_assert_not(conflict_of(true, false).uncertain);
}

enum {
    EVENTS = 20000,
    BYTES_AN_EVENT = 128
};

static void record(int stream_number, int event_number)
{
    struct stream_info stream = stream_at(stream_number);
    order_record_event(&stream, HANDLE(event_number), false);
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

Test(order, an_events_size_does_not_follow_the_number_of_streams)
{
    struct stream_info first = stream_at(0);
    for (int i = 0; i < MAX_STREAM_LANES; i++) {
        touch(i, MATRIX, USE_WRITE);
        record(i, 0);
        order_follow_event(&first, HANDLE(0), false);
    }
    size_t before = heap_in_use();
    for (int i = 0; i < EVENTS; i++) {
        int stream = i % 2 ? i % MAX_STREAM_LANES : 0;
        touch(stream, MATRIX, USE_WRITE);
        record(stream, i);
    }
    cr_assert_leq(heap_in_use(), before + EVENTS * BYTES_AN_EVENT);
    order_end_wait(order_begin_event_wait(HANDLE(0)), true);
    cr_assert_eq(racing_streams(), MAX_STREAM_LANES / 2 + 1);
}

Test(order, events_of_a_whole_context_share_their_clock)
{
    struct stream_info context = {.context = stream_at(0).context};
    for (int i = 0; i < MAX_STREAM_LANES; i++)
        touch(i, MATRIX, USE_WRITE);
    size_t before = heap_in_use();
    for (int i = 0; i < EVENTS; i++)
        order_record_event(&context, HANDLE(i), false);
    cr_assert_leq(heap_in_use(), before + EVENTS * BYTES_AN_EVENT);
    order_end_wait(order_begin_event_wait(HANDLE(1)), true);
    cr_assert_eq(racing_streams(), 0);
}

Test(order, events_that_went_with_their_context_take_no_room)
{
    size_t before = heap_in_use();
    for (int i = 0; i < 10 * EVENTS; i++) {
        touch(1, MATRIX, USE_WRITE);
        record(1, i);
        order_close_context(stream_at(1).context.serial);
    }
    cr_assert_leq(heap_in_use(), before + EVENTS / 10 * BYTES_AN_EVENT);
}

static bool count_visit(const struct lane *lane, const void *visits)
{
    (void)lane;
    ++*(int *)visits;
    return true;
}

Test(order, a_wait_looks_at_no_idle_or_dead_stream)
{
    for (int i = 0; i < MAX_STREAM_LANES; i++) {
        struct stream_info stream = stream_at(i);
        touch(i, MATRIX, USE_WRITE);
        if (i % 2)
            order_close_stream(&stream);
    }
    wait_for_context();
    touch(0, MATRIX, USE_WRITE);
    int visits = 0;
    struct clock *all = lanes_snapshot(count_visit, &visits);
    cr_assert_eq(visits, 1);
    cr_assert_eq(all->count, 1);
    clock_release(all);
}

Test(order, each_of_many_events_covers_its_own_work)
{
    for (int i = 0; i < EVENTS; i++) {
        touch(1, ELSEWHERE + 8 * (uintptr_t)i, USE_WRITE);
        record(1, i);
        if (i % 3 == 0)
            order_forget_event(HANDLE(i));
    }
    size_t left = EVENTS;
    for (int i = 0; i < EVENTS; i++) {
        order_end_wait(order_begin_event_wait(HANDLE(i)), true);
        left = i % 3 == 0 ? left : (size_t)(EVENTS - 1 - i);
        cr_assert_eq(pending_count(), left);
    }
}
