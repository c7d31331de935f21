#include "shim/order/escapes.h"

#include "shim/order/blocks.h"
#include "shim/order/order.h"
#include "shim/registry/pointer.h"

enum {
    MAX_SEARCHED_BYTES = 16 << 20,
    PINNED_TABLE_BYTES = 4096,
    FOUND_CAPACITY = 64,
};

/* Tables need not be aligned at the source, but are at the destination. */
static void search(const char *bytes, size_t size)
{
    uintptr_t lowest, end, found[FOUND_CAPACITY];
    size_t count = 0;
    blocks_bounds(&lowest, &end);
    for (size_t at = 0; at + sizeof lowest <= size; at += sizeof lowest) {
        uintptr_t word;
        memcpy(&word, bytes + at, sizeof word);
        if (__builtin_expect(word - lowest >= end - lowest, 1))
            continue;
        found[count++] = word;
        if (count == FOUND_CAPACITY) {
            order_note_escapes(found, count);
            count = 0;
        }
    }
    if (count > 0)
        order_note_escapes(found, count);
}

static void search_copy(const struct hook_span *to, const struct hook_span *from)
{
    struct pointer_facts facts;
    if (!to->start || !from->start || !pointer_ask_driver(from->start, &facts) || facts.on_device)
        return;
    /* Reading managed memory would move it, or fault while a kernel runs. */
    bool is_readable = facts.kind == MEMORY_PAGEABLE || facts.kind == MEMORY_PINNED;
    size_t skipped = -(uintptr_t)to->start % sizeof(void *);
    if (!is_readable || from->width * from->height * from->depth > MAX_SEARCHED_BYTES) {
        order_note_unknown_addresses((uintptr_t)to->start);
        return;
    }
    for (size_t layer = 0; layer < from->depth && from->width > skipped; layer++) {
        const char *first = (const char *)from->start + layer * from->layer_pitch + skipped;
        for (size_t row = 0; row < from->height; row++)
            search(first + row * from->pitch, from->width - skipped);
    }
}

/* A kernel can read a table in pinned memory without any copy. */
static bool search_pinned(void *user, const struct access *access)
{
    (void)user;
    uintptr_t address = access->region.start;
    size_t left;
    struct pointer_facts facts;
    if (access->evidence != EVIDENCE_MEMBER && order_is_pinned(address, &left) &&
        pointer_ask_driver((const void *)address, &facts) && facts.kind == MEMORY_PINNED &&
        facts.base != 0)
        search((const char *)address, left < PINNED_TABLE_BYTES ? left : PINNED_TABLE_BYTES);
    return true;
}

void escapes_follow(const struct hook_call *call)
{
    if (call->event.kind == EVENT_KERNEL && blocks_any_pinned()) {
        accesses_visit(call, search_pinned, NULL);
    } else if (call->event.kind == EVENT_WRITE_VALUE) {
        order_note_escapes(&(uintptr_t){hook_word(call, ARG_UINT)}, 1);
    } else if (call->event.kind == EVENT_TRANSFER) {
        for (size_t i = 0; i < hook_transfer_count(call); i++) {
            struct hook_span to, from;
            hook_transfer(call, i, &to, &from);
            search_copy(&to, &from);
        }
    }
}

static bool may_be_on_host(const struct access *access)
{
    struct pointer_facts facts;
    return !pointer_ask_driver((const void *)access->region.start, &facts) || !facts.on_device;
}

void escapes_follow_node(const CUgraphNodeParams *node, struct node_action *action)
{
    for (size_t i = 0; i < action->accesses.count; i++) {
        const struct access *access = &action->accesses.items[i].access;
        size_t left;
        if (node->type == CU_GRAPH_NODE_TYPE_MEMCPY && access->use == USE_READ)
            action->uploads |= may_be_on_host(access);
        else if (node->type == CU_GRAPH_NODE_TYPE_KERNEL && access->evidence != EVIDENCE_MEMBER)
            action->opaque |= order_is_pinned(access->region.start, &left);
    }
    for (size_t i = 0; node->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP && i < node->memOp.count;
         i++) {
        const CUstreamBatchMemOpParams *operation = &node->memOp.paramArray[i];
        if (operation->operation == CU_STREAM_MEM_OP_WRITE_VALUE_64)
            order_note_escapes(&(uintptr_t){operation->writeValue.value64}, 1);
    }
}
