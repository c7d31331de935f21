/* Virtual memory management: reserved addresses, physical memory, and mappings between them. */
#include "test/sim/driver/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

/* The bytes are a shared mapping, so that they can appear at several addresses. */
struct physical {
    void *memory;
    size_t bytes;
    CUmemAllocationProp properties;
    void *handle;
    int references; /* mappings, and the program's own */
    int retains;
};

static const char physical_kind;
static void *reservations;

const struct span *vmm_reservation(CUdeviceptr address)
{
    return span_find(&reservations, address, 1);
}

static bool is_whole_pages(size_t bytes)
{
    return bytes && bytes % DEVICE_PAGE == 0;
}

DRIVER_ENTRY(cuMemGetAllocationGranularity, , 10020, NEEDS_INIT, (size_t *, granularity),
             (const CUmemAllocationProp *, properties), (CUmemAllocationGranularity_flags, option))
{
    REQUIRE(properties && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    return STORE(granularity, DEVICE_PAGE);
}

/* The address that the caller asks for is a hint, as with the real driver. */
DRIVER_ENTRY(cuMemAddressReserve, , 10020, NEEDS_INIT, (CUdeviceptr *, out), (size_t, bytes),
             (size_t, alignment), (CUdeviceptr, hint), (unsigned long long, flags))
{
    (void)hint;
    REQUIRE(out && is_whole_pages(bytes) && !(alignment & (alignment - 1)) && flags == 0);
    size_t slack = alignment > DEVICE_PAGE ? alignment : 0;
    CUdeviceptr taken = bytes < SIZE_MAX - slack ? arena_take(ZONE_VMM, bytes + slack) : 0;
    if (!taken)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUdeviceptr start = slack ? round_up(taken, slack) : taken;
    if (start > taken)
        arena_give(ZONE_VMM, taken, start - taken);
    if (slack)
        arena_give(ZONE_VMM, start + bytes, taken + slack - start);
    struct span *reservation = process_allocate(sizeof *reservation);
    *reservation = (struct span){start, bytes};
    span_insert(&reservations, reservation);
    *out = start;
    return CUDA_SUCCESS;
}

DRIVER_ENTRY(cuMemAddressFree, , 10020, NEEDS_INIT, (CUdeviceptr, start), (size_t, bytes))
{
    struct span *reservation = span_find(&reservations, start, 1);
    REQUIRE(reservation && reservation->start == start && reservation->bytes == bytes);
    REQUIRE(!allocation_overlapping(start, bytes));
    span_remove(&reservations, reservation);
    free(reservation);
    arena_give(ZONE_VMM, start, bytes);
    return CUDA_SUCCESS;
}

DRIVER_ENTRY(cuMemCreate, , 10020, NEEDS_INIT, (CUmemGenericAllocationHandle *, out),
             (size_t, bytes), (const CUmemAllocationProp *, properties),
             (unsigned long long, flags))
{
    REQUIRE(out && is_whole_pages(bytes) && properties && flags == 0);
    if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(device_check(properties->location.id));
    TRY(capacity_take(properties->location.id, bytes));
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        process_die("cannot map physical memory");
    struct physical *physical = process_allocate(sizeof *physical);
    *physical =
        (struct physical){memory, bytes, *properties, handle_open(&physical_kind, physical), 1, 1};
    *out = (uintptr_t)physical->handle;
    return CUDA_SUCCESS;
}

static void physical_release(struct physical *physical)
{
    if (--physical->references > 0)
        return;
    capacity_give(physical->properties.location.id, physical->bytes);
    munmap(physical->memory, physical->bytes);
    handle_close(physical->handle);
    free(physical);
}

static CUresult physical_find(CUmemGenericAllocationHandle handle, struct physical **physical)
{
    *physical = handle_find(&physical_kind, as_pointer(handle));
    return *physical && (*physical)->retains ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER_ENTRY(cuMemRelease, , 10020, NEEDS_INIT, (CUmemGenericAllocationHandle, handle))
{
    struct physical *physical;
    TRY(physical_find(handle, &physical));
    physical->retains--;
    physical_release(physical);
    return CUDA_SUCCESS;
}

static struct allocation *find_mapping(CUdeviceptr address)
{
    struct allocation *mapping = allocation_find(address);
    return mapping && mapping->kind == KIND_VMM ? mapping : NULL;
}

DRIVER_ENTRY(cuMemRetainAllocationHandle, , 11000, NEEDS_INIT,
             (CUmemGenericAllocationHandle *, out), (void *, address))
{
    const struct allocation *mapping = find_mapping((uintptr_t)address);
    REQUIRE(mapping && out);
    mapping->physical->retains++;
    mapping->physical->references++;
    *out = (uintptr_t)mapping->physical->handle;
    return CUDA_SUCCESS;
}

DRIVER_ENTRY(cuMemGetAllocationPropertiesFromHandle, , 10020, NEEDS_INIT,
             (CUmemAllocationProp *, properties), (CUmemGenericAllocationHandle, handle))
{
    struct physical *physical;
    TRY(physical_find(handle, &physical));
    return STORE(properties, physical->properties);
}

DRIVER_ENTRY(cuMemMap, , 10020, NEEDS_INIT, (CUdeviceptr, start), (size_t, bytes), (size_t, offset),
             (CUmemGenericAllocationHandle, handle), (unsigned long long, flags))
{
    struct physical *physical;
    TRY(physical_find(handle, &physical));
    REQUIRE(is_whole_pages(start) && is_whole_pages(bytes) && flags == 0);
    if (offset || bytes != physical->bytes)
        return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(vmm_reservation(start) && vmm_reservation(start + bytes - 1));
    REQUIRE(!allocation_overlapping(start, bytes));

    /* With an old size of 0, mremap makes a second mapping of the same pages. */
    if (mremap(physical->memory, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, arena_view(start)) ==
        MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    physical->references++;
    struct allocation *mapping;
    struct allocation model = {.span = {start, bytes},
                               .kind = KIND_VMM,
                               .device = physical->properties.location.id,
                               .physical = physical};
    return allocation_create(&model, &mapping);
}

static CUresult check_whole_mappings(CUdeviceptr start, size_t bytes)
{
    CUdeviceptr address = start;
    while (address - start < bytes) {
        const struct allocation *mapping = find_mapping(address);
        REQUIRE(mapping && mapping->span.start == address);
        address += mapping->span.bytes;
    }
    return bytes && address - start == bytes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

DRIVER_ENTRY(cuMemUnmap, , 10020, NEEDS_INIT, (CUdeviceptr, start), (size_t, bytes))
{
    TRY(check_whole_mappings(start, bytes));
    if (mmap(arena_view(start), bytes, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
        process_die("cannot unmap physical memory");
    for (struct allocation *mapping; (mapping = allocation_overlapping(start, bytes));) {
        physical_release(mapping->physical);
        allocation_destroy(mapping);
    }
    return CUDA_SUCCESS;
}

static CUresult set_access(struct allocation *mapping, const CUmemAccessDesc *request)
{
    int device = request->location.id;
    REQUIRE(request->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    TRY(device_check(device));
    if (request->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE)
        mapping->access &= ~(1U << device);
    else if (device == mapping->device || device_can_peer(device, mapping->device))
        mapping->access |= 1U << device;
    else
        return explain(CUDA_ERROR_INVALID_DEVICE, "Device %d is no peer of the mapping's", device);
    return CUDA_SUCCESS;
}

DRIVER_ENTRY(cuMemSetAccess, , 10020, NEEDS_INIT, (CUdeviceptr, start), (size_t, bytes),
             (const CUmemAccessDesc *, requests), (size_t, count))
{
    REQUIRE(requests && count);
    TRY(check_whole_mappings(start, bytes));
    for (CUdeviceptr address = start; address - start < bytes;) {
        struct allocation *mapping = find_mapping(address);
        for (size_t i = 0; i < count; i++)
            TRY(set_access(mapping, &requests[i]));
        address += mapping->span.bytes;
    }
    return CUDA_SUCCESS;
}

DRIVER_ENTRY(cuMemGetAccess, , 10020, NEEDS_INIT, (unsigned long long *, flags),
             (const CUmemLocation *, location), (CUdeviceptr, address))
{
    const struct allocation *allocation = allocation_find(address);
    REQUIRE(allocation && location && location->type == CU_MEM_LOCATION_TYPE_DEVICE);
    TRY(device_check(location->id));
    bool reaches = allocation->kind == KIND_VMM && allocation->access >> location->id & 1;
    return STORE(flags,
                 reaches ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE);
}
