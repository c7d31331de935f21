/* The memory that a call's work touches. */
#ifndef XTFIX_CALL_ACCESSES_H
#define XTFIX_CALL_ACCESSES_H

#include "shim/call/kernel.h"
#include "shim/call/region.h"

/* In rising order of how well each explains a wrong result. */
enum use {
    USE_READ, /* for a kernel: a parameter that is a pointer to const points here */
    USE_ALLOCATE,
    USE_POINT, /* a kernel parameter points here; whether it reads or writes is unknown */
    USE_WRITE,
    USE_FREE,
};

/* How sure it is that the work touches the region, in falling order. */
enum evidence {
    EVIDENCE_EXACT,   /* a copy, a memset, a BLAS call */
    EVIDENCE_POINTER, /* a whole parameter that the kernel's name declares a pointer */
    EVIDENCE_WORD,    /* a whole 8-byte parameter of unknown type, as with extern "C" */
    EVIDENCE_MEMBER,  /* a word inside a structure, or a parameter that is declared a number */
};

struct access {
    struct region region;
    enum use use;
    enum evidence evidence;
    int parameter;    /* the index of the kernel's parameter, or -1 */
    bool only_output; /* no other parameter of the kernel could take its results */
    bool own_memory;  /* its graph allocates the memory, or has freed it, and judges it itself */
};

static inline bool access_is_same(const struct access *one, const struct access *other)
{
    return one->use == other->use && one->evidence == other->evidence &&
           one->only_output == other->only_output &&
           memcmp(&one->region, &other->region, sizeof one->region) == 0;
}

/* In place, since copying a structure just after filling it stalls the processor. */
static inline void access_set_word(struct access *access, const struct kernel_word *word)
{
    static const struct region one_byte = {.width = 1, .height = 1, .part = PART_ALL};
    access->region = one_byte;
    access->region.start = (uintptr_t)word->value;
    access->use = word->type == PARAMETER_POINTER_TO_CONST ? USE_READ : USE_POINT;
    access->evidence = word->type == PARAMETER_VALUE     ? EVIDENCE_MEMBER
                       : word->type == PARAMETER_UNKNOWN ? EVIDENCE_WORD
                                                         : EVIDENCE_POINTER;
    access->parameter = word->parameter;
    access->only_output = access->own_memory = false;
}

/* Returns true to go on. */
typedef bool (*access_visitor)(void *user, const struct access *access);

/* On entry, or for a call that has succeeded. A copy's write comes before its read. */
void accesses_visit(const struct hook_call *call, access_visitor visit, void *user);

/* For a node that the driver has accepted. False for a kernel whose parameters are not known. */
bool accesses_visit_node(const CUgraphNodeParams *node, access_visitor visit, void *user);

#endif
