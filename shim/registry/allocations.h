/* The allocations that the hooks saw, and a bounded history of those that were freed. */
#ifndef XTFIX_REGISTRY_ALLOCATIONS_H
#define XTFIX_REGISTRY_ALLOCATIONS_H

#include "shim/base/counters.h"
#include "shim/cuda/cuda.h"

#include <stddef.h>

enum memory_kind {
    MEMORY_PAGEABLE, /* or anything else that the driver does not know */
    MEMORY_PINNED,
    MEMORY_MANAGED,
    MEMORY_LEGACY,
    MEMORY_POOL,
    MEMORY_VMM,
};

/* Those who add up allocations. */
enum ledger {
    LEDGER_RECORDER,
    LEDGER_HOLDINGS,
    LEDGER_COUNT
};

struct allocation {
    uintptr_t base;
    size_t size;
    CUcontext context;
    const void *site; /* the return address of the allocating call */
    int thread : 24;  /* Linux has no id of more than 22 bits */
    enum memory_kind kind : 8;
    uint16_t accounts[LEDGER_COUNT]; /* 0, or what allocations_set_account() gave it */
};

struct freeing {
    const void *site;
    int thread;
    bool with_context; /* it went when its context was destroyed or reset */
};

void allocations_add(const struct allocation *allocation);

enum allocation_change {
    ALLOCATION_BOOKED,
    ALLOCATION_GONE,
    ALLOCATION_GONE_WITH_CONTEXT,
    ALLOCATION_REVIVED,
};

static inline bool allocation_is_gone(enum allocation_change change)
{
    return change == ALLOCATION_GONE || change == ALLOCATION_GONE_WITH_CONTEXT;
}

/* A ledger's listener hears of each change to an allocation that has an account in it, under a lock
 * of rank 4. Account 0 takes an allocation out, as if it were gone. */
typedef void (*allocation_listener)(unsigned account, size_t bytes, enum allocation_change change);
void allocations_listen(enum ledger ledger, allocation_listener listener);
void allocations_set_account(uintptr_t base, enum ledger ledger, unsigned account);

/* Moves a record to the history, and returns its size or else 0. Call it before the driver frees
 * the memory, since another thread can be given the address at once; revive the record if
 * the free fails. */
size_t allocations_retire(uintptr_t base, const struct freeing *freeing);
void allocations_revive(uintptr_t base);

/* Retires the adjoining VMM mappings that fill a range. */
void allocations_retire_mappings(uintptr_t base, size_t size, const struct freeing *freeing);

/* Retires the memory that dies with a context. */
void allocations_retire_context(CUcontext context, const struct freeing *freeing);

bool allocations_find(uintptr_t base, struct allocation *found);

/* Takes logarithmic time, and no lock for a word that is far from every allocation. */
bool allocations_find_containing(uintptr_t address, struct allocation *found);

/* The most recently freed allocation that held `address`. */
bool allocations_find_freed(uintptr_t address, struct allocation *found, struct freeing *freeing);

struct allocation_counts {
    long long added;
    long long retired;
};

/* Takes no lock. */
struct allocation_counts allocations_count(void);

static inline long long counter_total(enum counter counter)
{
    if (counter == COUNTER_ALLOCATIONS)
        return allocations_count().added;
    return counter == COUNTER_FREES ? allocations_count().retired : counter_read(counter);
}

#endif
