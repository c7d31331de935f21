#include "shim/base/index.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAF_CAPACITY = 32
};

struct leaf {
    int count; /* never 0 */
    uintptr_t keys[LEAF_CAPACITY];
    void *values[LEAF_CAPACITY];
};

/* Its leaf has the keys from `from` up to the next branch's. The first has all lower ones too. */
struct index_branch {
    uintptr_t from;
    struct leaf *leaf;
};

/* NULL if the index is empty. */
static struct index_branch *branch_for(const struct index *index, uintptr_t key)
{
    struct index_branch *branch = index->branches;
    for (size_t left = index->count; left > 1; left -= left / 2)
        branch += branch[left / 2].from <= key ? left / 2 : 0;
    return index->count > 0 ? branch : NULL;
}

/* Counting lets the lines load together, where halving would wait for each. */
static int count_below(const struct leaf *leaf, uintptr_t key)
{
    int below = 0;
    for (int i = 0; i < leaf->count; i++)
        below += leaf->keys[i] < key;
    return below;
}

static bool has_at(const struct leaf *leaf, int at, uintptr_t key)
{
    return at < leaf->count && leaf->keys[at] == key;
}

static void move_pairs(struct leaf *to, int to_at, const struct leaf *from, int from_at)
{
    size_t count = (size_t)(from->count - from_at);
    memmove(&to->keys[to_at], &from->keys[from_at], count * sizeof *to->keys);
    memmove(&to->values[to_at], &from->values[from_at], count * sizeof *to->values);
}

/* Moves the branches. NULL when out of memory. */
static struct leaf *add_leaf(struct index *index, size_t at, uintptr_t from)
{
    if (index->count == index->capacity) {
        size_t capacity = 2 * index->capacity + 4;
        struct index_branch *more = realloc(index->branches, capacity * sizeof *more);
        if (!more)
            return NULL;
        *index = (struct index){more, index->count, capacity};
    }
    struct leaf *leaf = malloc(sizeof *leaf);
    if (!leaf)
        return NULL;
    struct index_branch *branch = &index->branches[at];
    memmove(branch + 1, branch, (index->count++ - at) * sizeof *branch);
    *branch = (struct index_branch){from, leaf};
    leaf->count = 0;
    return leaf;
}

/* The leaf that has room for the key. */
static struct leaf *make_room(struct index *index, uintptr_t key)
{
    const int half = LEAF_CAPACITY / 2;
    const struct index_branch *branch = branch_for(index, key);
    if (!branch)
        return add_leaf(index, 0, 0);
    struct leaf *lower = branch->leaf;
    if (lower->count < LEAF_CAPACITY)
        return lower;
    struct leaf *upper = add_leaf(index, (size_t)(branch - index->branches) + 1, lower->keys[half]);
    if (!upper)
        return NULL;
    move_pairs(upper, 0, lower, half);
    lower->count = upper->count = half;
    return key < upper->keys[0] ? lower : upper;
}

bool index_insert(struct index *index, uintptr_t key, void *value)
{
    struct leaf *leaf = make_room(index, key);
    if (!leaf)
        return false;
    int at = count_below(leaf, key);
    move_pairs(leaf, at + 1, leaf, at);
    leaf->keys[at] = key;
    leaf->values[at] = value;
    leaf->count++;
    return true;
}

void *index_remove(struct index *index, uintptr_t key)
{
    struct index_branch *branch = branch_for(index, key);
    int at = branch ? count_below(branch->leaf, key) : 0;
    if (!branch || !has_at(branch->leaf, at, key))
        return NULL;
    struct leaf *leaf = branch->leaf;
    void *value = leaf->values[at];
    move_pairs(leaf, at, leaf, at + 1);
    if (--leaf->count == 0) {
        size_t later = (size_t)(index->branches + --index->count - branch);
        memmove(branch, branch + 1, later * sizeof *branch);
        free(leaf);
    }
    return value;
}

void *index_find(const struct index *index, uintptr_t key)
{
    const struct index_branch *branch = branch_for(index, key);
    int at = branch ? count_below(branch->leaf, key) : 0;
    return branch && has_at(branch->leaf, at, key) ? branch->leaf->values[at] : NULL;
}

void *index_at_most(const struct index *index, uintptr_t key)
{
    const struct index_branch *branch = branch_for(index, key);
    if (!branch)
        return NULL;
    int count = count_below(branch->leaf, key);
    count += has_at(branch->leaf, count, key);
    if (count == 0 && branch > index->branches)
        count = (--branch)->leaf->count;
    return count > 0 ? branch->leaf->values[count - 1] : NULL;
}

void *index_at_least(const struct index *index, uintptr_t *key)
{
    const struct index_branch *branch = branch_for(index, *key);
    if (!branch)
        return NULL;
    int at = count_below(branch->leaf, *key);
    if (at == branch->leaf->count) {
        if (++branch == index->branches + index->count)
            return NULL;
        at = 0;
    }
    *key = branch->leaf->keys[at];
    return branch->leaf->values[at];
}
