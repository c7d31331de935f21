#include "shim/loader/module.h"

#include "shim/loader/early.h"
#include "shim/loader/startup.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stddef.h>

enum {
    MAX_USED = 16
};

struct search {
    const void *address;
    const char *name;
    const char *version;
    bool started;
    void *found;
    struct elf_view *view;
};

static struct {
    _Atomic(const void *) dynamic;
    atomic_bool pinned;
} used[MAX_USED];

static int visit_next(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    struct elf_view view;
    if (!search->started)
        search->started = elf_module_segment(module, search->address) != NULL;
    else if (elf_view_open(module, &view))
        search->found = elf_view_find(&view, search->name, search->version);
    return search->found != NULL;
}

void *module_find_after(const void *address, const char *name, const char *version)
{
    struct search search = {.address = address, .name = name, .version = version};
    dl_iterate_phdr(visit_next, &search);
    return search.found;
}

void *module_find_next(const char *name, const char *version)
{
    return module_find_after(_DYNAMIC, name, version);
}

void *module_find_only(const char *name, const char *version)
{
    void *first = module_find_next(name, version);
    return first && !startup_hides(name) && !module_find_after(first, name, version) ? first : NULL;
}

void *module_find_beside(const void *address, const char *name)
{
    struct elf_view view;
    void *found = module_view_at(address, &view) ? elf_view_find(&view, name, NULL) : NULL;
    return found ? found : module_find_only(name, NULL);
}

static int visit_address(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    return elf_module_segment(module, search->address) && elf_view_open(module, search->view);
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
    return elf_view_open(module, search->view) && early_after(search->view->soname, search->name);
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

static void mark(const void *dynamic)
{
    for (int i = 0; i < MAX_USED; i++) {
        const void *holder = NULL;
        if (atomic_compare_exchange_strong(&used[i].dynamic, &holder, dynamic) || holder == dynamic)
            return;
    }
}

void module_mark_used(const void *address)
{
    struct elf_view view;
    if (module_view_at(address, &view))
        mark(view.dynamic);
}

static int mark_if_accepted(struct dl_phdr_info *module, size_t size, void *accepts)
{
    (void)size;
    struct elf_view view;
    if (elf_view_open(module, &view) && (*(elf_name_test *)accepts)(view.soname))
        mark(view.dynamic);
    return 0;
}

void module_mark_loaded(elf_name_test accepts)
{
    dl_iterate_phdr(mark_if_accepted, &accepts);
}

/* Goes by file name, since the fork may have come as another thread was unmapping a library. */
void module_mark_inherited(elf_name_test accepts)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        if (accepts(startup_file_name(map)))
            mark(map->l_ld);
    }
}

void module_pin_used(void)
{
    for (int i = 0; i < MAX_USED; i++) {
        const void *dynamic = atomic_load(&used[i].dynamic);
        Dl_info unused;
        struct link_map *map;
        /* Unlike dl_iterate_phdr, dladdr1 takes a lock that fork resets. */
        if (!dynamic || atomic_load(&used[i].pinned) ||
            !dladdr1(dynamic, &unused, (void **)&map, RTLD_DL_LINKMAP))
            continue;
        /* This handle is never closed, so the library stays loaded. */
        if (!dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
            (void)dlerror();
        atomic_store(&used[i].pinned, true);
    }
}

static int find_constant(struct dl_phdr_info *module, size_t size, void *address)
{
    (void)size;
    const ElfW(Phdr) *segment = elf_module_segment(module, address);
    return segment && !(segment->p_flags & PF_W);
}

bool module_holds_constant(const void *address)
{
    return dl_iterate_phdr(find_constant, (void *)address) != 0;
}

static atomic_uint unloads;

void module_note_unload(void)
{
    unloads++;
}

unsigned module_unload_count(void)
{
    return atomic_load_explicit(&unloads, memory_order_relaxed);
}
