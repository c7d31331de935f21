/* Tells, with no lock, that an address is far from every range that was ever added. Most host
 * pointers, and most words that are no pointers, are. */
#ifndef XTFIX_BASE_ADDRESS_FILTER_H
#define XTFIX_BASE_ADDRESS_FILTER_H

#include "shim/base/tables.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FILTER_ZONE_BITS = 27,
    FILTER_HASH_BITS = 13
};

/* All zeros is an empty one. */
struct address_filter {
    _Atomic uint64_t words[(1 << FILTER_HASH_BITS) / 64];
};

static inline bool address_filter_may_hold(const struct address_filter *filter, uintptr_t address)
{
    uintptr_t bit = table_place(address >> FILTER_ZONE_BITS, FILTER_HASH_BITS);
    return filter->words[bit / 64] >> bit % 64 & 1;
}

static inline void address_filter_add(struct address_filter *filter, uintptr_t start, size_t size)
{
    uintptr_t last = (start + size) >> FILTER_ZONE_BITS;
    for (uintptr_t zone = start >> FILTER_ZONE_BITS; zone <= last; zone++) {
        uintptr_t bit = table_place(zone, FILTER_HASH_BITS);
        if (!address_filter_may_hold(filter, zone << FILTER_ZONE_BITS))
            filter->words[bit / 64] |= UINT64_C(1) << bit % 64;
    }
}

#endif
