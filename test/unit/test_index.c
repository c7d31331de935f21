#include "shim/base/index.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum {
    KEYS = 600,
    STEPS_A_TIDE = 10000
};

static bool present[KEYS];

static void *search(int key, int step)
{
    while (key >= 0 && key < KEYS && !present[key])
        key += step;
    return key >= 0 && key < KEYS ? &present[key] : NULL;
}

static bool agrees_at(const struct index *index, int key)
{
    uintptr_t raised = (uintptr_t)key;
    void *above = index_at_least(index, &raised);
    return index_find(index, (uintptr_t)key) == (present[key] ? &present[key] : NULL) &&
           index_at_most(index, (uintptr_t)key) == search(key, -1) && above == search(key, 1) &&
           (!above || above == &present[raised]);
}

/* It fills and drains by turns, so that leaves are split and emptied. */
Test(index, agrees_with_an_array)
{
    struct index index = {0};
    unsigned seed = 1;
    int wrong = 0;
    for (int step = 0; step < 10 * STEPS_A_TIDE; step++) {
        int key = rand_r(&seed) % KEYS;
        bool adds = (step / STEPS_A_TIDE % 2 == 0) == (rand_r(&seed) % 50 > 0);
        if (!adds)
            wrong += index_remove(&index, (uintptr_t)key) != (present[key] ? &present[key] : NULL);
        else if (!present[key])
            wrong += !index_insert(&index, (uintptr_t)key, &present[key]);
        present[key] = adds;
        wrong += !agrees_at(&index, rand_r(&seed) % KEYS);
    }
    cr_assert_eq(wrong, 0);
    for (uintptr_t key = 0; key < KEYS; key++)
        index_remove(&index, key);
    cr_assert_eq(index.count, 0);
    free(index.branches);
}

Test(index, takes_the_lowest_and_the_highest_key)
{
    struct index index = {0};
    uintptr_t highest = UINTPTR_MAX;
    cr_assert(index_insert(&index, 0, &present[0]));
    cr_assert_null(index_at_least(&index, &highest));
    cr_assert(index_insert(&index, UINTPTR_MAX, &present[1]));
    cr_assert_eq(index_at_least(&index, &highest), &present[1]);
    cr_assert_eq(index_remove(&index, 0), &present[0]);
    cr_assert_null(index_at_most(&index, UINTPTR_MAX - 1));
    cr_assert_eq(index_remove(&index, UINTPTR_MAX), &present[1]);
    free(index.branches);
}
