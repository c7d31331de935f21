/* A library that calls cuBLAS. */
#include <dlfcn.h>
#include <string.h>

#include "test/loader/stand_in.h"

int whoami(void)
{
    return arrived("plugin", "whoami");
}

/* A look-up with this library as the caller; `volatile` keeps it from being a tail call. */
void *plugin_find(const char *scope, const char *name)
{
    void *handle = strcmp(scope, "default") == 0 ? RTLD_DEFAULT
                   : strcmp(scope, "next") == 0  ? RTLD_NEXT
                                                 : dlopen(scope, RTLD_LAZY);
    void *volatile found = dlsym(handle, name);
    return found;
}

#ifdef LINKS_NOTHING
int plugin_run(void)
{
    return call_with_zeros(plugin_find("libcublas.so.13", "cublasXtDgemm"));
}
#else
int cublasXtDgemm(long, long, long, long, long, long, long, long, long, long, long, long, long,
                  long);
int cublasXtSgemm(void);

int plugin_run(void)
{
    return cublasXtDgemm(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
}

#ifdef HAS_TABLE
static void *volatile table[] = {(void *)cublasXtSgemm};

int plugin_run_from_table(void)
{
    return call_with_zeros(table[0]);
}

int plugin_choose_own_function(void)
{
    table[0] = (void *)whoami;
    return 0;
}

int plugin_choose_dgemm(void)
{
    table[0] = (void *)cublasXtDgemm;
    return 0;
}
#endif
#endif
