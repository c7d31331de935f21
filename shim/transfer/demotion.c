#include "shim/transfer/demotion.h"

#include <stdatomic.h>

#ifdef __x86_64__
#include <cpuid.h>

enum {
    CACHE_LINE = 64,
    FEATURES_LEAF = 7,
    HAS_CLDEMOTE = 1 << 25,
};

/* In a virtual machine the question takes microseconds, so it is put once. */
static bool can_demote(void)
{
    static atomic_int answer; /* 1 for no, 2 for yes */
    unsigned a, b, features, d;
    if (answer == 0)
        answer = 1 + (__get_cpuid_count(FEATURES_LEAF, 0, &a, &b, &features, &d) &&
                      features & HAS_CLDEMOTE);
    return answer == 2;
}

static void demote(const char *start, size_t size)
{
    /* cldemote (%rdi), which older assemblers do not know. */
    for (size_t at = 0; at < size; at += CACHE_LINE)
        __asm__ volatile(".byte 0x0f, 0x1c, 0x07" ::"D"(start + at));
}
#else
static bool can_demote(void)
{
    return false;
}

static void demote(const char *start, size_t size)
{
    (void)start;
    (void)size;
}
#endif

void demotion_add(struct demotion_list *list, const char *start, size_t size)
{
    unsigned at = list->end++ % DEMOTION_PIECES;
    list->pieces[at].start = start;
    list->pieces[at].size = size;
    list->count += list->count < DEMOTION_PIECES;
}

bool demotion_do_one(struct demotion_list *list)
{
    if (list->count == 0 || !can_demote())
        return false;
    unsigned at = --list->end % DEMOTION_PIECES;
    list->count--;
    demote(list->pieces[at].start, list->pieces[at].size);
    return true;
}
