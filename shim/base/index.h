/* An ordered map from a word to a pointer, for what each call looks up. Its keys lie side by side,
 * so a search reads a few cache lines where a tree reads one in each member. Not locked. */
#ifndef XTFIX_BASE_INDEX_H
#define XTFIX_BASE_INDEX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is an empty one. */
struct index {
    struct index_branch *branches; /* in order */
    size_t count, capacity;
};

/* The key must not be there, nor the value NULL. False when out of memory. */
bool index_insert(struct index *index, uintptr_t key, void *value);

/* Each of these returns a value, or NULL. */
void *index_remove(struct index *index, uintptr_t key);
void *index_find(const struct index *index, uintptr_t key);
void *index_at_most(const struct index *index, uintptr_t key);

/* Raises `key` to the one that it finds. */
void *index_at_least(const struct index *index, uintptr_t *key);

#endif
