/* Knows a stack again by the trail of an earlier walk. A framework pushes the rules for its frames
 * out of the CPU's cache between calls, so each step of a walk would wait for memory. */
#ifndef XTFIX_TRACER_STACK_TRAILS_H
#define XTFIX_TRACER_STACK_TRAILS_H

#include "tracer/stack/stack.h"
#include "tracer/stack/unwind.h"

#include <stdatomic.h>

/* The trails of one stack, which differ where a frame's size does. All zeros is an empty list. */
struct trail_list {
    _Atomic(struct kept_trail *) first;
};

/* `key` hashes all but the native frames that tells stacks apart. After NULL it has become the key
 * for trails_add(). */
const struct stack *trails_find(const struct registers *start, uint64_t *key);

/* Does nothing when there is no room. */
void trails_add(uint64_t key, const struct trail *trail, const struct stack *stack,
                struct trail_list *list);

#endif
