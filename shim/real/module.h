/* Finds functions in the loaded libraries by reading their symbol tables. Unlike dlsym this sees
 * libraries opened RTLD_LOCAL, and leaves the caller's dlerror alone. */
#ifndef XTFIX_REAL_MODULE_H
#define XTFIX_REAL_MODULE_H

#include <stdbool.h>

/* The first definition of `name` in a library loaded after the shim, or NULL. With a `version`, a
 * library that gives the name another version is passed over. */
void *module_find_next(const char *name, const char *version);

/* The definition of `name` in the library that holds the address `inside`, or NULL. */
void *module_find_beside(const void *inside, const char *name);

/* The definition of `name` in the first library whose soname starts with `soname`, or NULL. */
void *module_find_in(const char *soname, const char *name);

bool module_is_shim(const void *address);

/* Notes that the shim keeps a pointer into the library that holds `address`. */
void module_mark_used(const void *address);

/* Stops the libraries in use from being unloaded. Clears dlerror. */
void module_pin_used(void);

#endif
