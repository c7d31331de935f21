/* The threads that fill and empty pinned bounce buffers. They never call CUDA, start on first need,
 * and end when they have had nothing to do for a while. */
#ifndef XTFIX_TRANSFER_COPIERS_H
#define XTFIX_TRANSFER_COPIERS_H

#include "shim/transfer/host_copy.h"

#include <stdatomic.h>

/* The caller sets the first two members. The job must stay where it is until it is done. */
struct copy_job {
    struct host_copy copy;
    bool demote;              /* as in demotion.h */
    size_t claimed;           /* elements that a thread has taken on */
    atomic_size_t unfinished; /* elements not yet copied */
    struct copy_job *prev, *next;
};

/* A small job is done at once, on the calling thread. */
void copiers_submit(struct copy_job *job);

static inline bool copy_job_is_done(struct copy_job *job)
{
    return atomic_load(&job->unfinished) == 0;
}

/* Whoever waits for a job calls this meanwhile: where the process has few CPUs or no copier, it
 * copies a piece. Returns whether it did. */
bool copiers_help(void);

#endif
