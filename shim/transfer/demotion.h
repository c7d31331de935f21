/* The GPU reads and writes host memory more slowly while a core has it in its own cache. Moving it
 * to the shared cache costs as much as copying it, so a copy thread does that only when it is idle.
 */
#ifndef XTFIX_TRANSFER_DEMOTION_H
#define XTFIX_TRANSFER_DEMOTION_H

#include <stdbool.h>
#include <stddef.h>

enum {
    DEMOTION_PIECES = 4 /* about what a core's cache holds */
};

/* The newest pieces of bounce buffers that one thread has copied. All zeros is an empty list. */
struct demotion_list {
    unsigned end, count;
    struct {
        const char *start;
        size_t size;
    } pieces[DEMOTION_PIECES];
};

void demotion_add(struct demotion_list *list, const char *start, size_t size);

/* Demotes the newest piece, if there is one. That is only a hint to the processor, so the memory
 * may be in use again, or gone. */
bool demotion_do_one(struct demotion_list *list);

#endif
