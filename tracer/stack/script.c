#include "tracer/stack/script.h"

#include "tracer/stack/julia.h"
#include "tracer/stack/python.h"
#include "tracer/stack/script_frames.h"
#include "tracer/stack/stack.h"

#include <errno.h>

const struct script_frame *script_user_frame(const struct script_frame *const *frames, int count)
{
    for (int i = 0; i < count; i++) {
        if (!script_frame_is_installed(frames[i]))
            return frames[i];
    }
    return count > 0 ? frames[0] : NULL;
}

void script_notice(const void *const *native, int count)
{
    int caller_errno = errno;
    python_notice(native, count);
    julia_notice(native, count);
    errno = caller_errno;
}

bool script_is_noticed(void)
{
    return python_is_noticed() || julia_is_noticed();
}

uint64_t script_key(void)
{
    return julia_is_noticed() ? SCRIPT_NO_KEY : python_key();
}

int script_first_own_frame(const void *const *native, int count)
{
    return julia_first_frame(native, python_first_frame(native, count));
}

static void add_code(struct script_list *list, const void *const *native, int count)
{
    const struct script_frame *frames[STACK_MAX_SCRIPT_FRAMES];
    int found = script_frames_of_code(native, count, frames, STACK_MAX_SCRIPT_FRAMES);
    for (int i = 0; i < found; i++)
        script_list_add(list, frames[i]);
}

/* Either language can call the other, so Python's frames go where its interpreter's begin. */
int script_describe(const void *const *native, int count,
                    const struct script_frame *const *captured, int captured_count,
                    const struct script_frame **frames, int limit)
{
    struct script_list list = {frames, 0, limit};
    int inner = julia_is_noticed() ? python_first_frame(native, count) : 0;
    add_code(&list, native, inner);
    for (int i = 0; i < captured_count; i++) {
        if (captured[i]->language == script_python)
            script_list_add(&list, captured[i]);
    }
    add_code(&list, native + inner, count - inner);
    return list.count;
}
