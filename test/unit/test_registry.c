#include "shim/base/settings.h"
#include "shim/registry/allocations.h"
#include "shim/registry/context_cache.h"
#include "shim/registry/handles.h"
#include "shim/registry/streams.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    BASE = 0x10000000,
    SIZE = 4096
};

#define CONTEXT(number) ((CUcontext)(uintptr_t)(number))

static struct allocation found;
static struct freeing freeing;

static void add(uintptr_t base, size_t size, enum memory_kind kind)
{
    allocations_add(
        &(struct allocation){.base = base, .size = size, .context = CONTEXT(1), .kind = kind});
}

static void add_and_free(uintptr_t base, size_t size, int thread)
{
    add(base, size, MEMORY_POOL);
    allocations_retire(base, &(struct freeing){.thread = thread});
}

Test(allocations, interior_pointers)
{
    add(BASE, SIZE, MEMORY_POOL);
    cr_expect(allocations_find_containing(BASE + SIZE - 1, &found));
    cr_expect_eq(found.base, BASE);
    cr_expect_not(allocations_find_containing(BASE + SIZE, &found));
    cr_expect_not(allocations_find_containing(0, &found));
}

Test(allocations, a_stale_record_does_not_hide_the_one_around_it)
{
    for (uintptr_t outer_first = 0; outer_first < 2; outer_first++) {
        uintptr_t outer = BASE + outer_first * 8 * SIZE;
        for (uintptr_t step = 0; step < 2; step++) {
            if (step == outer_first)
                add(outer + SIZE, SIZE, MEMORY_POOL);
            else
                add(outer, (size_t)4 * SIZE, MEMORY_POOL);
            cr_expect(allocations_find_containing(outer + SIZE, &found));
        }
        cr_expect(allocations_find_containing(outer + (size_t)3 * SIZE, &found));
        cr_expect_eq(found.base, outer);
        cr_expect_not(allocations_find_containing(outer + (size_t)4 * SIZE, &found));
    }
}

Test(allocations, the_far_end_of_a_huge_one_is_found)
{
    size_t size = (size_t)90 << 30;
    add(BASE, size, MEMORY_POOL);
    cr_expect(allocations_find_containing(BASE + size - 1, &found));
}

enum {
    THREADS = 4,
    BLOCKS_EACH = 300
};

/* Returns NULL if every search agreed with what this thread had allocated and freed. */
static void *churn_and_search(void *number)
{
    bool live[BLOCKS_EACH] = {0};
    unsigned seed = (unsigned)(uintptr_t)number;
    for (int step = 0; step < 50000; step++) {
        struct allocation seen;
        uintptr_t block = (uintptr_t)rand_r(&seed) % BLOCKS_EACH;
        uintptr_t base = BASE + (block * THREADS + (uintptr_t)number) * SIZE;
        /* Searches come in bursts, so that records are freed both before and after indexing. */
        if (step % 2000 < 500 &&
            (allocations_find_containing(base + SIZE - 1, &seen) != live[block] ||
             (live[block] && seen.base != base)))
            return &found;
        live[block] = !live[block];
        if (live[block])
            add(base, SIZE, MEMORY_LEGACY);
        else
            allocations_retire(base, &freeing);
    }
    return NULL;
}

Test(allocations, searches_by_range_keep_up_with_several_threads)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, churn_and_search, (void *)i), 0);
    for (int i = 0; i < THREADS; i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        cr_expect_null(failure);
    }
}

Test(allocations, a_failed_free_loses_nothing)
{
    add(BASE, SIZE, MEMORY_LEGACY);
    cr_expect_eq(allocations_retire(BASE, &freeing), SIZE);
    cr_expect_not(allocations_find(BASE, &found));
    allocations_revive(BASE);
    cr_expect(allocations_find(BASE, &found));
    cr_expect_not(allocations_find_freed(BASE, &found, &freeing));
}

Test(allocations, the_history_gives_the_latest_free)
{
    for (int thread = 1; thread <= 20; thread++)
        add_and_free(BASE - (uintptr_t)thread * 256, (size_t)SIZE * 2, thread);
    cr_expect(allocations_find_freed(BASE + 1, &found, &freeing));
    cr_expect_eq(freeing.thread, 20);
}

Test(allocations, the_history_is_bounded)
{
    for (uintptr_t i = 0; i < 20000; i++)
        add_and_free(BASE + i * SIZE, SIZE, 1);
    cr_expect_not(allocations_find_freed(BASE, &found, &freeing));
    cr_expect(allocations_find_freed(BASE + (uintptr_t)19000 * SIZE, &found, &freeing));
}

Test(allocations, reusing_one_block_does_not_flush_the_history)
{
    for (uintptr_t i = 1; i <= 200; i++)
        add_and_free(BASE + i * SIZE, SIZE, 1);
    for (int thread = 1; thread <= 1000; thread++)
        add_and_free(BASE, SIZE, thread);
    for (uintptr_t i = 1; i <= 200; i++)
        cr_expect(allocations_find_freed(BASE + i * SIZE, &found, &freeing));
    cr_expect(allocations_find_freed(BASE, &found, &freeing) && freeing.thread == 1000);
}

