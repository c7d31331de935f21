#include "shim/check/origin.h"

#include "shim/process/thread.h"
#include "shim/real/driver.h"
#include "tracer/site.h"

enum {
    MAX_FRAMES = 64
};

enum owner {
    OWNER_UNKNOWN,
    OWNER_PROGRAM,
    OWNER_CUBLAS,
};

static SHIM_THREAD_LOCAL uint8_t thread_owner;

static bool is_cublas_or_runtime(const void *frame)
{
    static const char prefixes[][12] = {"libcublas", "libc.",   "libc-",  "libpthread",
                                        "libstdc++", "libasan", "libtsan"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        if (trace_site_is_in(frame, prefixes[i]))
            return true;
    }
    return false;
}

/* The call site is not enough: functions without a hook, such as cublasGemmEx, do the program's
 * work from inside cuBLAS. But only cuBLAS's own threads have none of the program's frames. */
static enum owner find_owner(const void *site)
{
    if (!trace_site_is_in(site, "libcublas"))
        return OWNER_PROGRAM;
    const void *frames[MAX_FRAMES];
    int count = trace_stack_capture(site, frames, MAX_FRAMES);
    for (int i = 0; i < count; i++) {
        if (!is_cublas_or_runtime(frames[i]))
            return OWNER_PROGRAM;
    }
    return count > 1 && count < MAX_FRAMES ? OWNER_CUBLAS : OWNER_PROGRAM;
}

bool origin_is_program(const struct hook_call *call)
{
    if (call->outer_id != HOOK_COUNT || driver_scope_active())
        return false;
    if (thread_owner == OWNER_UNKNOWN)
        thread_owner = find_owner(call->site);
    return thread_owner == OWNER_PROGRAM;
}
