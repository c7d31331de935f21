/* Walks the native stack. It reads only memory that it knows to be readable, so a stack that is
 * odd, or has wrong tables or none, merely ends early. It leaves errno and dlerror alone. */
#ifndef XTFIX_TRACER_STACK_UNWIND_H
#define XTFIX_TRACER_STACK_UNWIND_H

#include <stdbool.h>
#include <stdint.h>

enum unwind_end {
    UNWIND_TO_START,  /* of the thread */
    UNWIND_TO_PYTHON, /* the innermost frame of its interpreter, if there is one */
};

struct registers {
    uintptr_t pc, sp, fp;
};

/* A walk can start from these until the function that took them returns. */
__attribute__((always_inline)) static inline struct registers unwind_own_registers(void)
{
    struct registers own;
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea (%%rip), %0"
                     : "=r"(own.pc), "=r"(own.sp), "=r"(own.fp)::"memory");
#else
    __asm__ volatile("mov %2, x29; mov %1, sp; adr %0, ."
                     : "=r"(own.pc), "=r"(own.sp), "=r"(own.fp)::"memory");
#endif
    return own;
}

enum {
    TRAIL_VALUE_BITS = 48,
    TRAIL_INDEX_BITS = 15,
    TRAIL_MAX_WORDS = 192
};

/* Both are counted from the stack pointer that the walk started with. */
struct trail_word {
    uint64_t value : TRAIL_VALUE_BITS;
    uint64_t is_distance : 1; /* the word points into the stack, and `value` is how far */
    uint64_t index : TRAIL_INDEX_BITS;
};

/* The words of the stack that decided a walk, in the order that it used them. Where they are the
 * same again, a walk from the same instruction finds the same frames. */
struct trail {
    int count;       /* negative for a walk that no trail can describe */
    uint32_t own_fp; /* the distance of the first frame pointer, if that was used, plus 1 */
    struct trail_word words[TRAIL_MAX_WORDS];
};

/* The calling thread's return addresses, innermost first, starting at `first`, which is one of
 * them. Returns how many; if the stack cannot be walked that is `first` alone. It takes the
 * loader's lock, so hold no other around it. */
int unwind_from(const struct registers *start, const void *first, enum unwind_end end,
                const void **frames, int limit, struct trail *trail);

/* The same, for a caller that has no use for the trail. */
int unwind_stack(const void *first, enum unwind_end end, const void **frames, int limit);

/* Whether the stack still has the trail's words, of which only `count` need be stored. If not,
 * `turn` tells where it differs and how, or is 0 if that part is not known to be readable. */
bool unwind_follows(const struct registers *start, const struct trail *trail, uint64_t *turn);

#endif
