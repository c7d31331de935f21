/* Writes each hazard once for each calling stack, and counts its repeats. */
#ifndef XTFIX_CHECK_REPORT_H
#define XTFIX_CHECK_REPORT_H

#include "shim/hook/call.h"
#include "tracer/text.h"

struct finding {
    const char *kind;    /* static, as in the trace format */
    const char *operand; /* static; may be NULL */
    /* Called at first sight only. */
    void (*explain)(const void *user, struct trace_text *cause, struct trace_text *cure);
    const void *user;
};

void report_hazard(const struct hook_call *call, const struct finding *finding);

/* Adds to the count in the closing summary, and makes sure that the summary has one. */
void report_unawaited_kernels(uint64_t count);

void report_after_fork(void);

#endif
