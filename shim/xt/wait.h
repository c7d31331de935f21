/* Puts an Xt call after the GPU work that was submitted before it. */
#ifndef XTFIX_XT_WAIT_H
#define XTFIX_XT_WAIT_H

#include "shim/xt/event.h"

/* Fills in event->outcome.wait. Call it inside a driver scope. */
void xt_wait(struct xt_event *event);

#endif
