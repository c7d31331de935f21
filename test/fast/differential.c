/* differential FIRST_SEED COUNT SPARE_MIB [alone]
 *
 * Each seed draws devices, threads, calls, placements, access rights and free memory, and runs in a
 * process of its own. Its outcome is a hash of the results, which are whole numbers and so exact.
 * Whether stock Xt has room depends on how threads interleave, so `alone` makes the calls one by
 * one, each with the share of the free memory that falls to one of Xt's workers: what succeeds then
 * succeeds in any order. */
#include "shim/base/size.h"
#include "test/support/routine.h"
#include "test/support/support.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_ONLY CU_MEM_ACCESS_FLAGS_PROT_READ
#define READ_WRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

enum {
    MAX_CALLERS = 4,
    MIB = 1 << 20,
};

struct caller {
    cublasXtHandle_t handle;
    size_t workers[TEST_MAX_DEVICES]; /* Xt has one for each time that a device is selected */
    struct test_call call;
    struct test_buffer buffers[TEST_OPERAND_COUNT];
    cublasStatus_t status;
};

static uint64_t random_state;

static size_t draw(size_t bound)
{
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return (random_state >> 33) % bound;
}

static int draw_device(void)
{
    return (int)draw((size_t)test_device_count());
}

static bool are_peers(int device, int owner)
{
    int capable = 0;
    CHECK(device == owner || !cuDeviceCanAccessPeer(&capable, device, owner));
    return capable;
}

static void set_mapping_access(const struct test_buffer *buffer, int device,
                               CUmemAccess_flags flags)
{
    size_t unit = test_vmm_granularity(buffer->device);
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device}, flags};
    CHECK_OK(cuMemSetAccess((CUdeviceptr)buffer->data, (buffer->size + unit - 1) / unit * unit,
                            &access, 1));
}

static void draw_access(const struct test_buffer *buffer, bool is_input)
{
    CUmemAccess_flags granted = is_input && draw(3) == 0 ? READ_ONLY : READ_WRITE;
    bool shared = false;
    for (int device = 0; device < test_device_count(); device++) {
        if (draw(4) == 0 || !are_peers(device, buffer->device))
            continue;
        shared = true;
        if (buffer->kind == TEST_VMM) {
            set_mapping_access(buffer, device, granted);
        } else if (buffer->kind == TEST_POOL) {
            CUmemoryPool pool;
            CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device}, READ_WRITE};
            CHECK_OK(cuDeviceGetDefaultMemPool(&pool, buffer->device));
            CHECK_OK(cuMemPoolSetAccess(pool, &access, 1));
        } else if (buffer->kind == TEST_LEGACY) {
            test_use_device(device);
            CUresult result = cuCtxEnablePeerAccess(test_primary_context(buffer->device), 0);
            CHECK(!result || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        }
    }
    if (buffer->kind == TEST_VMM && shared && draw(2))
        set_mapping_access(buffer, buffer->device, CU_MEM_ACCESS_FLAGS_PROT_NONE);
}

static void draw_operand(struct caller *caller, enum test_operand operand)
{
    static const enum test_memory kinds[] = {TEST_PAGEABLE, TEST_PAGEABLE, TEST_PINNED,
                                             TEST_MANAGED,  TEST_LEGACY,   TEST_POOL,
                                             TEST_POOL,     TEST_VMM,      TEST_VMM};
    struct test_call *call = &caller->call;
    struct test_shape shape = test_call_shape(call, operand);
    size_t ld = call->ld[operand] = shape.rows + draw(3);
    struct test_buffer *buffer = &caller->buffers[operand];
    enum test_memory kind = kinds[draw(COUNT_OF(kinds))];
    *buffer = test_buffer_create(kind, draw_device(), ld * shape.columns * sizeof(double));
    call->data[operand] = buffer->data;

    /* With entries in odd rows of even columns only, a unit triangle has a whole inverse. */
    bool sparse = call->routine->family == CUBLASXT_TRSM && operand == TEST_A;
    double *values = malloc(buffer->size);
    CHECK(values);
    for (size_t i = 0; i < ld * shape.columns; i++)
        values[i] = sparse && (i % ld % 2 == 0 || i / ld % 2 == 1) ? 0 : (double)draw(7) - 3;
    test_buffer_upload(buffer, values);
    free(values);
    draw_access(buffer, operand != test_routine_output(call->routine));
}