Test(allocations, a_record_whose_free_went_unseen_is_replaced)
{
    for (size_t size = SIZE / 2; size <= SIZE; size *= 2) {
        for (uintptr_t i = 0; i < 200; i++)
            add(BASE + i * SIZE, size, MEMORY_LEGACY);
    }
    cr_expect(allocations_find_containing(BASE + SIZE - 1, &found));
    allocations_retire_context(CONTEXT(1), &freeing);
    for (uintptr_t i = 0; i < 200; i++) {
        cr_expect_not(allocations_find(BASE + i * SIZE, &found));
        cr_expect(allocations_find_freed(BASE + i * SIZE, &found, &freeing) && found.size == SIZE);
    }
}

/* Enough blocks to share shards, so that records pass between the newest place, the table and the
 * history in every order. */
Test(allocations, random_calls_agree_with_a_plain_array)
{
    enum {
        BLOCKS = 400,
        STEPS = 200000
    };
    bool live[BLOCKS] = {0};
    struct allocation_counts expected = {0};
    unsigned seed = 1;
    for (int step = 1; step <= STEPS; step++) {
        int block = rand_r(&seed) % BLOCKS;
        uintptr_t base = BASE + (uintptr_t)block * SIZE;
        cr_assert_eq(allocations_find(base, &found), live[block]);
        if (!live[block]) {
            add(base, SIZE, MEMORY_POOL);
            live[block] = true;
            expected.added++;
            continue;
        }
        cr_assert_eq(allocations_retire(base, &(struct freeing){.thread = step}), SIZE);
        if (step % 64 == 0)
            cr_assert(allocations_find_freed(base + 1, &found, &freeing) && freeing.thread == step);
        live[block] = rand_r(&seed) % 8 == 0;
        if (live[block])
            allocations_revive(base);
        else
            expected.retired++;
    }
    cr_expect_eq(allocations_count().added, expected.added);
    cr_expect_eq(allocations_count().retired, expected.retired);
}

Test(allocations, pool_memory_outlives_its_context)
{
    add(BASE, SIZE, MEMORY_POOL);
    add(BASE + SIZE, SIZE, MEMORY_LEGACY);
    allocations_retire_context(CONTEXT(1), &(struct freeing){.with_context = true});
    cr_expect(allocations_find(BASE, &found));
    cr_expect(allocations_find_freed(BASE + SIZE, &found, &freeing) && freeing.with_context);
}

Test(allocations, only_a_contexts_own_memory_goes_with_it)
{
    enum {
        BLOCKS = 3000
    };
    for (uintptr_t i = 0; i < BLOCKS; i++)
        allocations_add(&(struct allocation){.base = BASE + i * SIZE,
                                             .size = SIZE,
                                             .context = CONTEXT(1 + i % 2),
                                             .kind = i % 3 ? MEMORY_LEGACY : MEMORY_POOL});
    allocations_retire_context(CONTEXT(1), &(struct freeing){.with_context = true});
    for (uintptr_t i = 0; i < BLOCKS; i++)
        cr_assert_eq(allocations_find_containing(BASE + i * SIZE + 1, &found), i % 2 || !(i % 3));
}

Test(allocations, one_unmap_retires_several_mappings)
{
    for (uintptr_t i = 0; i < 3; i++)
        add(BASE + i * SIZE, SIZE, MEMORY_VMM);
    allocations_retire_mappings(BASE, (size_t)2 * SIZE, &freeing);
    cr_expect_not(allocations_find(BASE + SIZE, &found));
    cr_expect(allocations_find(BASE + 2 * SIZE, &found));
}

Test(contexts, a_reused_handle_is_another_context)
{
    struct context_ref first;
    struct context_ref second;
    contexts_add(CONTEXT(1), 0, false);
    cr_assert(contexts_find(CONTEXT(1), &first));
    contexts_begin_close(&first);
    cr_expect_eq(contexts_hold(&first), CONTEXT_CLOSING);
    contexts_add(CONTEXT(1), 1, false);
    contexts_end_close(&first, true, NULL);

    cr_expect_eq(contexts_hold(&first), CONTEXT_GONE);
    cr_assert(contexts_find(CONTEXT(1), &second));
    cr_expect_eq(second.device, 1);
    cr_expect_eq(contexts_hold(&second), CONTEXT_HELD);
}

Test(contexts, a_handler_does_not_wait_for_its_own_threads_hold)
{
    struct context_ref context;
    contexts_add(CONTEXT(1), 0, false);
    cr_assert(contexts_find(CONTEXT(1), &context));
    cr_assert_eq(contexts_hold(&context), CONTEXT_HELD);
    contexts_begin_close(&context);
    contexts_end_close(&context, true, NULL);
    contexts_drop(&context);
    cr_expect_eq(contexts_hold(&context), CONTEXT_GONE);
}

