/* Tells the program's calls from those that cuBLAS makes for itself. */
#ifndef XTFIX_CHECK_ORIGIN_H
#define XTFIX_CHECK_ORIGIN_H

#include "shim/hook/call.h"

/* False inside another hooked call, and on a thread that cuBLAS started. */
bool origin_is_program(const struct hook_call *call);

#endif
