#include "shim/real/scope.h"

#include "shim/real/early.h"
#include "shim/real/module.h"
#include "shim/real/startup.h"

#include <stddef.h>

struct search {
    const ElfW(Dyn) * root; /* of the caller */
    const char *name;
    const char *version;
    struct elf_view library;
    void *found;
};

BEFORE_SANITIZERS __typeof__(&dlsym) scope_dlsym(void)
{
    static void *cache;
    return (__typeof__(&dlsym))startup_find_next("dlsym", &cache);
}

BEFORE_SANITIZERS __typeof__(&dlvsym) scope_dlvsym(void)
{
    static void *cache;
    return (__typeof__(&dlvsym))startup_find_next("dlvsym", &cache);
}

void *scope_ask(void *handle, const char *name, const char *version)
{
    return version ? scope_dlvsym()(handle, name, version) : scope_dlsym()(handle, name);
}

void *scope_find_global(const char *name, const char *version)
{
    /* dlvsym would pass over a function with no version, which an import takes. */
    struct elf_view library;
    void *found = scope_ask(RTLD_NEXT, name, NULL);
    if (found && module_view_at(found, &library) && !elf_view_find(&library, name, version))
        found = scope_ask(RTLD_NEXT, name, version);
    (void)dlerror();
    return found;
}

/* Stops at the module that brought the library in, or else at the library itself. */
static int visit_loader(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct elf_view *library = data;
    struct elf_view view;
    if (!elf_view_open(module, &view))
        return 0;
    if (view.dynamic != library->dynamic && !elf_view_needs(&view, library->soname))
        return 0;
    *library = view;
    return 1;
}

/* The program or the library given to dlopen. */
static const ElfW(Dyn) * root_of(struct elf_view library)
{
    const ElfW(Dyn) * last;
    do {
        last = library.dynamic;
        dl_iterate_phdr(visit_loader, &library);
    } while (library.dynamic != last);
    return last;
}

static int visit_user(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    const struct search *search = data;
    struct elf_view view;
    return elf_view_open(module, &view) &&
           (view.dynamic == search->library.dynamic ||
            elf_view_needs(&view, search->library.soname)) &&
           root_of(view) == search->root;
}

static int visit_definer(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    if (!elf_view_open(module, &search->library) || search->library.dynamic == _DYNAMIC)
        return 0;
    void *function = elf_view_find(&search->library, search->name, search->version);
    if (function && dl_iterate_phdr(visit_user, search))
        search->found = function;
    return search->found != NULL;
}

void *scope_find_local(const void *caller, const char *name, const char *version)
{
    struct elf_view view;
    if (!module_view_at(caller, &view))
        return NULL;
    struct search search = {.root = root_of(view), .name = name, .version = version};
    dl_iterate_phdr(visit_definer, &search);
    return search.found;
}
