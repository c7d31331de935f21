/* What a launch launches. */
#ifndef XTFIX_CALL_KERNEL_H
#define XTFIX_CALL_KERNEL_H

#include "shim/call/call.h"
#include "shim/call/mangled.h"

/* NULL for a graph, or if the driver does not tell. */
const char *kernel_name(const struct hook_call *call);

/* For a launch that succeeded; zeros for a graph. */
void kernel_shape(const struct hook_call *call, unsigned grid[3], unsigned block[3]);

struct kernel_word {
    const void *value;
    int parameter;            /* its index; -1 if the driver does not tell the layout */
    enum parameter_type type; /* PARAMETER_VALUE for a word inside a structure */
};

typedef bool (*word_visitor)(const void *user, const struct kernel_word *word);

/* Visits each aligned word of a successful launch's parameters that looks like an address, until
 * `visit` returns false. */
void kernel_visit_words(const struct hook_call *call, word_visitor visit, const void *user);

/* After a successful launch: a name that outlasts the kernel's module; "" if there is none. */
const char *kernel_lasting_name(const struct hook_call *call);

/* The same two for a node that the driver has accepted. False if some words may be missing. */
bool kernel_visit_node_words(const CUDA_KERNEL_NODE_PARAMS_v3 *node, word_visitor visit,
                             const void *user);
const char *kernel_lasting_name_of_node(const CUDA_KERNEL_NODE_PARAMS_v3 *node);

/* Code is about to be unloaded, so a handle may come back as another kernel. */
void kernel_forget_all(void);

#endif