static int destroyed;

static void count_destroyed(void *item)
{
    (void)item;
    destroyed++;
}

static const struct cache_kind counted = {
    .bit = CACHE_RESOURCES, .destroy = count_destroyed, .max_items = 3, .max_idle = 2};

static struct context_ref new_context(int number, int device)
{
    struct context_ref context;
    contexts_add(CONTEXT(number), device, false);
    cr_assert(contexts_find(CONTEXT(number), &context));
    return context;
}

static struct cached *new_item(const struct context_ref *context)
{
    struct cached *item = calloc(1, sizeof *item);
    cr_assert(cache_add(&counted, context, item));
    return item;
}

Test(cache, the_oldest_item_can_be_taken)
{
    struct context_ref context = new_context(1, 0);
    struct cached *older = new_item(&context), *newer = new_item(&context);
    cache_give_back(older);
    cache_give_back(newer);
    cr_expect_eq(cache_take_oldest(&counted), older);
    cr_expect_eq(cache_take_oldest(&counted), newer);
    cr_expect_null(cache_take_oldest(&counted));
    cache_give_back(older);
    older->retiring = true;
    cr_expect_null(cache_take_oldest(&counted));
}

Test(cache, the_fences_of_each_device_are_found_and_released_apart)
{
    static const struct cache_kind fences = {.bit = CACHE_FENCES, .destroy = count_destroyed};
    struct context_ref contexts[] = {new_context(1, 0), new_context(2, 5)};
    for (int i = 0; i < 2; i++) {
        struct cached *item = calloc(1, sizeof *item);
        cache_add(&fences, &contexts[i], item);
        cache_give_back(item);
    }
    cr_expect_eq(cache_devices(CACHE_EVERYTHING, ALL_DEVICES, false),
                 device_bit(0) | device_bit(5));
    cache_release(CACHE_EVERYTHING, device_bit(5));
    cr_expect_eq(destroyed, 1);
    cr_expect_null(cache_take(&fences, &contexts[1], NULL));
    cr_expect_not_null(cache_take(&fences, &contexts[0], NULL));
}

Test(cache, limits_hold)
{
    struct context_ref context = new_context(1, 0);
    struct cached *items[] = {new_item(&context), new_item(&context), new_item(&context)};
    cr_expect_not(cache_add(&counted, &context, &(struct cached){0}));
    shim_settings.cache_limit = 1000;
    cr_expect(cache_try_keep(items[0], 1000));
    cr_expect_not(cache_try_keep(items[1], 1));
    cache_give_back(items[1]);
    cr_expect_eq(destroyed, 0);
    cache_give_back(items[2]);
    cr_expect_eq(destroyed, 1);
    cr_expect_eq(cache_take(&counted, &context, NULL), items[1]);
}

Test(cache, only_the_idle_items_of_a_live_context_are_destroyed)
{
    struct context_ref dead = new_context(1, 0), closing = new_context(2, 1);
    cache_give_back(new_item(&dead));
    cache_give_back(new_item(&closing));
    new_item(&closing);
    contexts_begin_close(&dead);
    contexts_end_close(&dead, true, NULL);
    contexts_begin_close(&closing);
    cache_release(CACHE_EVERYTHING, ALL_DEVICES);
    cr_expect_eq(destroyed, 0);
    cr_expect_eq(cache_devices(CACHE_EVERYTHING, ALL_DEVICES, false), device_bit(1));

    contexts_end_close(&closing, false, NULL);
    cache_release(CACHE_EVERYTHING, ALL_DEVICES);
    cr_expect_eq(destroyed, 1);
    cr_expect_eq(cache_devices(CACHE_EVERYTHING, ALL_DEVICES, true), device_bit(1));
}

Test(captures, per_thread_streams_are_told_apart)
{
    struct stream_info one = {CU_STREAM_PER_THREAD, {CONTEXT(1), 1, 0, true}, NULL, 1, 1, true};
    struct stream_info other = one;
    other.owner = 2; /* a later thread with the same id */
    captures_add(&one);
    captures_remove(&other);
    cr_expect(captures_open_on(0) && !captures_open_on(1));
    streams_remove_context(&one.context);
    cr_expect_not(captures_open_anywhere());
}

Test(handles, a_reset_marks_only_the_handles_on_that_device)
{
    struct handle_info info;
    cublasXtHandle_t handles[] = {(cublasXtHandle_t)&found, (cublasXtHandle_t)&freeing};
    for (int device = 0; device < 2; device++) {
        handles_add(handles[device], NULL);
        handles_set_devices(handles[device], (int[]){device, device}, 2);
    }
    handles_note_reset(1);
    cr_expect(handles_find(handles[0], &info) && !info.outlived_context);
    cr_expect(handles_find(handles[1], &info) && info.outlived_context);
    cr_expect_eq(info.devices.count, 2);
    cr_expect_eq(handles_remove(handles[0]), 1);
}