static void draw_caller(struct caller *caller)
{
    static const char *const names[] = {"Dgemm", "Dgemm", "Dsyrk", "Dsymm", "Dtrsm", "Dtrmm"};
    int devices[3], count = 1 + (int)draw(test_device_count() > 1 ? 3 : 2);
    for (int i = 0, first = draw_device(); i < count; i++) {
        devices[i] = (first + i) % test_device_count();
        caller->workers[devices[i]]++;
    }
    caller->handle = test_xt_create(count, devices);
    if (draw(2))
        CHECK_OK(cublasXtSetBlockDim(caller->handle, 64 << draw(2)));

    struct test_call *call = &caller->call;
    const char *name = names[draw(COUNT_OF(names))];
    *call = (struct test_call){.routine = test_routines, .diag = CUBLAS_DIAG_UNIT, .alpha = 2};
    while (!strstr(call->routine->name, name))
        call->routine++;
    call->m = 1 + draw(200);
    call->n = 1 + draw(300);
    call->k = 1 + draw(60);
    call->beta = draw(3) ? -3 : 0;
    for (enum test_operand i = 0; i < TEST_OPERAND_COUNT; i++)
        if (test_call_shape(call, i).used)
            draw_operand(caller, i);
}

/* Often a little more than some cuBLAS handles take, where making one leaves least. */
static size_t draw_free_bytes(int callers)
{
    static const size_t handles_mib[] = {0, 0, 0, 32, 32, 64, 136, 400};
    size_t bytes = handles_mib[draw(COUNT_OF(handles_mib))] * MIB;
    return bytes + (size_t)callers * draw((size_t)MIB / 2 << draw(4));
}

static size_t most_workers(const struct caller *callers, int count, int device)
{
    size_t most = 1;
    for (int i = 0; i < count; i++)
        most = size_max(most, callers[i].workers[device]);
    return most;
}

static void *make_call(void *argument)
{
    struct caller *caller = argument;
    if (caller->status == CUBLAS_STATUS_SUCCESS)
        caller->status = test_call_issue(&caller->call, caller->handle);
    return NULL;
}

static void make_calls(struct caller *callers, int count, bool alone)
{
    pthread_t threads[MAX_CALLERS];
    for (int i = 0; i < count; i++) {
        CHECK_OK(pthread_create(&threads[i], NULL, make_call, &callers[i]));
        if (alone)
            CHECK_OK(pthread_join(threads[i], NULL));
    }
    for (int i = 0; i < count && !alone; i++)
        CHECK_OK(pthread_join(threads[i], NULL));
}

static uint64_t hash_output(const struct caller *caller, uint64_t hash)
{
    const struct test_buffer *output = &caller->buffers[test_routine_output(caller->call.routine)];
    double *values = malloc(output->size);
    CHECK(values);
    if (output->kind == TEST_VMM)
        set_mapping_access(output, output->device, READ_WRITE);
    test_buffer_download(output, values);
    for (size_t i = 0; i < output->size / sizeof *values; i++)
        hash = hash * 1099511628211 + (uint64_t)(int64_t)(values[i] * 1024);
    free(values);
    return hash;
}

static void run_case(const char *seed, size_t spare, bool alone)
{
    struct caller callers[MAX_CALLERS] = {0};
    size_t ballast[TEST_MAX_DEVICES] = {0}, total;
    test_use_device(0);
    int count = draw(2) ? 1 : 1 + (int)draw(MAX_CALLERS), calls = count;
    for (int i = 0; i < count; i++)
        draw_caller(&callers[i]);
    for (int device = 0; device < test_device_count(); device++) {
        test_use_device(device);
        CHECK_OK(cuMemGetInfo(&ballast[device], &total));
        size_t left = draw_free_bytes(count) / (alone ? (size_t)count : 1) + spare;
        ballast[device] -= left / (alone ? most_workers(callers, count, device) : 1);
        ballast[device] -= ballast[device] % 512;
    }
    /* What these calls leave cached is in the way of the ballast. */
    if (draw(2)) {
        make_calls(callers, count, alone);
        calls += count;
    }
    for (int device = 0; device < test_device_count(); device++)
        test_buffer_create(TEST_LEGACY, device, ballast[device]);
    make_calls(callers, count, alone);

    uint64_t hash = 0;
    for (int i = 0; i < count; i++)
        CHECK_OK(callers[i].status);
    for (int i = 0; i < count; i++)
        hash = hash_output(&callers[i], hash);
    CHECK(!test_shim_loaded() || test_counter("xt_calls") == calls);
    test_outcome(seed, "%016llx", (unsigned long long)hash);
    test_print_counters();
}

int main(int argc, char **argv)
{
    CHECK(argc >= 4);
    long first = strtol(argv[1], NULL, 10), count = strtol(argv[2], NULL, 10);
    for (long seed = first; seed < first + count; seed++) {
        char name[24];
        snprintf(name, sizeof name, "%ld", seed);
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            random_state = (uint64_t)seed * 0x9e3779b97f4a7c15;
            run_case(name, strtoul(argv[3], NULL, 10) * MIB, argc > 4);
            return 0;
        }
        CHECK(waitpid(child, NULL, 0) == child);
    }
    return 0;
}
