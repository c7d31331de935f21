/* The addresses among a kernel's parameters. */
#ifndef XTFIX_CHECK_KERNELS_H
#define XTFIX_CHECK_KERNELS_H

#include "shim/check/batch.h"
#include "tracer/text.h"

/* For a launch that has succeeded. */
void kernels_add_launch(struct batch *batch, const struct hook_call *call);

/* Adds "kernel NAME", or "a kernel" if the name is unknown. */
void kernels_describe(struct trace_text *text, CUfunction kernel);

/* Code was unloaded, so a handle may come back as another kernel. */
void kernels_forget(void);
void kernels_after_fork(void);

#endif
