/* Another tool's dlsym, which finds the real one as such tools do. */
#include <dlfcn.h>
#include <string.h>

#include "test/loader/stand_in.h"

#ifdef __x86_64__
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

void *dlsym(void *handle, const char *name)
{
    static void *(*real)(void *, const char *);
    if (!real)
        real = (void *(*)(void *, const char *))dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    if (strcmp(name, "cublasXtDgemm") == 0 && handle != RTLD_NEXT)
        arrived("interposer", "dlsym");
    return real(handle, name);
}
