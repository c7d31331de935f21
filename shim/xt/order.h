/* Finds markers for all the work that a context has been given.
 *
 * One context event normally does. It cannot while a capture is open on the device, which it
 * would break, or while some work there is stuck, which it would include. Then the device is
 * "tracked": a marker is kept for whatever will be out of reach later (the work before a capture,
 * on a destroyed stream, or on a default stream), and the other streams are marked one by one. */
#ifndef XTFIX_XT_ORDER_H
#define XTFIX_XT_ORDER_H

#include "shim/xt/marker.h"

/* A device's gate keeps the recording of events apart from the start of captures and the
 * destruction of streams. It is never held while waiting for the GPU. */
void order_lock(int device);
void order_unlock(int device);

extern _Atomic device_set order_tracked_devices;

static inline bool order_is_tracking(void)
{
    return atomic_load(&order_tracked_devices) != 0;
}

/* The program's streams. Call these with the gate held. */
void order_before_capture(const struct stream_info *stream);
void order_after_capture(int device); /* one has ended, or failed to begin */
void order_before_join(const struct stream_info *stream);
void order_before_stream_destroy(const struct stream_info *stream);
void order_after_default_stream_work(const struct stream_info *stream);

struct order_coverage {
    bool skipped_stuck; /* work that timed out before is still unfinished, and was left out */
    bool needs_legacy;  /* default streams are not covered: see order_cover_default_streams() */
};

/* The rest take the gate themselves, and need a driver scope and the context held. */
CUresult order_cover(const struct context_ref *context, struct marker_list *markers,
                     struct order_coverage *coverage);

/* For drivers without context events. An event on the legacy stream covers every per-thread
 * stream, but holds up all later blocking streams, Xt's among them: so it comes last, once the
 * other streams have been seen to finish. */
CUresult order_cover_default_streams(const struct context_ref *context,
                                     struct marker_list *markers);

/* Marks each created stream that is busy, to learn which of them a long wait is for. */
void order_mark_busy_streams(const struct context_ref *context, struct marker_list *markers);

/* Later waits skip this marker's work, and its stream, until the work finishes. */
void order_give_up(struct marker *marker);

void order_after_fork(void);

#endif
