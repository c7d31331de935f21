/* Another tool's dlsym, which finds the real one in the way that $INTERPOSER_ASKS names. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "test/loader/stand_in.h"

#ifdef __x86_64__
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

static void *find_real(void)
{
    const char *way = getenv("INTERPOSER_ASKS");
    if (!way || strcmp(way, "next") == 0)
        return dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    if (strcmp(way, "default") == 0)
        return dlvsym(RTLD_DEFAULT, "dlsym", FIRST_GLIBC);
    void *glibc = dlopen("libdl.so.2", RTLD_LAZY);
    if (strcmp(way, "handle") == 0)
        return dlvsym(glibc, "dlsym", FIRST_GLIBC);
    /* Out of any other interposer's sight, like reading glibc's symbol table. */
    __typeof__(&dlvsym) ask = (__typeof__(&dlvsym))dlvsym(glibc, "dlvsym", FIRST_GLIBC);
    return ask(glibc, "dlsym", FIRST_GLIBC);
}

void *dlsym(void *handle, const char *name)
{
    static void *(*real)(void *, const char *);
    if (!real)
        real = (void *(*)(void *, const char *))find_real();
    if (strcmp(name, "cublasXtDgemm") == 0 && handle != RTLD_NEXT)
        arrived("interposer", "dlsym");
    if (!getenv("INTERPOSER_BECOMES_CALLER"))
        return real(handle, name);
    void *volatile found = real(handle, name);
    return found;
}
