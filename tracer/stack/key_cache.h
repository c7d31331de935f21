/* From a 64-bit hash of a place in the program to what has been kept for it: a script's frame, or a
 * trail. It has a fixed size, and no lock. */
#ifndef XTFIX_TRACER_STACK_KEY_CACHE_H
#define XTFIX_TRACER_STACK_KEY_CACHE_H

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

enum {
    KEY_CACHE_SETS = 4096,
    KEY_CACHE_WAYS = 4
};

/* The key is stored xor the value, so that the halves of two threads' writes match no key. */
struct key_cache_entry {
    _Atomic uint64_t check;
    _Atomic(const void *) value;
};

extern struct key_cache_entry key_cache[KEY_CACHE_SETS][KEY_CACHE_WAYS];

static inline uint64_t key_mix(uint64_t a, uint64_t b)
{
    __uint128_t product =
        (__uint128_t)(a ^ UINT64_C(0x9e3779b97f4a7c15)) * (b ^ UINT64_C(0xd1b54a32d192ed03));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t key_add_bytes(uint64_t key, const void *bytes, size_t size);

/* NULL if the key is not there. */
static inline const void *key_cache_find(uint64_t key)
{
    struct key_cache_entry *set = key_cache[key % KEY_CACHE_SETS];
    for (int i = 0; i < KEY_CACHE_WAYS; i++) {
        const void *value = atomic_load_explicit(&set[i].value, memory_order_acquire);
        if ((atomic_load_explicit(&set[i].check, memory_order_relaxed) ^ (uintptr_t)value) == key)
            return value;
    }
    return NULL;
}

void key_cache_put(uint64_t key, const void *value);

#endif
