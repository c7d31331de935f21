/* The frames of the script that an interpreter is running on this thread. Every list has the
 * innermost frame first. Hold no lock around these functions. */
#ifndef XTFIX_TRACER_STACK_SCRIPT_H
#define XTFIX_TRACER_STACK_SCRIPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each is kept once, and lasts as long as the process. */
struct script_frame {
    const char *language; /* "python" or "julia" */
    const char *file;
    const char *function;
    int line;
    bool installed;
};

/* Whether the frame is in an installed package or the standard library. */
static inline bool script_frame_is_installed(const struct script_frame *frame)
{
    return frame->installed;
}

/* The innermost frame that is not installed, or else the first. NULL if there is none. */
const struct script_frame *script_user_frame(const struct script_frame *const *frames, int count);

/* Looks for interpreters, given this thread's native frames, and until one is found the
 * functions below give nothing. Too slow for any but a stack that is new. */
void script_notice(const void *const *native, int count);

/* Whether an interpreter has been noticed. */
bool script_is_noticed(void);

/* Julia interprets most statements at the top level of a script, so no code address tells them
 * apart. This is the one that the thread with these native frames is in, or NULL. */
const struct script_frame *script_statement(const void *const *native, int count);

/* The index of the first native frame that is an interpreter's or a script's, or else `count`. */
int script_first_own_frame(const void *const *native, int count);

/* All frames of a new stack of this thread, given its Python frames or its statement. */
int script_describe(const void *const *native, int count,
                    const struct script_frame *const *captured, int captured_count,
                    const struct script_frame **frames, int limit);

/* This thread's Python frames. Needs no GIL, and takes no lock for a place that it has seen. */
int script_capture_python(const struct script_frame **frames, int limit);

/* A hash of all that script_capture_python() and script_statement() would give, for less. */
uint64_t script_key(void);
#define SCRIPT_NO_KEY UINT64_MAX /* it takes the native frames to tell */

/* Julia's frames for the native frames of this thread, inlined ones too. */
int script_frames_of_code(const void *const *native, int count, const struct script_frame **frames,
                          int limit);

#endif
