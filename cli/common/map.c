#include "cli/common/map.h"

#include "cli/common/message.h"

#define uthash_fatal(cause) message_die("%s", cause)
#include <uthash.h>

struct map_entry {
    UT_hash_handle hh;
    uint64_t value[]; /* followed by the key */
};

static struct map_entry *entry_of(const void *value)
{
    return (struct map_entry *)((char *)value - offsetof(struct map_entry, value));
}

static void *value_of(struct map_entry *entry)
{
    return entry ? entry->value : NULL;
}

void *map_find(const struct map *map, struct map_key key)
{
    struct map_entry *entry;
    HASH_FIND(hh, map->entries, key.bytes, key.size, entry);
    return value_of(entry);
}

void *map_obtain(struct map *map, struct map_key key, size_t value_size, bool *added)
{
    void *found = map_find(map, key);
    if (added)
        *added = !found;
    if (found)
        return found;
    struct map_entry *entry = must_allocate(sizeof *entry + value_size + key.size);
    const char *kept_key = memcpy((char *)entry->value + value_size, key.bytes, key.size);
    HASH_ADD_KEYPTR(hh, map->entries, kept_key, key.size, entry);
    return entry->value;
}

void map_remove(struct map *map, void *value)
{
    struct map_entry *entry = entry_of(value);
    HASH_DEL(map->entries, entry);
    free(entry);
}

void map_clear(struct map *map, void (*release)(void *value))
{
    struct map_entry *entry = map->entries;
    HASH_CLEAR(hh, map->entries);
    while (entry) {
        struct map_entry *next = entry->hh.next;
        if (release)
            release(entry->value);
        free(entry);
        entry = next;
    }
}

void map_sort(struct map *map, int (*compare)(const void *left, const void *right))
{
#define COMPARE_ENTRIES(left, right) compare(value_of(left), value_of(right))
    HASH_SORT(map->entries, COMPARE_ENTRIES);
#undef COMPARE_ENTRIES
}

size_t map_count(const struct map *map)
{
    return HASH_COUNT(map->entries);
}

void *map_first(const struct map *map)
{
    return value_of(map->entries);
}

void *map_next(const void *value)
{
    return value_of(entry_of(value)->hh.next);
}

static void key_add(struct key_builder *builder, const void *bytes, size_t size)
{
    if (builder->size + size > builder->capacity) {
        builder->capacity = 2 * (builder->size + size);
        builder->bytes = must_resize(builder->bytes, builder->capacity);
    }
    memcpy(builder->bytes + builder->size, bytes, size);
    builder->size += size;
}

void key_add_text(struct key_builder *builder, const char *text)
{
    key_add(builder, text, strlen(text) + 1);
}

void key_add_number(struct key_builder *builder, int64_t number)
{
    key_add(builder, &number, sizeof number);
}

struct map_key key_take(struct key_builder *builder)
{
    struct map_key key = {builder->bytes, builder->size};
    builder->size = 0;
    return key;
}
