/* What happens around every hooked call. */
#ifndef XTFIX_HOOK_DISPATCH_H
#define XTFIX_HOOK_DISPATCH_H

#include "shim/hook/slots.h"

/* Returns false if it has answered the call itself, in call->status. */
typedef bool (*hook_before_fn)(struct hook_call *call);

/* Runs whenever the before handler did, whatever the status. */
typedef void (*hook_after_fn)(struct hook_call *call);

/* Reads the settings if that has not been done. Returns false when the shim is switched off. */
bool hook_start(void);

/* Returns whether the real function is to be called. */
bool hook_enter(struct hook_call *call, enum hook_id id, enum hook_slot slot, const void *site,
                void *const *args, hook_before_fn before);
int hook_leave(struct hook_call *call, hook_after_fn after);

#endif
