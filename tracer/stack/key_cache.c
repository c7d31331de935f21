#include "tracer/stack/key_cache.h"

#include <stdbool.h>

_Alignas(64) struct key_cache_entry key_cache[KEY_CACHE_SETS][KEY_CACHE_WAYS];

/* Each block is mixed with its position and not with the blocks before, so the products overlap. */
uint64_t key_add_bytes(uint64_t key, const void *bytes, size_t size)
{
    const unsigned char *start = bytes;
    uint64_t block[2] = {0, 0};
    uint64_t sum = size, position = 0;
    for (size_t at = 0; at + sizeof block < size; at += sizeof block) {
        memcpy(block, start + at, sizeof block);
        position += UINT64_C(0xa0761d6478bd642f);
        sum += key_mix(block[0] ^ position, block[1] + position);
    }
    if (size >= sizeof block) {
        memcpy(block, start + size - sizeof block, sizeof block);
    } else if (size >= sizeof *block) {
        memcpy(&block[0], start, sizeof *block);
        memcpy(&block[1], start + size - sizeof *block, sizeof *block);
    } else {
        for (size_t i = 0; i < size; i++)
            block[0] = block[0] << 8 | start[i];
    }
    return key_mix(key, sum + key_mix(block[0], block[1]));
}

static bool holds_another_key(const struct key_cache_entry *entry, uint64_t key)
{
    const void *value = atomic_load_explicit(&entry->value, memory_order_relaxed);
    return value &&
           (atomic_load_explicit(&entry->check, memory_order_relaxed) ^ (uintptr_t)value) != key;
}

void key_cache_put(uint64_t key, const void *value)
{
    static atomic_uint evictions;
    struct key_cache_entry *set = key_cache[key % KEY_CACHE_SETS];
    unsigned way = 0;
    while (way < KEY_CACHE_WAYS && holds_another_key(&set[way], key))
        way++;
    /* Taking turns keeps two places that are in use from evicting each other for ever. */
    if (way == KEY_CACHE_WAYS)
        way = atomic_fetch_add_explicit(&evictions, 1, memory_order_relaxed) % KEY_CACHE_WAYS;
    atomic_store_explicit(&set[way].check, key ^ (uintptr_t)value, memory_order_relaxed);
    atomic_store_explicit(&set[way].value, value, memory_order_release);
}
