#include "shim/registry/pools.h"

#include "shim/real/driver.h"

#include <pthread.h>
#include <stdlib.h>

struct entry {
    CUmemoryPool pool;
    int device;
    bool plain;
    struct entry *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries;

void pools_add(CUmemoryPool pool, const CUmemPoolProps *properties)
{
    pools_remove(pool); /* a new pool can have a destroyed one's handle */
    if (!properties || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return;
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return;
    bool plain = properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                 properties->handleTypes == CU_MEM_HANDLE_TYPE_NONE && properties->maxSize == 0 &&
                 properties->usage == 0;
    pthread_mutex_lock(&lock);
    *entry = (struct entry){pool, properties->location.id, plain, entries};
    entries = entry;
    pthread_mutex_unlock(&lock);
}

static struct entry **lock_link(CUmemoryPool pool)
{
    pthread_mutex_lock(&lock);
    struct entry **link = &entries;
    while (*link && (*link)->pool != pool)
        link = &(*link)->next;
    return link;
}

void pools_remove(CUmemoryPool pool)
{
    struct entry **link = lock_link(pool);
    struct entry *entry = *link;
    if (entry)
        *link = entry->next;
    pthread_mutex_unlock(&lock);
    free(entry);
}

static CUmemoryPool default_pool(int device)
{
    CUmemoryPool pool;
    return DRIVER(cuDeviceGetDefaultMemPool, &pool, device) == CUDA_SUCCESS ? pool : NULL;
}

bool pools_is_plain(CUmemoryPool pool, int device)
{
    const struct entry *entry = *lock_link(pool);
    bool plain = entry && entry->plain && entry->device == device;
    pthread_mutex_unlock(&lock);
    return plain || (pool && pool == default_pool(device));
}

static size_t idle_bytes(CUmemoryPool pool)
{
    cuuint64_t reserved;
    cuuint64_t used;
    if (!pool ||
        DRIVER(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved) !=
            CUDA_SUCCESS ||
        DRIVER(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used) !=
            CUDA_SUCCESS)
        return 0;
    return reserved > used ? reserved - used : 0;
}

size_t pools_idle_bytes(int device)
{
    size_t total = idle_bytes(default_pool(device));
    /* The lock keeps each pool from being destroyed while it is asked, which takes no time. */
    pthread_mutex_lock(&lock);
    for (const struct entry *entry = entries; entry; entry = entry->next) {
        if (entry->device == device)
            total += idle_bytes(entry->pool);
    }
    pthread_mutex_unlock(&lock);
    return total;
}

void pools_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    entries = NULL;
}
