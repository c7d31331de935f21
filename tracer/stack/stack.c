#include "tracer/stack/stack.h"

#include "shim/base/lock.h"
#include "shim/loader/module.h"
#include "tracer/stack/key_cache.h"
#include "tracer/stack/passthrough.h"
#include "tracer/stack/trails.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Once the whole stacks have had their share of memory, only the inner frames are kept. */
enum {
    BUCKET_BITS = 14,
    WHOLE_BYTES = 24 << 20,
    MAX_BYTES = 32 << 20,
    SHORT_FRAMES = 8,
    SHORT_SCRIPT_FRAMES = 4,
    PAGE_BITS = 12
};

struct kept {
    struct kept *next;
    uint64_t hash;
    struct stack stack;
    struct trail_list trails;
    int captured_count;   /* of the script frames that tell it from other stacks */
    const void *frames[]; /* then those, and then all of the script's */
};

/* Lists that only grow, and at their heads, so nobody needs a lock and a child can keep them. */
static _Atomic(struct kept *) buckets[1 << BUCKET_BITS];
static atomic_size_t kept_bytes;

static uint64_t hash_of(const struct stack *stack)
{
    uint64_t hash = 0;
    for (int i = 0; i < stack->count; i++)
        hash = (hash << 7 | hash >> 57) + (uintptr_t)stack->frames[i];
    for (int i = 0; i < stack->script_count; i++)
        hash = (hash << 7 | hash >> 57) + (uintptr_t)stack->script[i];
    return hash * 0x9e3779b97f4a7c15U;
}

static _Atomic(struct kept *) *bucket_of(uint64_t hash)
{
    return &buckets[hash >> (64 - BUCKET_BITS)];
}

static size_t size_of_frames(int count)
{
    return (size_t)count * sizeof(void *);
}

static struct kept *search(struct kept *kept, const struct stack *seen, uint64_t hash)
{
    for (; kept; kept = kept->next) {
        const struct stack *stack = &kept->stack;
        if (kept->hash == hash && stack->count == seen->count &&
            kept->captured_count == seen->script_count &&
            !memcmp(stack->frames, seen->frames, size_of_frames(seen->count)) &&
            !memcmp(kept->frames + stack->count, seen->script, size_of_frames(seen->script_count)))
            return kept;
    }
    return NULL;
}

/* An interpreter's own frames change as it optimises a script, so they are no part of a place. */
static uint64_t place_of(struct stack stack)
{
    if (stack.script_count > 0)
        stack.count = script_first_own_frame(stack.frames, stack.count);
    return hash_of(&stack);
}

static size_t size_of_kept(int frame_count)
{
    return sizeof(struct kept) + size_of_frames(frame_count);
}

static struct kept *copy_of(const struct stack *seen)
{
    const struct script_frame *script[STACK_MAX_SCRIPT_FRAMES];
    int script_count = script_describe(seen->frames, seen->count, seen->script, seen->script_count,
                                       script, STACK_MAX_SCRIPT_FRAMES);
    const void *lead = passthrough_skip(seen->frames, seen->count);
    lock_begin_holding(); /* the heap's */
    struct kept *kept = malloc(size_of_kept(seen->count + seen->script_count + script_count));
    lock_end_holding();
    if (!kept)
        return NULL;
    kept->stack = *seen;
    atomic_init(&kept->trails.first, NULL);
    kept->stack.lead = lead;
    kept->stack.frames = memcpy(kept->frames, seen->frames, size_of_frames(seen->count));
    void *end =
        mempcpy(kept->frames + seen->count, seen->script, size_of_frames(seen->script_count));
    kept->captured_count = seen->script_count;
    kept->stack.script = memcpy(end, script, size_of_frames(script_count));
    kept->stack.script_count = script_count;
    kept->stack.place = place_of(kept->stack);
    return kept;
}

static struct kept *find_or_keep(const struct stack *seen, size_t byte_limit)
{
    uint64_t hash = hash_of(seen);
    struct kept *head = atomic_load_explicit(bucket_of(hash), memory_order_acquire);
    struct kept *known = search(head, seen, hash);
    if (known || kept_bytes >= byte_limit)
        return known;
    struct kept *kept = copy_of(seen);
    if (!kept)
        return NULL;
    kept->hash = hash;
    kept->next = head;
    while (!atomic_compare_exchange_strong(bucket_of(hash), &kept->next, kept)) {
        known = search(kept->next, seen, hash);
        if (known) {
            free(kept);
            return known;
        }
    }
    kept_bytes += size_of_kept(seen->count + seen->script_count + kept->stack.script_count);
    return kept;
}

struct sight {
    struct stack seen;
    const void *frames[STACK_MAX_FRAMES];
    const struct script_frame *script[STACK_MAX_SCRIPT_FRAMES];
    struct trail trail;
};

static void look(const struct registers *start, const void *site, struct sight *sight)
{
    struct stack *seen = &sight->seen;
    *seen = (struct stack){.frames = sight->frames, .script = sight->script};
    seen->script_count = script_capture_python(sight->script, STACK_MAX_SCRIPT_FRAMES);
    enum unwind_end end = seen->script_count > 0 ? UNWIND_TO_PYTHON : UNWIND_TO_START;
    seen->count = unwind_from(start, site, end, sight->frames, STACK_MAX_FRAMES, &sight->trail);
    if (seen->script_count == 0 && (sight->script[0] = script_statement(seen->frames, seen->count)))
        seen->script_count = 1;
}

static struct kept *walk(const struct registers *start, const void *site, struct sight *sight)
{
    struct stack *seen = &sight->seen;
    look(start, site, sight);
    struct kept *kept = find_or_keep(seen, 0);
    if (kept)
        return kept;
    /* This may be the first stack of an interpreter. */
    script_notice(seen->frames, seen->count);
    if (seen->script_count == 0 && script_is_noticed())
        look(start, site, sight);
    kept = find_or_keep(seen, WHOLE_BYTES);
    if (kept)
        return kept;
    if (kept_bytes < WHOLE_BYTES)
        sight->trail.count = -1; /* the heap may have room for all of it next time */
    if (seen->count > SHORT_FRAMES)
        seen->count = SHORT_FRAMES;
    if (seen->script_count > SHORT_SCRIPT_FRAMES)
        seen->script_count = script_capture_python(sight->script, SHORT_SCRIPT_FRAMES);
    return find_or_keep(seen, MAX_BYTES);
}

__attribute__((noinline)) static const struct stack *
walk_and_remember(const struct registers *start, const void *site, uint64_t script, uint64_t key)
{
    struct sight sight;
    struct kept *kept = walk(start, site, &sight);
    /* The script's key changes when its interpreter is noticed. */
    if (kept && script != SCRIPT_NO_KEY && script == script_key())
        trails_add(key, &sight.trail, &kept->stack, &kept->trails);
    return kept ? &kept->stack : NULL;
}

const struct stack *stack_capture(const void *site)
{
    if (stack_of_site(site))
        return stack_of_site(site);
    struct registers start = unwind_own_registers();
    uint64_t script = script_key();
    /* Other code may have taken the place of some that was unloaded. */
    uint64_t code = start.pc ^ (uint64_t)module_unload_count() << 32;
    /* The depth tells most stacks apart. Threads differ in it by whole pages. */
    uint64_t key = key_mix((uintptr_t)site ^ start.sp << (64 - PAGE_BITS), script ^ code);
    const struct stack *stack = script == SCRIPT_NO_KEY ? NULL : trails_find(&start, &key);
    return stack ? stack : walk_and_remember(&start, site, script, key);
}
