#include "shim/real/driver.h"

#include "shim/process/thread.h"
#include "shim/real/module.h"

#include <stdatomic.h>

static const char names[DRIVER_FUNCTION_COUNT][40] = {
#define X(name, type) #name,
    DRIVER_FUNCTIONS(X)
#undef X
};

_Atomic(void *) driver_functions[DRIVER_FUNCTION_COUNT];
static atomic_bool missing[DRIVER_FUNCTION_COUNT];
static SHIM_THREAD_LOCAL bool scope_active;

void *driver_resolve(enum driver_function function)
{
    struct elf_view driver;
    if (atomic_load(&missing[function]) || !module_view_named("libcuda.so", &driver))
        return NULL;
    /* The next definition may be another interposer's, such as one that enforces a quota. */
    void *address = module_find_next(names[function], NULL);
    if (!address)
        address = elf_view_find(&driver, names[function], NULL);
    if (address)
        module_mark_used(address);
    else
        atomic_store(&missing[function], true);
    atomic_store(&driver_functions[function], address);
    return address;
}

CUcontext driver_current_context(void)
{
    CUcontext context = NULL;
    return DRIVER_INSIST(cuCtxGetCurrent, &context) == CUDA_SUCCESS ? context : NULL;
}

void driver_scope_open(struct driver_scope *scope)
{
    *scope = (struct driver_scope){
        .outer_mode = CU_STREAM_CAPTURE_MODE_RELAXED,
        .outer_active = scope_active,
    };
    scope_active = true;
    scope->mode_changed = !scope->outer_active && DRIVER(cuThreadExchangeStreamCaptureMode,
                                                         &scope->outer_mode) == CUDA_SUCCESS;
}

CUresult driver_scope_open_in(struct driver_scope *scope, CUcontext context)
{
    driver_scope_open(scope);
    CUresult result = DRIVER_INSIST(cuCtxPushCurrent_v2, context);
    scope->context_pushed = result == CUDA_SUCCESS;
    if (!scope->context_pushed)
        driver_scope_close(scope);
    return result;
}

void driver_scope_close(struct driver_scope *scope)
{
    CUcontext popped;
    if (scope->context_pushed)
        (void)DRIVER_INSIST(cuCtxPopCurrent_v2, &popped);
    if (scope->mode_changed)
        (void)DRIVER_INSIST(cuThreadExchangeStreamCaptureMode, &scope->outer_mode);
    scope_active = scope->outer_active;
}

bool driver_scope_active(void)
{
    return scope_active;
}
