#include "test/support/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "test/support/check.h"
#include "test/support/device.h"

const char *test_memory_name(enum test_memory kind)
{
    static const char *const names[] = {"pageable", "pinned", "managed", "legacy", "pool", "vmm"};
    return names[kind];
}

enum test_memory test_memory_by_name(const char *name)
{
    for (enum test_memory kind = 0; kind < TEST_MEMORY_KINDS; kind++)
        if (strcmp(name, test_memory_name(kind)) == 0)
            return kind;
    test_fail(__FILE__, __LINE__, "the argument names a kind of memory", 0);
}

bool test_memory_on_device(enum test_memory kind)
{
    return kind >= TEST_LEGACY;
}

static CUmemAllocationProp vmm_properties(int device)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

size_t test_vmm_granularity(int device)
{
    CUmemAllocationProp properties = vmm_properties(device);
    size_t granularity;
    CHECK_OK(
        cuMemGetAllocationGranularity(&granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    return granularity;
}

void test_vmm_map(CUdeviceptr address, size_t size, int device)
{
    CUmemAllocationProp properties = vmm_properties(device);
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CHECK_OK(cuMemCreate(&handle, size, &properties, 0));
    CHECK_OK(cuMemMap(address, size, 0, handle, 0));
    CHECK_OK(cuMemRelease(handle));
    CHECK_OK(cuMemSetAccess(address, size, &access, 1));
}

static size_t vmm_size(const struct test_buffer *buffer)
{
    size_t granularity = test_vmm_granularity(buffer->device);
    return (buffer->size + granularity - 1) / granularity * granularity;
}

static CUcontext context_on(int device)
{
    CUcontext primary = test_primary_context(device);
    CUdevice current;
    bool there = test_current_context() && !cuCtxGetDevice(&current) && current == device;
    return there ? test_current_context() : primary;
}

/* The legacy stream would wait for gated streams and break captures, so work gets its own. */
static CUstream work_begin(const struct test_buffer *buffer)
{
    CHECK_OK(cuCtxPushCurrent(buffer->context));
    return test_create_stream(CU_STREAM_NON_BLOCKING);
}

static void work_end(CUstream stream)
{
    CUcontext popped;
    CHECK_OK(cuStreamSynchronize(stream));
    CHECK_OK(cuStreamDestroy(stream));
    CHECK_OK(cuCtxPopCurrent(&popped));
}

struct test_buffer test_buffer_create(enum test_memory kind, int device, size_t size)
{
    struct test_buffer buffer = {.kind = kind, .device = device, .size = size};
    if (kind == TEST_PAGEABLE) {
        buffer.data = malloc(size);
        CHECK(buffer.data);
        return buffer;
    }
    buffer.context = context_on(device);
    CUstream stream = work_begin(&buffer);
    CUdeviceptr address = 0;
    if (kind == TEST_PINNED) {
        CHECK_OK(cuMemHostAlloc(&buffer.data, size, CU_MEMHOSTALLOC_PORTABLE));
    } else if (kind == TEST_MANAGED) {
        CHECK_OK(cuMemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL));
    } else if (kind == TEST_LEGACY) {
        CHECK_OK(cuMemAlloc(&address, size));
    } else if (kind == TEST_POOL) {
        CHECK_OK(cuMemAllocAsync(&address, size, stream));
    } else {
        CHECK_OK(cuMemAddressReserve(&address, vmm_size(&buffer), 0, 0, 0));
        test_vmm_map(address, vmm_size(&buffer), device);
    }
    if (address)
        buffer.data = (void *)address;
    work_end(stream);
    return buffer;
}

void test_buffer_destroy(struct test_buffer *buffer)
{
    if (buffer->kind == TEST_PAGEABLE) {
        free(buffer->data);
        return;
    }
    CUstream stream = work_begin(buffer);
    CUdeviceptr address = (CUdeviceptr)buffer->data;
    if (buffer->kind == TEST_PINNED) {
        CHECK_OK(cuMemFreeHost(buffer->data));
    } else if (buffer->kind == TEST_POOL) {
        CHECK_OK(cuMemFreeAsync(address, stream));
    } else if (buffer->kind == TEST_VMM) {
        CHECK_OK(cuMemUnmap(address, vmm_size(buffer)));
        CHECK_OK(cuMemAddressFree(address, vmm_size(buffer)));
    } else {
        CHECK_OK(cuMemFree(address));
    }
    work_end(stream);
}

void test_buffer_upload(const struct test_buffer *buffer, const void *source)
{
    if (!test_memory_on_device(buffer->kind)) {
        memcpy(buffer->data, source, buffer->size);
        return;
    }
    CUstream stream = work_begin(buffer);
    CHECK_OK(cuMemcpyHtoDAsync((CUdeviceptr)buffer->data, source, buffer->size, stream));
    work_end(stream);
}

void test_buffer_download(const struct test_buffer *buffer, void *target)
{
    if (!test_memory_on_device(buffer->kind)) {
        memcpy(target, buffer->data, buffer->size);
        return;
    }
    CUstream stream = work_begin(buffer);
    CHECK_OK(cuMemcpyDtoHAsync(target, (CUdeviceptr)buffer->data, buffer->size, stream));
    work_end(stream);
}
