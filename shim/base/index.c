#include "shim/base/index.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAF_CAPACITY = 32
};

/* Holds the keys from its node's up to the next leaf's, and is never empty. */
struct leaf {
    struct tree_node node;
    int count;
    uintptr_t keys[LEAF_CAPACITY];
    void *values[LEAF_CAPACITY];
};

static struct leaf *leaf_of(struct tree_node *node)
{
    return TREE_MEMBER(node, struct leaf, node);
}

static struct leaf *leaf_for(const struct index *index, uintptr_t key)
{
    return leaf_of(tree_at_most(&index->leaves, 0, key));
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

static struct leaf *add_leaf(struct index *index, uintptr_t key)
{
    struct leaf *leaf = malloc(sizeof *leaf);
    if (!leaf)
        return NULL;
    leaf->count = 0;
    tree_insert(&index->leaves, &leaf->node, 0, key);
    return leaf;
}

/* Returns the half that `key` belongs in. */
static struct leaf *split(struct index *index, struct leaf *lower, uintptr_t key)
{
    const int half = LEAF_CAPACITY / 2;
    struct leaf *upper = add_leaf(index, lower->keys[half]);
    if (!upper)
        return NULL;
    move_pairs(upper, 0, lower, half);
    lower->count = upper->count = half;
    return key < upper->keys[0] ? lower : upper;
}

bool index_insert(struct index *index, uintptr_t key, void *value)
{
    struct leaf *leaf = leaf_for(index, key);
    if (!leaf)
        leaf = add_leaf(index, 0);
    else if (leaf->count == LEAF_CAPACITY)
        leaf = split(index, leaf, key);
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
    struct leaf *leaf = leaf_for(index, key);
    int at = leaf ? count_below(leaf, key) : 0;
    if (!leaf || !has_at(leaf, at, key))
        return NULL;
    void *value = leaf->values[at];
    move_pairs(leaf, at, leaf, at + 1);
    if (--leaf->count == 0) {
        tree_remove(&index->leaves, &leaf->node);
        free(leaf);
    }
    return value;
}

void *index_find(const struct index *index, uintptr_t key)
{
    const struct leaf *leaf = leaf_for(index, key);
    int at = leaf ? count_below(leaf, key) : 0;
    return leaf && has_at(leaf, at, key) ? leaf->values[at] : NULL;
}

void *index_at_most(const struct index *index, uintptr_t key)
{
    const struct leaf *leaf = leaf_for(index, key);
    if (!leaf)
        return NULL;
    int at = count_below(leaf, key);
    at += has_at(leaf, at, key);
    if (at > 0)
        return leaf->values[at - 1];
    leaf = leaf->node.key.item > 0 ? leaf_for(index, leaf->node.key.item - 1) : NULL;
    return leaf ? leaf->values[leaf->count - 1] : NULL;
}

void *index_at_least(const struct index *index, uintptr_t *key)
{
    const struct leaf *leaf = leaf_for(index, *key);
    int at = leaf ? count_below(leaf, *key) : 0;
    if (!leaf || at == leaf->count) {
        leaf = *key < UINTPTR_MAX ? leaf_of(tree_at_least(&index->leaves, 0, *key + 1)) : NULL;
        at = 0;
    }
    if (!leaf)
        return NULL;
    *key = leaf->keys[at];
    return leaf->values[at];
}
