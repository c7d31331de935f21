#include "tracer/stack/unwind.h"

#include "shim/base/lock.h"
#include "shim/base/tables.h"
#include "tracer/stack/frame_rule.h"

#include <errno.h>
#include <link.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For what reads other functions' frames, or shares a rule. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "alignment")))

enum {
    RULE_BITS = 15,
    MAX_PROBES = 16,
    MAX_OWN_FRAMES = 24,
    SMALLEST_PAGE = 4096,
    LONGEST_GAP = 256 * SMALLEST_PAGE,
};

struct range {
    uintptr_t start, end;
};

/* An address never leaves its slot. Another module can be loaded in the place of one that was
 * unloaded, so a rule holds only while its stamp matches the number of unloads. */
static struct cached_rule {
    _Alignas(32) _Atomic uintptr_t address;
    _Atomic uint32_t stamp;
    struct frame_rule rule;
} slots[1 << RULE_BITS];

/* What is known to be readable of the stack that this thread was last on. */
static SHIM_THREAD_LOCAL struct range readable;

struct walk {
    struct registers frame;
    uintptr_t first_sp;
    uintptr_t fp_place;   /* where the frame pointer was saved; 0 while it is the first one */
    struct range earlier; /* `readable` before this walk */
    uint32_t stamp;
    enum unwind_end end;
    struct trail *trail;
};

/* The slot that has the address or can take it. NULL if there is none. */
static struct cached_rule *slot_of(uintptr_t address)
{
    uintptr_t home = table_place(address, RULE_BITS);
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        struct cached_rule *slot = &slots[(home + probe) % (1 << RULE_BITS)];
        uintptr_t owner = atomic_load_explicit(&slot->address, memory_order_relaxed);
        if (owner == 0 && atomic_compare_exchange_strong(&slot->address, &owner, address))
            return slot;
        if (__builtin_expect(owner == address, 1))
            return slot;
    }
    return NULL;
}

/* Threads may write a rule while others read it. All of them have the address on their stacks, so
 * its module stays, and they write the same bytes. With no slot left it is looked up each time. */
UNCHECKED static struct frame_rule rule_at(uintptr_t address, uint32_t stamp)
{
    struct cached_rule *slot = slot_of(address);
    if (slot && atomic_load_explicit(&slot->stamp, memory_order_acquire) == stamp)
        return slot->rule;
    struct frame_rule rule = frame_rule_find(address);
    if (slot) {
        slot->rule = rule;
        slot->stamp = stamp;
    }
    return rule;
}

/* The kernel reads the word to compare it, and then wakes and moves no waiter. */
static bool kernel_can_read(uintptr_t address)
{
    int caller_errno = errno;
    bool can = syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &readable, 0) == 0 ||
               errno == EAGAIN;
    errno = caller_errno;
    return can;
}

/* Extends the known range up to an address near it. `earlier` is the range before this walk, which
 * lies just above if the stack has grown since. */
static bool prove_readable(uintptr_t address, const struct range *earlier)
{
    if (address - readable.end > LONGEST_GAP)
        return kernel_can_read(address);
    while (readable.end <= address) {
        if (readable.end == earlier->start)
            readable.end = earlier->end;
        else if (kernel_can_read(readable.end))
            readable.end += SMALLEST_PAGE;
        else
            return false;
    }
    return true;
}

/* 0 if it cannot be read. */
UNCHECKED static uintptr_t read_word(struct walk *walk, uintptr_t address)
{
    bool is_known = address >= readable.start && address < readable.end;
    if (address % sizeof address == 0 && (is_known || prove_readable(address, &walk->earlier)))
        return *(const uintptr_t *)address;
    walk->trail->count = -1;
    return 0;
}

static inline uintptr_t without_signature(uintptr_t return_address)
{
#if defined(__aarch64__)
    /* xpaclri, which does nothing where pointers are not signed. */
    register uintptr_t link __asm__("x30") = return_address;
    __asm__("hint #7" : "+r"(link));
    return link;
#else
    return return_address;
#endif
}

static void add_to_trail(struct walk *walk, uintptr_t address, uintptr_t word, bool is_distance)
{
    struct trail *trail = walk->trail;
    uintptr_t index = (address - walk->first_sp) / sizeof address;
    uintptr_t value = is_distance ? word - walk->first_sp : word;
    if ((unsigned)trail->count >= TRAIL_MAX_WORDS || index >> TRAIL_INDEX_BITS ||
        value >> TRAIL_VALUE_BITS)
        trail->count = -1;
    else
        trail->words[trail->count++] = (struct trail_word){value, is_distance, index};
}

