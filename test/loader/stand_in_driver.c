/* A driver with a few functions in several variants, which only say that they were called. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#include "test/loader/stand_in.h"

enum {
    PER_THREAD = 2,
    NOT_FOUND = 500
};

/* X(name, variant, first version, flags), the newest last. */
#define VARIANTS(X)                                                                                \
    X(cuCtxCreate, _v2, 3020, 0)                                                                   \
    X(cuCtxCreate, _v3, 11040, 0)                                                                  \
    X(cuCtxCreate, _v4, 12050, 0)                                                                  \
    X(cuCtxSynchronize, , 2000, 0)                                                                 \
    X(cuCtxSynchronize, _v2, 13000, 0)                                                             \
    X(cuMemAllocAsync, , 11020, 0)                                                                 \
    X(cuMemAllocAsync, _ptsz, 11020, PER_THREAD)                                                   \
    X(cuMemAllocAsync, _v9, 99000, 0)                                                              \
    X(cuMemcpyHtoD, _v2, 3020, 0)                                                                  \
    X(cuMemcpyHtoD, _v2_ptds, 7000, PER_THREAD)                                                    \
    X(cuModuleLoad, , 2000, 0)

#define X(name, variant, since, flags)                                                             \
    int name##variant(void)                                                                        \
    {                                                                                              \
        return arrived("driver", #name #variant);                                                  \
    }
VARIANTS(X)
#undef X

/* The real one looks functions up too. */
int cuInit(void)
{
    return dlsym(RTLD_DEFAULT, "cuCtxSynchronize") ? arrived("driver", "cuInit") : NOT_FOUND;
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags);

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status)
{
    static const struct {
        const char *name;
        void *function;
        int since;
        uint64_t flags;
    } variants[] = {{"cuGetProcAddress", (void *)cuGetProcAddress, 11030, 0},
                    {"cuGetProcAddress", (void *)cuGetProcAddress_v2, 12000, 0},
#define X(name, variant, since, flags) {#name, (void *)name##variant, since, flags},
                    VARIANTS(X)};
    *function = NULL;
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) {
        if (strcmp(variants[i].name, name) == 0 && variants[i].since <= version &&
            (variants[i].flags & ~flags) == 0)
            *function = variants[i].function;
    }
    if (status)
        *status = *function == NULL;
    return 0;
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    cuGetProcAddress_v2(name, function, version, flags, NULL);
    return *function ? 0 : NOT_FOUND;
}
