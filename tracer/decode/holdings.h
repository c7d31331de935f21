/* Which calling stacks hold the process's memory, now and at each device's peak. From level 1. */
#ifndef XTFIX_TRACER_DECODE_HOLDINGS_H
#define XTFIX_TRACER_DECODE_HOLDINGS_H

#include "shim/registry/allocations.h"
#include "tracer/stack/origin.h"
#include "tracer/stack/site.h"
#include "tracer/stack/stack.h"

/* What a stack has allocated of one kind on one device. It lasts as long as the process. */
struct holder {
    int id;
    enum memory_kind kind;
    int device; /* NO_DEVICE for host and managed memory */
    enum call_origin origin;
    const struct stack *stack; /* NULL for Xt, for the shim, and for stacks beyond the limit */
    /* The stack's frames, named when it first allocated: by the exit a module may be unloaded, and
     * a signal handler may be exiting from inside malloc. */
    const struct trace_site *sites;
    atomic_bool is_introduced; /* to the log */
};

struct amount {
    uint64_t bytes;
    uint64_t blocks;
};

struct holding {
    struct holder *holder;
    uint64_t allocations;
    struct amount live;
    struct amount with_context; /* never freed, and gone with its context */
    uint64_t bytes_at_peak;     /* of its device */
};

struct device_use {
    uint64_t bytes;
    uint64_t peak_bytes;
};

struct holdings {
    struct device_use uses[MAX_DEVICES + 1]; /* by device + 1 */
    size_t mapped_bytes;
    int count;
    struct holding items[]; /* those that hold something, or did at the peak */
};

struct new_block {
    uintptr_t key; /* its address, or for VMM memory its handle */
    size_t size;
    enum memory_kind kind;
    int device;
    enum call_origin origin;
    const struct stack *stack;
};

/* The registry tells when the memory goes, but for VMM memory. */
void holdings_start(void);
void holdings_add(const struct new_block *block);

/* The size of the last allocation that this thread has ended, or 0; and forgets that. */
size_t holdings_take_freed(int *device);

/* Call the first before the driver releases the handle, since another thread can be given it at
 * once. The second follows on the same thread. */
void holdings_begin_release(uintptr_t handle);
void holdings_end_release(bool succeeded);

/* VMM memory is held until its handle is released and its last mapping is gone. */
void holdings_map(uintptr_t address, size_t size, uintptr_t handle);
void holdings_unmap(uintptr_t address, size_t size);

uint64_t holdings_bytes_on(int device);

/* The figures of one moment; NULL if nothing was ever allocated. Neither uses malloc. */
struct holdings *holdings_copy(void);
void holdings_release(struct holdings *holdings);

#endif
