/* Decodes a call's arguments by their kinds in the table. */
#ifndef XTFIX_OBSERVE_ARGUMENTS_H
#define XTFIX_OBSERVE_ARGUMENTS_H

#include "shim/hook/call.h"
#include "tracer/record.h"

/* Adds "args". Outputs are followed only if the call has succeeded. */
void arguments_add(struct trace_record *record, const struct hook_call *call, bool succeeded);

void arguments_add_stream(struct trace_record *record, const char *key, CUstream stream);
void arguments_add_triple(struct trace_record *record, const char *key, const unsigned values[3]);

#endif
