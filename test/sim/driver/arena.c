/* The address space of device memory: one mapping that faults when touched, and a hidden twin of
 * it that holds the bytes. */
#include "test/sim/driver/memory.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <utlist.h>

enum {
    SIZE_CLASSES = 64
};

struct gap {
    struct span span;
    struct gap *prev, *next;
};

static struct zone_gaps {
    void *by_address;
    struct gap *by_size[SIZE_CLASSES];
} zones[ZONE_COUNT];

static struct span arena;
static char *backing;

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    if (a->start < b->start)
        return b->start - a->start < a->bytes ? 0 : -1;
    return a->start - b->start < b->bytes ? 0 : 1;
}

void span_insert(void **set, struct span *span)
{
    if (!tsearch(span, set, compare_spans))
        process_die("the host is out of memory");
}

void span_remove(void **set, struct span *span)
{
    tdelete(span, set, compare_spans);
}

void *span_find(void *const *set, CUdeviceptr start, size_t bytes)
{
    void *const *node = tfind(&(struct span){start, bytes}, set, compare_spans);
    return node ? *node : NULL;
}

static int size_class(size_t bytes)
{
    return SIZE_CLASSES - 1 - __builtin_clzll(bytes);
}

static void gap_add(struct zone_gaps *gaps, struct span span)
{
    struct gap *gap = process_allocate(sizeof *gap);
    gap->span = span;
    span_insert(&gaps->by_address, &gap->span);
    DL_PREPEND(gaps->by_size[size_class(span.bytes)], gap);
}

static void gap_remove(struct zone_gaps *gaps, struct gap *gap)
{
    span_remove(&gaps->by_address, &gap->span);
    DL_DELETE(gaps->by_size[size_class(gap->span.bytes)], gap);
    free(gap);
}

/* A gap that only grows or shrinks keeps its place among the addresses. */
static void gap_resize(struct zone_gaps *gaps, struct gap *gap, struct span span)
{
    DL_DELETE(gaps->by_size[size_class(gap->span.bytes)], gap);
    gap->span = span;
    DL_PREPEND(gaps->by_size[size_class(span.bytes)], gap);
}

char *map_unreserved(void *fixed, size_t bytes, int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (fixed ? MAP_FIXED : 0);
    void *memory = mmap(fixed, bytes, protection, flags, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, bytes, MADV_DONTDUMP);
    return memory;
}

/* A zone is larger than all the devices, to leave room for gaps and for pending frees. */
CUresult arena_create(void)
{
    size_t zone_bytes = (size_t)1 << 30;
    for (int device = 0; device < settings()->devices; device++)
        zone_bytes += round_up(settings()->memory[device] / 2 * 3, DEVICE_PAGE);
    size_t bytes = zone_bytes * ZONE_COUNT;
    char *visible = map_unreserved(NULL, bytes + DEVICE_PAGE, PROT_NONE);
    backing = map_unreserved(NULL, bytes, PROT_READ | PROT_WRITE);
    if (!visible || !backing)
        return EXPLAIN(CUDA_ERROR_OUT_OF_MEMORY, "Cannot reserve %zu bytes of addresses", bytes);
    arena = (struct span){round_up((uintptr_t)visible, DEVICE_PAGE), bytes};
    for (size_t zone = 0; zone < ZONE_COUNT; zone++)
        gap_add(&zones[zone], (struct span){arena.start + zone * zone_bytes, zone_bytes});
    return CUDA_SUCCESS;
}

/* Only a few gaps of a class are tried, since any gap of a larger class fits. */
static struct gap *find_gap(const struct zone_gaps *gaps, size_t bytes)
{
    for (int size = size_class(bytes); size < SIZE_CLASSES; size++) {
        struct gap *gap = gaps->by_size[size];
        for (int tries = 0; gap && tries < 16; tries++, gap = gap->next)
            if (gap->span.bytes >= bytes)
                return gap;
    }
    return NULL;
}

CUdeviceptr arena_take(enum zone zone, size_t bytes)
{
    struct zone_gaps *gaps = &zones[zone];
    struct gap *gap = find_gap(gaps, bytes);
    if (!gap)
        return 0;
    struct span span = gap->span;
    if (span.bytes > bytes)
        gap_resize(gaps, gap, (struct span){span.start + bytes, span.bytes - bytes});
    else
        gap_remove(gaps, gap);
    return span.start;
}

static void return_pages(CUdeviceptr start, size_t bytes)
{
    CUdeviceptr first = round_up(start, DEVICE_PAGE);
    CUdeviceptr last = (start + bytes) / DEVICE_PAGE * DEVICE_PAGE;
    if (first < last)
        madvise(arena_view(first), last - first, MADV_DONTNEED);
}

void arena_give(enum zone zone, CUdeviceptr start, size_t bytes)
{
    return_pages(start, bytes);
    struct zone_gaps *gaps = &zones[zone];
    struct gap *after = span_find(&gaps->by_address, start + bytes, 1);
    struct gap *before = span_find(&gaps->by_address, start - 1, 1);
    struct span span = {start, bytes + (after ? after->span.bytes : 0)};
    if (before)
        span = (struct span){before->span.start, before->span.bytes + span.bytes};
    if (before && after)
        gap_remove(gaps, after);
    if (before || after)
        gap_resize(gaps, before ? before : after, span);
    else
        gap_add(gaps, span);
}

bool arena_contains(CUdeviceptr address)
{
    return address - arena.start < arena.bytes;
}

void *arena_view(CUdeviceptr address)
{
    if (arena_contains(address))
        return backing + (address - arena.start);
    void *view = vmm_view(address);
    return view ? view : as_pointer(address);
}
