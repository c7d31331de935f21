/* Operands that a selected device cannot reach. Every device is selected, and C has many tiles. */
#include <stdlib.h>
#include <string.h>

#include "test/scenarios/scenario.h"

enum {
    ORDER = 512,
    BLOCK = 64
};

static cublasXtHandle_t tiled_handle(void)
{
    cublasXtHandle_t handle = test_xt_create_on_all();
    CHECK_OK(cublasXtSetBlockDim(handle, BLOCK));
    return handle;
}

/* MEMORY[@DEVICE] */
static struct test_buffer buffer_at(const char *place, size_t size)
{
    char *name = strndup(place, strcspn(place, "@"));
    const char *device = strchr(place, '@');
    enum test_memory kind = test_memory_by_name(name);
    free(name);
    return test_buffer_create(kind, device ? (int)strtol(device + 1, NULL, 10) : 0, size);
}

static struct test_product product_at(const char *const *places)
{
    size_t size = test_product_bytes(ORDER);
    struct test_product operands = {ORDER, buffer_at(places[0], size), buffer_at(places[1], size),
                                    buffer_at(places[2], size)};
    test_product_load(&operands);
    return operands;
}

static CUmemoryPool default_pool(void)
{
    CUmemoryPool pool;
    CHECK_OK(cuDeviceGetDefaultMemPool(&pool, 0));
    return pool;
}

/* PLACE OF A/OF B/OF C */
static const char *product(const char *const *parameters)
{
    struct test_product operands = product_at(parameters);
    cublasXtHandle_t handle = tiled_handle();
    const char *verdict = test_product_verdict(&operands, test_product_run(&operands, handle));
    CHECK_OK(cublasXtDestroy(handle));
    test_product_destroy(&operands);
    return verdict;
}

/* Leaves each device as much free memory as this many quarters of an operand. */
static const char *product_with_room(const char *const *places, int block, size_t quarters)
{
    struct test_product operands = product_at(places);
    size_t room = operands.a.size * quarters / 4;
    cublasXtHandle_t handle = tiled_handle();
    CHECK_OK(cublasXtSetBlockDim(handle, block));
    struct test_buffer ballast[TEST_MAX_DEVICES];
    int devices = test_device_count();
    for (int device = 0; device < devices; device++) {
        size_t available, total;
        test_use_device(device);
        CHECK_OK(cuMemGetInfo(&available, &total));
        ballast[device] = test_buffer_create(TEST_LEGACY, device, available - room);
        CHECK_OK(cuMemGetInfo(&available, &total));
        CHECK(available <= room);
    }
    test_use_device(0);
    const char *verdict = test_product_verdict(&operands, test_product_run(&operands, handle));
    for (int device = 0; device < devices; device++)
        test_buffer_destroy(&ballast[device]);
    CHECK_OK(cublasXtDestroy(handle));
    test_product_destroy(&operands);
    return verdict;
}

/* The same as product, with less memory free on each device than one operand needs. */
static const char *no_room(const char *const *parameters)
{
    return product_with_room(parameters, BLOCK, 3);
}

/* C is one tile. There is room for a copy of one operand or for two tiles, but not for both. */
static const char *little_room(const char *const *parameters)
{
    return product_with_room(parameters, ORDER, 9);
}

/* The program opens device 0's pool to the others itself, as CUDA.jl does. */
static const char *grant(const char *const *parameters)
{
    (void)parameters;
    for (int device = 1; device < test_device_count(); device++) {
        CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CHECK_OK(cuMemPoolSetAccess(default_pool(), &access, 1));
    }
    return "granted";
}

static const char *enable_peers(const char *const *parameters)
{
    (void)parameters;
    for (int device = 1; device < test_device_count(); device++) {
        CUcontext pair[] = {test_primary_context(0), test_primary_context(device)};
        for (int i = 0; i < 2; i++) {
            CHECK_OK(cuCtxSetCurrent(pair[i]));
            CUresult result = cuCtxEnablePeerAccess(pair[1 - i], 0);
            CHECK(!result || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        }
    }
    return "enabled";
}

static const char *pool_access(const char *const *parameters)
{
    (void)parameters;
    CUmemAccess_flags flags;
    CHECK_OK(cuMemPoolGetAccess(&flags, default_pool(),
                                &(CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, 1}));
    return flags == CU_MEM_ACCESS_FLAGS_PROT_NONE ? "closed" : "open";
}

/* A pool that was granted is destroyed, and its successor may well have the same handle. */
static const char *new_pool(const char *const *parameters)
{
    (void)parameters;
    const char *verdict = "right";
    for (int round = 0; round < 2 && word_is(verdict, "right"); round++) {
        CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
        CUmemoryPool pool;
        CHECK_OK(cuMemPoolCreate(&pool, &properties));
        CHECK_OK(cuDeviceSetMemPool(0, pool));
        verdict = product((const char *[]){"pool", "pool", "pool"});
        CHECK_OK(cuDeviceSetMemPool(0, default_pool()));
        CHECK_OK(cuMemPoolDestroy(pool));
    }
    return verdict;
}

const struct scenario scenarios[] = {
    {"product", product},           {"no_room", no_room},
    {"little_room", little_room},   {"grant", grant},
    {"enable_peers", enable_peers}, {"pool_access", pool_access},
    {"new_pool", new_pool},         {0},
};
