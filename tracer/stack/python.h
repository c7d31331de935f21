/* CPython's side of script.h. */
#ifndef XTFIX_TRACER_STACK_PYTHON_H
#define XTFIX_TRACER_STACK_PYTHON_H

#include <stdbool.h>
#include <stdint.h>

void python_notice(const void *const *native, int count);

/* False for an interpreter whose frames cannot be read. */
bool python_is_noticed(void);

/* A hash of this thread's frames; 0 if it has none. */
uint64_t python_key(void);

/* The index of the first native frame in the interpreter, or else `count`. */
int python_first_frame(const void *const *native, int count);

#endif
