/* Works out where the log goes. */
#ifndef XTFIX_TRACER_DESTINATION_H
#define XTFIX_TRACER_DESTINATION_H

#include "tracer/text.h"

/* Adds `pattern` with %p, %h, %q{VAR} and %% replaced; an unset variable counts as empty. False
 * if it has any other % sequence. */
bool trace_destination_expand(struct trace_text *path, const char *pattern);

/* Whether the parent process has this library loaded, and was itself started with `variable` set
 * to stdout. That leaves the environment as the user set it, and costs nothing at load. */
bool trace_destination_parent_has_stdout(const char *variable);

#endif
