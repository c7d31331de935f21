#include "shim/real/module.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

enum {
    MAX_USED = 16
};

struct search {
    const void *address;
    const char *name;
    const char *version;
    bool past_shim;
    void *found;
    struct elf_view *view;
};

/* The paths belong to the loader, and last as long as their libraries. */
static struct {
    _Atomic(const char *) path;
    atomic_bool pinned;
} used[MAX_USED];

static int visit_next(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    struct elf_view view;
    if (!search->past_shim)
        search->past_shim = elf_module_holds(module, used);
    else if (elf_view_open(module, &view))
        search->found = elf_view_find(&view, search->name, search->version);
    return search->found != NULL;
}

void *module_find_next(const char *name, const char *version)
{
    struct search search = {.name = name, .version = version};
    dl_iterate_phdr(visit_next, &search);
    return search.found;
}

static int visit_address(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    if (!elf_module_holds(module, search->address))
        return 0;
    search->name = module->dlpi_name;
    return elf_view_open(module, search->view);
}

bool module_view_at(const void *address, struct elf_view *view)
{
    struct search search = {.address = address, .view = view};
    return dl_iterate_phdr(visit_address, &search) != 0;
}

static int visit_name(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    return elf_view_open(module, search->view) &&
           strncmp(search->view->soname, search->name, strlen(search->name)) == 0;
}

bool module_view_named(const char *prefix, struct elf_view *view)
{
    struct search search = {.name = prefix, .view = view};
    return dl_iterate_phdr(visit_name, &search) != 0;
}

bool module_is_shim(const void *address)
{
    struct elf_view view;
    return module_view_at(address, &view) && view.dynamic == _DYNAMIC;
}

void module_mark_used(const void *address)
{
    struct elf_view view;
    struct search search = {.address = address, .view = &view};
    if (dl_iterate_phdr(visit_address, &search) == 0)
        return;
    for (int i = 0; i < MAX_USED; i++) {
        const char *path = NULL;
        if (atomic_compare_exchange_strong(&used[i].path, &path, search.name) ||
            path == search.name)
            return;
    }
}

void module_pin_used(void)
{
    for (int i = 0; i < MAX_USED; i++) {
        const char *path = atomic_load(&used[i].path);
        if (!path || atomic_load(&used[i].pinned))
            continue;
        /* The handle is never closed, which is the point. */
        if (!dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
            (void)dlerror();
        atomic_store(&used[i].pinned, true);
    }
}
