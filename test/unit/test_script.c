/* The parts of script frames that no installed interpreter reaches. */
#include "tracer/stack/key_cache.h"
#include "tracer/stack/python_layout.h"
#include "tracer/stack/script_frames.h"

#include <criterion/criterion.h>

static bool is_known(unsigned long version, long code_size)
{
    const long code_type[] = {[PYTHON_TYPE_BASIC_SIZE / sizeof(long)] = code_size};
    return python_layout_of(version, code_type) != NULL;
}

Test(script, only_known_builds_of_python_are_read)
{
    cr_assert(is_known(0x030c03f0, 192));
    cr_assert(is_known(0x030c00c1, 192), "a release candidate");
    cr_assert_not(is_known(0x030c00b1, 192), "a beta");
    cr_assert_not(is_known(0x030c03f0, 0), "a longer header");
    cr_assert_not(is_known(0x030812f0, 176));
    cr_assert_not(is_known(0x036300f0, 208));
    cr_assert_not(is_known(0x040c00f0, 192));
}

Test(script, every_byte_and_the_length_change_a_key)
{
    unsigned char bytes[100] = {0};
    for (size_t size = 1; size <= sizeof bytes; size++) {
        uint64_t key = key_add_bytes(0, bytes, size);
        cr_assert_neq(key, key_add_bytes(0, bytes, size - 1));
        for (size_t i = 0; i < size; i++) {
            bytes[i] = 1;
            cr_assert_neq(key, key_add_bytes(0, bytes, size), "byte %zu of %zu", i, size);
            bytes[i] = 0;
        }
    }
}

Test(script, a_full_cache_forgets_and_never_confuses)
{
    enum {
        KEYS = 3 * KEY_CACHE_WAYS
    };
    static struct script_frame frames[KEYS];
    for (uint64_t i = 0; i < KEYS; i++)
        key_cache_put(1 + i * KEY_CACHE_SETS, &frames[i]);
    for (uint64_t i = 0; i < KEYS; i++) {
        bool is_recent = i >= KEYS - KEY_CACHE_WAYS;
        cr_assert_eq(key_cache_find(1 + i * KEY_CACHE_SETS), is_recent ? &frames[i] : NULL);
    }
}

Test(script, a_key_that_is_put_again_has_its_new_value)
{
    static int values[2];
    key_cache_put(7, &values[0]);
    key_cache_put(7, &values[1]);
    cr_assert_eq(key_cache_find(7), &values[1]);
}

Test(script, a_full_list_keeps_its_first_frame_and_the_users)
{
    struct script_frame installed[4], own[3] = {0};
    const struct script_frame *frames[3];
    struct script_list list = {frames, 0, 3};
    for (int i = 0; i < 4; i++) {
        installed[i] = (struct script_frame){.installed = true};
        script_list_add(&list, &installed[i]);
    }
    cr_assert_eq(script_user_frame(frames, list.count), &installed[0]);
    for (int i = 0; i < 3; i++)
        script_list_add(&list, &own[i]);
    cr_assert(frames[0] == &installed[0] && frames[1] == &own[0] && frames[2] == &own[1]);
    cr_assert_eq(script_user_frame(frames, list.count), &own[0]);
}
