/* What the driver tells about a pointer. */
#include "test/sim/driver/memory.h"

#include <stddef.h>
#include <string.h>

/* type is 0 when the driver does not know the pointer. */
struct description {
    CUcontext context;
    unsigned type;
    CUdeviceptr device_pointer, host_pointer;
    unsigned long long id;
    unsigned managed, mapped, ipc_capable, access;
    int device;
    struct span range, mapping;
    CUmemoryPool pool;
    unsigned long long handle_types;
};

static struct description describe_unknown(CUdeviceptr address)
{
    const struct span *reservation = vmm_reservation(address);
    return (struct description){.device = CU_DEVICE_INVALID,
                                .host_pointer = address,
                                .range = reservation ? *reservation : (struct span){0}};
}

/* The mapping is the whole pages that hold the allocation. */
static struct span mapping_of(const struct allocation *allocation)
{
    size_t page = allocation_on_device(allocation) ? DEVICE_PAGE : 4096;
    CUdeviceptr start = allocation->span.start / page * page;
    return (struct span){start,
                         round_up(allocation->span.start + allocation->span.bytes, page) - start};
}

static struct description describe(CUdeviceptr address)
{
    const struct allocation *allocation = allocation_find(address);
    if (!allocation)
        return describe_unknown(address);
    const struct context *current = context_current();
    bool reachable = !current || allocation_reachable(allocation, current);
    struct description description = {
        .context = allocation->context ? allocation->context->handle : NULL,
        .type = allocation->kind >= KIND_PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .device_pointer = reachable ? address : 0,
        .host_pointer = allocation_on_device(allocation) || allocation->physical ? 0 : address,
        .id = allocation->id,
        .managed = allocation->kind == KIND_MANAGED,
        .mapped = 1,
        .ipc_capable = allocation->kind == KIND_LEGACY,
        .access = reachable ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE : 0,
        .device = allocation->device,
        .range = allocation->physical ? *vmm_reservation(address) : allocation->span,
        .mapping = mapping_of(allocation),
        .pool = pool_handle(allocation->pool),
        .handle_types = allocation->pool ? allocation->pool->handle_types : 0,
    };
    if (allocation->kind == KIND_HOST_POOL)
        description.range.start = 0;
    return description;
}

#define FIELD(attribute, member)                                                                   \
    [CU_POINTER_ATTRIBUTE_##attribute] = {offsetof(struct description, member),                    \
                                          sizeof(__typeof__(((struct description *)0)->member))}

static const struct field {
    size_t offset, bytes;
} fields[] = {
    FIELD(CONTEXT, context),
    FIELD(MEMORY_TYPE, type),
    FIELD(DEVICE_POINTER, device_pointer),
    FIELD(HOST_POINTER, host_pointer),
    FIELD(SYNC_MEMOPS, managed),
    FIELD(BUFFER_ID, id),
    FIELD(IS_MANAGED, managed),
    FIELD(DEVICE_ORDINAL, device),
    FIELD(IS_LEGACY_CUDA_IPC_CAPABLE, ipc_capable),
    FIELD(RANGE_START_ADDR, range.start),
    FIELD(RANGE_SIZE, range.bytes),
    FIELD(MAPPED, mapped),
    FIELD(ALLOWED_HANDLE_TYPES, handle_types),
    FIELD(ACCESS_FLAGS, access),
    FIELD(MEMPOOL_HANDLE, pool),
    FIELD(MAPPING_SIZE, mapping.bytes),
    FIELD(MAPPING_BASE_ADDR, mapping.start),
};

static CUresult read_field(const struct description *description, CUpointer_attribute attribute,
                           void *value)
{
    if (attribute >= COUNT_OF(fields) || !fields[attribute].bytes)
        return EXPLAIN(CUDA_ERROR_INVALID_VALUE, "Unknown pointer attribute %d", attribute);
    REQUIRE(value);
    memcpy(value, (const char *)description + fields[attribute].offset, fields[attribute].bytes);
    return CUDA_SUCCESS;
}

DRIVER_ENTRY(cuPointerGetAttribute, , 4000, NEEDS_INIT, (void *, value),
             (CUpointer_attribute, attribute), (CUdeviceptr, address))
{
    struct description description = describe(address);
    REQUIRE(description.type);
    REQUIRE(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || description.host_pointer);
    REQUIRE(attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || description.device_pointer);
    return read_field(&description, attribute, value);
}

DRIVER_ENTRY(cuPointerGetAttributes, , 7000, NEEDS_INIT, (unsigned, count),
             (CUpointer_attribute *, attributes), (void **, values), (CUdeviceptr, address))
{
    REQUIRE(count && attributes && values);
    struct description description = describe(address);
    for (unsigned i = 0; i < count; i++)
        TRY(read_field(&description, attributes[i], values[i]));
    return CUDA_SUCCESS;
}

DRIVER_ENTRY(cuMemGetAddressRange, _v2, 3020, NEEDS_CONTEXT, (CUdeviceptr *, start),
             (size_t *, bytes), (CUdeviceptr, address))
{
    const struct allocation *allocation = allocation_find(address);
    if (!allocation ||
        (allocation->kind != KIND_LEGACY && !allocation_reachable(allocation, context_current())))
        return CUDA_ERROR_NOT_FOUND;
    if (start)
        *start = allocation->span.start;
    if (bytes)
        *bytes = allocation->span.bytes;
    return CUDA_SUCCESS;
}

DRIVER_ENTRY(cuIpcGetMemHandle, , 4010, NEEDS_CONTEXT, (CUipcMemHandle *, handle),
             (CUdeviceptr, address))
{
    const struct allocation *allocation = allocation_find(address);
    REQUIRE(handle);
    if (!allocation || allocation->kind != KIND_LEGACY)
        return EXPLAIN(CUDA_ERROR_INVALID_VALUE, "Only cuMemAlloc memory has an IPC handle");
    *handle = (CUipcMemHandle){0};
    memcpy(handle->reserved, &allocation->id, sizeof allocation->id);
    return CUDA_SUCCESS;
}
