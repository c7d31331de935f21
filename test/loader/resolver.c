/* A library whose IFUNC resolver looks functions up, which it does as the library is relocated. */
#include <dlfcn.h>

#include "test/loader/stand_in.h"

#if defined(__x86_64__)
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

static int found(void)
{
    return arrived("resolver", "found");
}

static int missed(void)
{
    return arrived("resolver", "missed");
}

static int (*choose(void))(void)
{
    void *versioned = dlvsym(RTLD_DEFAULT, "getpid", OLDEST_GLIBC);
    return versioned && dlsym(RTLD_NEXT, "getpid") == versioned ? found : missed;
}

static int chosen(void) __attribute__((ifunc("choose")));

int resolver_run(void)
{
    return chosen();
}
