/* A finished call, with what every part of its record needs. */
#ifndef XTFIX_OBSERVE_SIGHTING_H
#define XTFIX_OBSERVE_SIGHTING_H

#include "shim/observe/origin.h"
#include "tracer/record.h"

struct sighting {
    const struct hook_call *call;
    enum call_origin origin;
    uint64_t duration_ns;
    CUcontext context; /* the thread's, when the call returned */
    int device;
    bool consequence; /* it failed after a kernel's fault had been reported */
};

/* Gives the call its number and starts its clock. */
void sighting_start(struct hook_call *call);
struct sighting sighting_of(const struct hook_call *call);

/* Begins an "enter" or a "call" record, with its headline. */
void sighting_begin_record(struct trace_record *record, const struct sighting *seen, bool returned);

/* Adds who made the call and where, and writes the record. */
void sighting_end_record(struct trace_record *record, const struct sighting *seen);

#endif
