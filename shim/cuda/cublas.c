#include "shim/cuda/cublas.h"

#include "shim/cuda/library.h"
#include "shim/loader/module.h"

#include <stdatomic.h>
#include <stdlib.h>

struct cublas_library {
    struct elf_view view;
    bool is_nvidias;
    struct cublas_library *next;
};

static _Atomic(struct cublas_library *) libraries;

static bool is_nvidias(const struct elf_view *view)
{
    return library_named(view->soname) != LIBRARY_COUNT;
}

static bool find_view(const void *function, struct elf_view *view)
{
    if (module_view_at(function, view) && is_nvidias(view))
        return true;
    /* The function is another interposer's, or its library has been renamed. */
    return module_view_named("libcublas.so", view) || module_view_at(function, view);
}

/* A library's code lies between its base and its dynamic section. */
static struct cublas_library *holder_of(const void *address)
{
    struct cublas_library *library = atomic_load(&libraries);
    while (library && !(library->is_nvidias && (uintptr_t)address >= library->view.base &&
                        (uintptr_t)address < (uintptr_t)library->view.dynamic))
        library = library->next;
    return library;
}

struct cublas_library *cublas_library_of(const void *function)
{
    /* Every followed gemm asks, and a framework has hundreds of modules to search. */
    struct cublas_library *known = holder_of(function);
    if (known)
        return known;
    struct elf_view view;
    if (!find_view(function, &view))
        return NULL;

    struct cublas_library *added = NULL;
    struct cublas_library *head = atomic_load(&libraries);
    do {
        for (struct cublas_library *library = head; library; library = library->next) {
            if (library->view.dynamic == view.dynamic) {
                free(added);
                return library;
            }
        }
        if (!added)
            added = malloc(sizeof *added);
        if (!added)
            return NULL;
        *added = (struct cublas_library){view, is_nvidias(&view), head};
    } while (!atomic_compare_exchange_strong(&libraries, &head, added));
    module_mark_used(view.dynamic);
    return added;
}

bool cublas_holds_code(const void *address)
{
    return holder_of(address) != NULL;
}

void *cublas_find(const struct cublas_library *library, const char *name)
{
    return library ? elf_view_find(&library->view, name, NULL) : NULL;
}

void *cublas_recall(struct cublas_memo *memo, const struct cublas_library *library,
                    const char *name)
{
    void *function = memo->function;
    if (function && memo->library == library)
        return function;
    const struct cublas_library *none = NULL;
    function = cublas_find(library, name);
    if (function && atomic_compare_exchange_strong(&memo->library, &none, library))
        memo->function = function;
    return function;
}
