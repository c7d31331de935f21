/* The last moments of a library: dlclose, and the end of the process. */
#include "shim/base/lock.h"
#include "shim/loader/iteration.h"
#include "shim/loader/lookup.h"
#include "shim/loader/module.h"
#include "shim/loader/policy.h"
#include "shim/loader/rebind.h"
#include "shim/loader/startup.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

static atomic_bool exiting;

/* The shim keeps pointers into the hooked libraries, so they must stay. This is the one moment to
 * see to that, as dlclose clears dlerror anyway. */
__attribute__((visibility("default"))) int dlclose(void *handle)
{
    static void *next;
    int caller_errno = errno;
    /* At exit nothing is unloaded, and dlopen would run a finished library's constructors again. */
    if (!atomic_load(&exiting)) {
        if (rebind_may_have_hooked_library() && iteration_is_safe()) {
            rebind_audit();
            /* A destructor may be about to make the first hooked call. */
            module_mark_loaded(policy_hooks_library);
        }
        module_pin_used();
    }
    iteration_before_unload();
    errno = caller_errno;
    int status = ((__typeof__(&dlclose))startup_find_next("dlclose", &next))(handle);
    iteration_after_unload();
    module_note_unload();
    return status;
}

__attribute__((destructor)) static void audit_at_exit(void)
{
    atomic_store(&exiting, true);
    /* A signal handler may have called exit, in the middle of a walk or a record. */
    if (!thread_holds_lock() && rebind_may_have_hooked_library() && iteration_is_safe()) {
        rebind_audit();
        lookup_audit();
    }
}
