#include "shim/xt/legacy.h"

#include "shim/base/counters.h"
#include "shim/base/settings.h"
#include "shim/base/thread.h"
#include "shim/cuda/driver.h"
#include "shim/registry/peers.h"
#include "shim/registry/pools.h"

/* Legacy memory would not have the access that the program gave other devices. */
static bool is_shared(CUmemoryPool pool, int device)
{
    struct access_rights rights = pools_rights(pool, driver_devices() & ~device_bit(device));
    return (rights.read | rights.unknown) != 0;
}

static bool may_replace(CUmemoryPool pool, const struct stream_info *stream)
{
    int device = stream->context.device;
    CUstreamCaptureStatus capture;
    if (DRIVER(cuStreamIsCapturing, stream->handle, &capture) != CUDA_SUCCESS ||
        capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return false;
    if (!pool && DRIVER(cuDeviceGetMemPool, &pool, device) != CUDA_SUCCESS)
        return false;
    /* Noted first, so that a grant by another thread is either seen here or finds the note. */
    return pools_is_plain(pool, device) && peers_note_legacy_pool(pool, device) &&
           !is_shared(pool, device);
}

/* A pool would reuse what was freed earlier on the stream. Legacy memory comes back only when the
 * stream is synchronised, which must not wait for ever. */
static bool reclaim_frees(CUstream stream)
{
    uint64_t started_ns = thread_now_ns();
    double limit = settings_longest_wait(&shim_settings);
    while (DRIVER(cuStreamQuery, stream) == CUDA_ERROR_NOT_READY) {
        if (!thread_wait_on(started_ns, limit))
            return false;
    }
    return DRIVER(cuStreamSynchronize, stream) == CUDA_SUCCESS;
}

CUdeviceptr legacy_allocate(CUmemoryPool pool, const struct stream_info *stream, size_t size)
{
    struct driver_scope scope;
    CUdeviceptr pointer = 0;
    if (size == 0 || driver_scope_open_in(&scope, stream->context.handle) != CUDA_SUCCESS)
        return 0;
    CUresult result = CUDA_ERROR_NOT_PERMITTED;
    if (may_replace(pool, stream))
        result = DRIVER(cuMemAlloc_v2, &pointer, size);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && reclaim_frees(stream->handle))
        result = DRIVER(cuMemAlloc_v2, &pointer, size);
    driver_scope_close(&scope);
    if (result != CUDA_SUCCESS)
        return 0;
    counter_bump(COUNTER_LEGACY);
    return pointer;
}
