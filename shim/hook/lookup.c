/* Puts the hooks in place of what dlsym and cuGetProcAddress find. */
#include "shim/hook/handlers.h"
#include "shim/hook/slots.h"
#include "shim/real/module.h"

#include <dlfcn.h>
#include <errno.h>

/* Sanitizers call dlsym while they start, before their own checks or their libc wrappers work. */
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define FIRST_GLIBC "GLIBC_2.17"
#endif

typedef void *(*dlsym_fn)(void *handle, const char *name);
typedef int (*dlclose_fn)(void *handle);

/* Called by dlsym_entry.S, which then jumps to the result. */
dlsym_fn lookup_route(void *handle, const char *name);

/* glibc's, or that of an interposer loaded after the shim. */
BEFORE_SANITIZERS static dlsym_fn next_dlsym(void)
{
    static dlsym_fn known;
    dlsym_fn next = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!next) {
        dlsym_fn glibc_dlsym = (dlsym_fn)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
        next = (dlsym_fn)glibc_dlsym(RTLD_NEXT, "dlsym");
        __atomic_store_n(&known, next, __ATOMIC_RELAXED);
    }
    return next;
}

BEFORE_SANITIZERS static int find_row(const char *name)
{
    if (!name || name[0] != 'c' || name[1] != 'u')
        return HOOK_COUNT;
    for (int id = 0; id < HOOK_COUNT; id++) {
        const char *symbol = hook_rows[id].symbol;
        size_t i = 0;
        while (name[i] != '\0' && name[i] == symbol[i])
            i++;
        if (name[i] == symbol[i])
            return id;
    }
    return HOOK_COUNT;
}

static void *dlsym_of_hooked_name(void *handle, const char *name)
{
    void *real = next_dlsym()(handle, name);
    int lookup_errno = errno;
    if (real && module_is_shim(real)) {
        /* The export must not make CUDA look present; this look-up fails, and sets dlerror. */
        real = module_find_next(name, NULL);
        if (!real)
            real = next_dlsym()(RTLD_NEXT, name);
    }
    void *found = real ? slots_substitute(find_row(name), real) : NULL;
    errno = lookup_errno;
    return found;
}

/* RTLD_NEXT is left to glibc, since the caller means to get past whatever comes before it. */
BEFORE_SANITIZERS dlsym_fn lookup_route(void *handle, const char *name)
{
    bool hooked = handle != RTLD_NEXT && find_row(name) != HOOK_COUNT;
    return hooked ? dlsym_of_hooked_name : next_dlsym();
}

/* The shim keeps pointers into the CUDA libraries, so they must stay. This is the one moment to
 * see to that, as dlclose clears dlerror anyway. */
__attribute__((visibility("default"))) int dlclose(void *handle)
{
    int caller_errno = errno;
    module_pin_used();
    dlclose_fn next = (dlclose_fn)next_dlsym()(RTLD_NEXT, "dlclose");
    errno = caller_errno;
    return next(handle);
}

/* The name asked for does not tell which variant the driver chose, but its address does. */
void after_get_proc_address(struct hook_call *call)
{
    const char *name = hook_pointer(call, ARG_STRING);
    void *found = hook_result(call, ARG_OUT_HANDLE);
    struct elf_view library;
    if (!name || !found || !module_view_at(found, &library) || module_is_shim(found))
        return;
    size_t length = strlen(name);
    for (int id = 0; id < HOOK_COUNT; id++) {
        const char *symbol = hook_rows[id].symbol;
        if (strncmp(symbol, name, length) == 0 && elf_view_find(&library, symbol, NULL) == found) {
            *(void **)hook_pointer(call, ARG_OUT_HANDLE) = slots_substitute(id, found);
            return;
        }
    }
}
