/* Finds functions in the loaded libraries by reading their symbol tables. Unlike dlsym this sees
 * libraries opened RTLD_LOCAL, and leaves the caller's dlerror alone. */
#ifndef XTFIX_REAL_MODULE_H
#define XTFIX_REAL_MODULE_H

#include "shim/real/elf.h"

/* The first definition of `name` in a library loaded after the shim, or NULL. With a `version`, a
 * library that gives the name another version is passed over. */
void *module_find_next(const char *name, const char *version);

/* The library that holds `address`. */
bool module_view_at(const void *address, struct elf_view *view);

/* The first library whose soname starts with `prefix`. */
bool module_view_named(const char *prefix, struct elf_view *view);

bool module_is_shim(const void *address);

/* Notes that the shim keeps a pointer into the library that holds `address`. */
void module_mark_used(const void *address);

/* Stops the libraries in use from being unloaded. Clears dlerror. */
void module_pin_used(void);

#endif
