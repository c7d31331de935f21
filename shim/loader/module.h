/* Finds functions in the loaded libraries by reading their symbol tables. Unlike dlsym this sees
 * libraries opened RTLD_LOCAL, and leaves the caller's dlerror alone. */
#ifndef XTFIX_LOADER_MODULE_H
#define XTFIX_LOADER_MODULE_H

#include "shim/loader/elf.h"

/* The first definition of `name` in a library loaded after the shim, or NULL. With a `version`, a
 * library that gives the name another version is passed over. */
void *module_find_next(const char *name, const char *version);

/* The same, after the library that holds `address`. */
void *module_find_after(const void *address, const char *name, const char *version);

/* As module_find_next, but NULL if any other module except the shim defines the name too. */
void *module_find_only(const char *name, const char *version);

/* `name` in the library that holds `address`, or failing that as module_find_only. */
void *module_find_beside(const void *address, const char *name);

/* The library that holds `address`. */
bool module_view_at(const void *address, struct elf_view *view);

/* The first library whose soname starts with `prefix`. */
bool module_view_named(const char *prefix, struct elf_view *view);

/* Whether the address lies in a part of a loaded module that cannot be written. */
bool module_holds_constant(const void *address);

bool module_is_shim(const void *address);

/* Notes that the shim keeps a pointer into the library that holds `address`. */
void module_mark_used(const void *address);

/* Marks as used every loaded library whose soname passes the test. */
void module_mark_loaded(elf_name_test accepts);

/* Does so without dl_iterate_phdr, for a child that has only just been forked. */
void module_mark_inherited(elf_name_test accepts);

/* Stops the libraries in use from being unloaded. Clears dlerror. */
void module_pin_used(void);

/* Counts each dlclose that the shim sees. The loader's own count takes its lock to read. */
void module_note_unload(void);
unsigned module_unload_count(void);

#endif
