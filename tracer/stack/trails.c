/* Trails that share a key form a tree: where the stack leaves one, that turn and the key make the
 * key of the next to try. */
#include "tracer/stack/trails.h"

#include "tracer/stack/key_cache.h"

#include <stddef.h>

enum {
    MAX_TURNS = 16,
    MAX_IN_A_LIST = 8,
    MAX_BYTES = 8 << 20
};

/* Never changed or freed, so nobody needs a lock and a child can keep them. */
struct kept_trail {
    const struct stack *stack;
    struct kept_trail *next;
    struct trail trail; /* ends after its last word */
};

/* Not the heap, where each would lie on a page of its own. */
static _Alignas(struct kept_trail) char room[MAX_BYTES];
static atomic_size_t kept_bytes;

const struct stack *trails_find(const struct registers *start, uint64_t *key)
{
    for (int turns = 0;; turns++) {
        const struct kept_trail *kept = key_cache_find(*key);
        uint64_t turn = 0;
        if (kept && unwind_follows(start, &kept->trail, &turn))
            return kept->stack;
        if (turn == 0 || turns == MAX_TURNS)
            return NULL;
        *key = key_mix(*key, turn);
    }
}

static size_t size_of(const struct trail *trail)
{
    return offsetof(struct trail, words) + (size_t)trail->count * sizeof *trail->words;
}

static struct kept_trail *keep(const struct trail *trail, const struct stack *stack,
                               struct trail_list *list)
{
    size_t size = offsetof(struct kept_trail, trail) + size_of(trail);
    size_t at = kept_bytes < MAX_BYTES ? atomic_fetch_add(&kept_bytes, size) : MAX_BYTES;
    if (at + sizeof(struct kept_trail) > MAX_BYTES)
        return NULL;
    struct kept_trail *kept = (struct kept_trail *)(room + at);
    kept->stack = stack;
    memcpy(&kept->trail, trail, size_of(trail));
    kept->next = list->first;
    while (!atomic_compare_exchange_weak(&list->first, &kept->next, kept))
        continue;
    return kept;
}

static bool is_same(const struct trail *one, const struct trail *other)
{
    return one->count == other->count && !memcmp(one, other, size_of(one));
}

void trails_add(uint64_t key, const struct trail *trail, const struct stack *stack,
                struct trail_list *list)
{
    if (trail->count < 0)
        return;
    int length = 0;
    const struct kept_trail *kept = list->first;
    for (; kept && !is_same(&kept->trail, trail); kept = kept->next)
        length++;
    if (kept || (length < MAX_IN_A_LIST && (kept = keep(trail, stack, list))))
        key_cache_put(key, kept);
}
