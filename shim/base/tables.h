/* Hashes for fixed tables, and utlist set up to run inside someone else's process. */
#ifndef XTFIX_BASE_TABLES_H
#define XTFIX_BASE_TABLES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Every key is one pointer-sized word. */
static inline unsigned table_hash_word(const void *key)
{
    uint64_t word;
    memcpy(&word, key, sizeof word);
    word *= UINT64_C(0x9e3779b97f4a7c15);
    word ^= word >> 32;
    return (unsigned)((word * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

/* A place among 2 to the power of `bits`. Cheaper, for what every call looks up. */
static inline uintptr_t table_place(uintptr_t word, int bits)
{
    return word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

/* utlist asserts. */
#ifndef NDEBUG
#define NDEBUG
#endif

#include <utlist.h>

#endif
