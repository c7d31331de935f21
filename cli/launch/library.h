/* Finds libxtfix.so and puts it into, or takes it out of, this process's LD_PRELOAD. */
#ifndef XTFIX_CLI_LIBRARY_H
#define XTFIX_CLI_LIBRARY_H

/* The absolute path of this command, to be freed. */
char *library_command_path(void);

/* The absolute path, to be freed, of `chosen` or, if that is NULL, of the library that came with
 * this command. Dies unless it is a library that can be preloaded. */
char *library_find(const char *chosen);

/* Other entries keep their order and stay first: a sanitizer's runtime must. */
void library_preload(const char *path);
void library_remove_from_preload(const char *path);

#endif
