#include "tracer/stack/stack.h"

#include "shim/loader/module.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <pthread.h>

#define FRAME __attribute__((noipa)) static

enum {
    LEVELS = 50,
    THREADS = 4,
    SHARED_PATHS = 2000
};

FRAME const struct stack *capture(void)
{
    return stack_capture(__builtin_return_address(0));
}

/* Each bit of `path` chooses between two calls. The outermost take the lowest. */
FRAME const struct stack *descend(uint64_t path, int levels) // NOLINT(misc-no-recursion)
{
    const struct stack *stack;
    if (levels == 0) {
        stack = capture();
    } else if (path & 1) {
        stack = descend(path >> 1, levels - 1);
        __asm__ volatile("nop");
    } else {
        stack = descend(path >> 1, levels - 1);
    }
    __asm__ volatile("" ::"r"(stack));
    return stack;
}

static void *capture_all(void *stacks)
{
    for (int path = 0; path < SHARED_PATHS; path++)
        ((const struct stack **)stacks)[path] = descend((uint64_t)path, 12);
    return NULL;
}

Test(stack, equal_stacks_are_one_pointer_on_every_thread)
{
    static const struct stack *stacks[THREADS][SHARED_PATHS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, capture_all, stacks[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 1; i < THREADS; i++)
        cr_assert_arr_eq(stacks[i], stacks[0], sizeof stacks[0]);
    for (int path = 1; path < SHARED_PATHS; path++)
        cr_assert(stacks[0][path] && stacks[0][path] != stacks[0][path - 1]);
}

/* The second round finds each by a trail, among many of the same depth. */
Test(stack, a_stack_that_is_known_again_is_the_one_that_was_walked)
{
    static const struct stack *stacks[2][SHARED_PATHS];
    for (volatile int round = 0; round < 2; round++)
        capture_all(stacks[round]);
    cr_assert_arr_eq(stacks[1], stacks[0], sizeof stacks[0]);
}

static const struct stack *relayed;

FRAME void capture_relayed(void)
{
    relayed = stack_capture(__builtin_return_address(0));
    __asm__ volatile("");
}

/* The two have the same code, but a walk ends in the first, which has no tables. */
Test(stack, a_library_in_the_place_of_an_unloaded_one_is_walked_anew)
{
    const char *const names[] = {"librelay_without_tables.so", "librelay_with_tables.so"};
    void (*relays[2])(void (*)(void));
    int depths[2];
    for (volatile int i = 0; i < 2; i++) {
        void *plugin = dlopen(names[i], RTLD_NOW);
        cr_assert_not_null(plugin, "%s", dlerror());
        *(void **)&relays[i] = dlsym(plugin, "relay");
        relays[i](capture_relayed);
        depths[i] = relayed->count;
        dlclose(plugin);
        module_note_unload();
    }
    if (relays[0] != relays[1])
        cr_skip_test("the second was loaded elsewhere");
    cr_assert_eq(depths[0], 1);
    cr_assert_gt(depths[1], 2);
}

Test(stack, past_the_budget_a_new_stack_keeps_its_inner_frames)
{
    const struct stack *seen[3] = {0};
    uint64_t paths[3] = {0, 0, 0};
    /* One call for all three, since its own return address is part of the stack. */
    for (volatile int i = 0; i < 3; i++) {
        do
            seen[i] = descend(paths[i]++, LEVELS);
        while (i == 1 && seen[i] && seen[i]->count > LEVELS && paths[i] < 100000);
    }
    cr_assert_gt(seen[0]->count, LEVELS);
    cr_assert_gt(paths[1], 40000);
    cr_assert_eq(seen[1]->count, 8);
    cr_assert_eq(seen[1]->lead, seen[0]->lead);
    cr_assert_eq(seen[2], seen[0]);
}