/* Most code keeps other things in that register, so it joins the trail only when it is used. */
static uintptr_t use_fp(struct walk *walk)
{
    uintptr_t distance = walk->frame.fp - walk->first_sp;
    if (walk->fp_place)
        add_to_trail(walk, walk->fp_place, walk->frame.fp, true);
    else if (distance < UINT32_MAX)
        walk->trail->own_fp = (uint32_t)distance + 1;
    else
        walk->trail->count = -1;
    return walk->frame.fp;
}

static uintptr_t place_of(struct walk *walk, enum frame_base base, int32_t offset, uintptr_t cfa)
{
    uintptr_t from = base == FRAME_FROM_CFA  ? cfa
                     : base == FRAME_FROM_SP ? walk->frame.sp
                                             : use_fp(walk);
    return from + (uintptr_t)offset;
}

static uintptr_t find_cfa(struct walk *walk, const struct frame_rule *rule)
{
    uintptr_t place = place_of(walk, rule->cfa_base, rule->cfa_offset, 0);
    if (!rule->cfa_is_saved)
        return place;
    uintptr_t cfa = read_word(walk, place);
    add_to_trail(walk, place, cfa, true);
    return cfa;
}

/* False at the last frame. */
static bool step(struct walk *walk)
{
    struct registers *frame = &walk->frame;
    struct frame_rule rule = rule_at(frame->pc, walk->stamp);
    if (rule.return_base == FRAME_NOT_SAVED || (rule.runs_python && walk->end == UNWIND_TO_PYTHON))
        return false;
    uintptr_t cfa = find_cfa(walk, &rule);
    /* A signal handler may have a stack of its own. */
    if (cfa <= frame->sp && !rule.is_signal)
        return false;
    uintptr_t place = place_of(walk, rule.return_base, rule.return_offset, cfa);
    uintptr_t return_address = without_signature(read_word(walk, place));
    add_to_trail(walk, place, return_address, false);
    if (rule.fp_base != FRAME_NOT_SAVED) {
        walk->fp_place = place_of(walk, rule.fp_base, rule.fp_offset, cfa);
        frame->fp = read_word(walk, walk->fp_place);
    }
    frame->sp = cfa;
    /* An instruction that was interrupted is given as if it were a call. */
    frame->pc = return_address + rule.is_signal;
    /* No code has the top bit set, and a site with it would stand for a stack. */
    return (intptr_t)frame->pc >= SMALLEST_PAGE;
}

static int read_unload_count(struct dl_phdr_info *module, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = module->dlpi_subs;
    return 1;
}

int unwind_from(const struct registers *start, const void *first, enum unwind_end end,
                const void **frames, int limit, struct trail *trail)
{
    unsigned long long unloads = 0;
    locks_held++; /* the loader's; this also keeps a signal handler's calls from `readable` */
    dl_iterate_phdr(read_unload_count, &unloads);
    struct walk walk = {*start, start->sp, 0, readable, (uint32_t)unloads + 1, end, trail};
    if (start->sp < readable.start || start->sp >= readable.end) {
        readable.start = start->sp - start->sp % SMALLEST_PAGE;
        readable.end = readable.start + SMALLEST_PAGE;
    }
    trail->count = 0;
    trail->own_fp = 0;
    int count = 0, own_frames = 0;
    do {
        if (count > 0 || walk.frame.pc == (uintptr_t)first)
            frames[count++] = (const void *)walk.frame.pc;
        else
            own_frames++;
    } while (count < limit && own_frames <= MAX_OWN_FRAMES && step(&walk));
    locks_held--;
    frames[0] = first;
    return count > 0 ? count : 1;
}

int unwind_stack(const void *first, enum unwind_end end, const void **frames, int limit)
{
    struct registers start = unwind_own_registers();
    struct trail trail;
    return unwind_from(&start, first, end, frames, limit, &trail);
}

/* It stops at the first difference, so it reads no word that a walk would not. */
UNCHECKED bool unwind_follows(const struct registers *start, const struct trail *trail,
                              uint64_t *turn)
{
    const uintptr_t *stack = (const uintptr_t *)start->sp;
    struct range known = readable;
    *turn = 0;
    if (start->sp < known.start || start->sp >= known.end)
        return false;
    if (trail->own_fp && start->fp - start->sp + 1 != trail->own_fp) {
        *turn = (start->fp - start->sp) | 1;
        return false;
    }
    uintptr_t readable_words = (known.end - start->sp) / sizeof *stack;
    for (int i = 0; i < trail->count; i++) {
        struct trail_word word = trail->words[i];
        if (word.index >= readable_words)
            return false;
        uintptr_t value =
            word.is_distance ? stack[word.index] - start->sp : without_signature(stack[word.index]);
        if (value != word.value) {
            *turn = value ^ (uint64_t)(i + 1) << TRAIL_VALUE_BITS;
            return false;
        }
    }
    return true;
}
