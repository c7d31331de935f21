/* Measures whether a copy from one GPU to another arrives. The driver's word is not enough: some
 * hosts advertise peer access, and then drop the data. */
#include <string.h>

#include "cli/common/emit.h"
#include "cli/doctor/gpu.h"
#include "cli/doctor/outcome.h"
#include "cli/doctor/probes.h"

enum {
    WORDS = 1 << 18,
    BYTES = WORDS * sizeof(uint32_t),
};

const char *const route_setting_names[ROUTE_SETTING_COUNT] = {
    "routes_without_peer_access",
    "routes_with_peer_access",
    "routes_into_granted_pools",
};

/* Either end may issue a copy, and the two need not take the same way. */
static const char *copy_pattern(int issuer, int from, int to, CUmemoryPool pool)
{
    static uint32_t sent[WORDS];
    static uint32_t received[WORDS];
    static uint32_t seed;
    for (size_t i = 0; i < WORDS; i++)
        sent[i] = ++seed * 2654435761U;
    memset(received, 0, BYTES);

    gpu_use(from);
    CUdeviceptr source = gpu_allocate(NULL, BYTES);
    gpu_upload(source, sent, BYTES);
    gpu_use(to);
    CUdeviceptr destination = gpu_allocate(pool, BYTES);
    gpu_upload(destination, received, BYTES);

    gpu_use(issuer);
    CUresult result = CU(cuMemcpyAsync)(destination, source, BYTES, NULL);
    if (result == CUDA_SUCCESS)
        result = CU(cuStreamSynchronize)(NULL);
    if (result != CUDA_SUCCESS)
        return gpu_result_name(result);

    gpu_use(to);
    CU_OK(cuMemcpyDtoH_v2, received, destination, BYTES);
    CU_OK(cuMemFree_v2, destination);
    gpu_use(from);
    CU_OK(cuMemFree_v2, source);
    return memcmp(sent, received, BYTES) == 0 ? ROUTE_OK : ROUTE_LOSES_DATA;
}

static const char *measure(enum route_setting setting, int from, int to)
{
    if (setting != ROUTE_PEER_ACCESS_OFF && !gpu_can_reach(from, to))
        return ROUTE_UNAVAILABLE;
    CUmemoryPool pool = NULL;
    if (setting == ROUTE_GRANTED_POOL) {
        if (!gpu_attribute(to, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED))
            return ROUTE_UNAVAILABLE;
        gpu_use(to);
        pool = gpu_create_pool(to);
        CUresult result = gpu_grant(pool, from);
        if (result != CUDA_SUCCESS)
            return gpu_result_name(result);
    }
    const char *outcome = copy_pattern(from, from, to, pool);
    if (strcmp(outcome, ROUTE_OK) == 0)
        outcome = copy_pattern(to, from, to, pool);
    if (pool)
        CU(cuMemPoolDestroy)(pool);
    return outcome;
}

void routes_measure(enum route_setting setting)
{
    static const char *outcomes[MAX_DEVICES * MAX_DEVICES];
    size_t measured = 0;
    int count = gpu_device_count();
    if (setting == ROUTE_PEER_ACCESS_ON)
        gpu_enable_all_peers();
    for (int from = 0; from < count; from++) {
        for (int to = 0; to < count; to++) {
            if (from != to)
                outcomes[measured++] = measure(setting, from, to);
        }
    }

    emit_begin(false);
    emit_text("outcome", OUTCOME_RIGHT);
    emit_array("routes");
    for (size_t i = 0; i < measured; i++)
        emit_text(NULL, outcomes[i]);
    emit_array_end();
    emit_end();
}
