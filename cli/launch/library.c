#include "cli/launch/library.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/common/text.h"
#include "cli/launch/elf.h"

#define LIBRARY_NAME "libxtfix.so"

char *library_command_path(void)
{
    /* When the dynamic loader is started by hand, it is the executable and has no interpreter. */
    char *path = getauxval(AT_BASE) ? realpath("/proc/self/exe", NULL) : NULL;
    if (!path)
        path = realpath(program_invocation_name, NULL);
    if (!path)
        message_die("cannot find this command's own file: %s", strerror(errno));
    return path;
}

static char *search(void)
{
    static const char *const folders[] = {
        ".", "../" XTFIX_LIBDIR, "../lib", "../lib64", "../lib/" XTFIX_TRIPLET,
    };
    char *home = library_command_path();
    *strrchr(home, '/') = '\0';
    char *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(folders); i++) {
        char *candidate = must_format("%s/%s/" LIBRARY_NAME, home, folders[i]);
        found = realpath(candidate, NULL);
        free(candidate);
    }
    if (!found)
        found = realpath(XTFIX_PREFIX "/" XTFIX_LIBDIR "/" LIBRARY_NAME, NULL);
    if (!found)
        message_die(LIBRARY_NAME " is not in %s, in a lib folder beside it, or in " XTFIX_PREFIX
                                 "/" XTFIX_LIBDIR "; name it with --library",
                    home);
    free(home);
    return found;
}

/* The loader passes over a library that it cannot use, and the job would run unprotected. */
static void require_preloadable(const char *path)
{
    struct elf_facts facts;
    int error = elf_inspect(path, ELF_SYMBOLS, &facts);
    if (error)
        message_die("%s: %s", path, strerror(error));
    if (facts.format == ELF_FOREIGN)
        message_die("%s is built for another architecture", path);
    if (!facts.defines_xtfix)
        message_die("%s is not the xtfix library", path);

    const char *name = strrchr(path, '/') + 1;
    bool has_token = strstr(path, "$ORIGIN") || strstr(path, "$LIB") || strstr(path, "$PLATFORM") ||
                     strstr(path, "${");
    if (strchr(path, ':') || strchr(name, ' ') || (strchr(path, ' ') && strchr(path, ';')) ||
        has_token)
        message_die("LD_PRELOAD cannot hold the path %s, because the loader gives a meaning to "
                    "colons, spaces and $NAME; move or copy the library to a plainer path",
                    path);
}

char *library_find(const char *chosen)
{
    char *path = chosen ? realpath(chosen, NULL) : search();
    if (!path)
        message_die("--library %s: %s", chosen, strerror(errno));
    require_preloadable(path);
    return path;
}

/* Sets `variable` to the two lists joined, either of which may be NULL or empty. */
static void set_joined(const char *variable, const char *first, const char *second)
{
    first = first ? first : "";
    second = second ? second : "";
    char *joined = must_format("%s%s%s", first, *first && *second ? ":" : "", second);
    if (setenv(variable, joined, 1) != 0)
        message_die("cannot set %s: %s", variable, strerror(errno));
    free(joined);
}

void library_remove_from_preload(const char *path)
{
    const char *preload = getenv("LD_PRELOAD");
    if (!preload)
        return;
    char *entries = must_copy(preload);
    unsetenv("LD_PRELOAD");
    char *rest;
    for (char *entry = strtok_r(entries, ": ", &rest); entry; entry = strtok_r(NULL, ": ", &rest)) {
        if (!text_starts_with(basename(entry), LIBRARY_NAME) && strcmp(entry, path) != 0)
            set_joined("LD_PRELOAD", getenv("LD_PRELOAD"), entry);
    }
    free(entries);
}

void library_preload(const char *path)
{
    /* Two copies would each repair and log every call. */
    library_remove_from_preload(path);
    if (strchr(path, ' ')) {
        /* A space ends an entry of LD_PRELOAD, but not one of the search path. */
        const char *name = strrchr(path, '/') + 1;
        char *folder = must_format("%.*s", (int)(name - 1 - path), path);
        set_joined("LD_LIBRARY_PATH", folder, getenv("LD_LIBRARY_PATH"));
        free(folder);
        path = name;
    }
    set_joined("LD_PRELOAD", getenv("LD_PRELOAD"), path);
}
