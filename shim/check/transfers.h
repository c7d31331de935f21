/* Copies and memsets: the bytes that they touch, and whether they make the host wait. */
#ifndef XTFIX_CHECK_TRANSFERS_H
#define XTFIX_CHECK_TRANSFERS_H

#include "shim/check/batch.h"

enum transfer_end {
    END_NONE, /* a memset has no source */
    END_DEVICE,
    END_PAGEABLE,
    END_PINNED,
    END_MANAGED,
};

enum transfer_wait {
    TRANSFER_QUEUED,   /* the call waits for nothing */
    TRANSFER_STAGED,   /* it waits for its stream, but the last bytes may still be on their way */
    TRANSFER_COMPLETE, /* it waits for its stream and for itself */
};

/* The rules of "API synchronization behavior" in NVIDIA's driver manual. */
enum transfer_wait transfers_wait(bool asynchronous, enum transfer_end to, enum transfer_end from);

/* For a call that has succeeded: adds the accesses that can outlast it. */
enum transfer_wait transfers_add(struct batch *batch, const struct hook_call *call);

#endif
