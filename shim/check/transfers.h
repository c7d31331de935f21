/* Copies and memsets: the bytes that they touch, and whether they make the host wait. */
#ifndef XTFIX_CHECK_TRANSFERS_H
#define XTFIX_CHECK_TRANSFERS_H

#include "shim/check/batch.h"

enum transfer_wait {
    TRANSFER_QUEUED,   /* the call waits for nothing */
    TRANSFER_STAGED,   /* it waits for its stream, but the last bytes may still be on their way */
    TRANSFER_COMPLETE, /* it waits for its stream and for itself */
};

/* For a call that has succeeded: adds the accesses that can outlast it. */
enum transfer_wait transfers_add(struct batch *batch, const struct hook_call *call);

#endif
