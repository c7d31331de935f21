#include "shim/stage/buffer.h"

#include "shim/process/settings.h"
#include "shim/real/driver.h"
#include "shim/registry/pools.h"

size_t stage_room(int device)
{
    size_t free_bytes;
    size_t total_bytes;
    if (DRIVER(cuMemGetInfo_v2, &free_bytes, &total_bytes) != CUDA_SUCCESS)
        return 0;
    free_bytes += pools_idle_bytes(device);
    if (!shim_settings.has_memory_limit)
        return free_bytes / 2;
    return shim_settings.memory_limit < free_bytes ? shim_settings.memory_limit : free_bytes;
}

void stage_release(void *memory, CUstream stream)
{
    if (!memory)
        return;
    if (DRIVER(cuMemFreeAsync, (CUdeviceptr)memory, stream) != CUDA_SUCCESS)
        (void)DRIVER(cuMemFree_v2, (CUdeviceptr)memory);
    else
        (void)DRIVER_INSIST(cuStreamSynchronize, stream);
}
