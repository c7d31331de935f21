#include "shim/engine/fast.h"

#include "shim/base/settings.h"
#include "shim/cuda/driver.h"
#include "shim/engine/blas.h"
#include "shim/engine/pipeline.h"
#include "shim/engine/task.h"
#include "shim/registry/streams.h"
#include "shim/transfer/buffer.h"

#include <stdlib.h>

enum {
    /* A call that moves less than this is over before a second device could help. */
    MIN_SHARED_BYTES = 4 << 20,
    ALLOCATION_TRIES = 4,
    /* The least with which cuBLAS never fails, and the most that NVIDIA recommends. */
    MIN_WORKSPACE_BYTES = 16 << 10,
    MAX_WORKSPACE_BYTES = 32 << 20,
    WORKSPACE_SHARE = 64,
    KERNEL_BYTES = 16 << 20,
};

struct run {
    const struct fast_request *request;
    struct device_list devices;
    struct scalars scalars;
    struct job job;
    struct resources *resources[MAX_DEVICES]; /* of each share */
    struct layout layout;
    struct schedule schedule;
    struct fast_result result;
    bool too_large;
};

/* Leaves the device's primary context held, and current in place of the current one. */
static struct resources *open_device(struct run *run, int device)
{
    struct context_ref context;
    struct resources *resources = NULL;
    run->result.reason = "the device's primary context is not active";
    if (!contexts_hold_primary(device, WAIT_BRIEFLY, &context))
        return NULL;
    if (DRIVER(cuCtxSetCurrent, context.handle) == CUDA_SUCCESS) {
        resources = resources_take(&context, run->request->handle->library);
        run->result.reason = "no stream could be created";
    }
    if (!resources)
        contexts_drop(&context);
    return resources;
}

static void close_device(struct resources *resources)
{
    struct context_ref context = resources->cached.context;
    (void)DRIVER_INSIST(cuCtxSetCurrent, context.handle);
    resources_give_back(resources);
    contexts_drop(&context);
}

/* With a limit the bits must not depend on what else is using the device, so the call does not
 * make do with less until that has made way. */
static bool insists_on_limit(struct run *run)
{
    run->result.crowded = shim_settings.has_memory_limit && !run->request->cleared;
    return run->result.crowded;
}

/* A routine that finds no room to load its kernel fails, and cannot be told from one that has
 * written its output. */
static bool create_blas(struct resources *resources, const struct cublas_library *library)
{
    int device = resources->cached.context.device;
    size_t before = buffer_free_bytes(device);
    if ((budget_promised(device) > 0 && before < BLAS_HANDLE_BYTES) ||
        !resources_create_blas(resources, library))
        return false;
    size_t needed = size_min(KERNEL_BYTES, before / 2);
    if (shim_settings.has_memory_limit)
        needed = size_min(needed, shim_settings.memory_limit);
    return buffer_free_bytes(device) >= needed;
}

static bool ensure_blas(struct run *run, struct resources *resources)
{
    if (resources->blas)
        return true;
    if (captures_open_on(resources->cached.context.device)) {
        run->result.reason = "a graph capture is open, and creating a cuBLAS handle could break it";
        return false;
    }
    if (create_blas(resources, run->request->handle->library))
        return true;
    run->result.reason = "no cuBLAS handle could be created, or it leaves too little memory";
    insists_on_limit(run);
    return false;
}

/* Streams that share a handle's own workspace get kernels that depend on timing. */
static size_t workspace_within(size_t room)
{
    size_t size = size_min(room / WORKSPACE_SHARE, MAX_WORKSPACE_BYTES);
    return shim_settings.has_memory_limit ? size - size % MIN_WORKSPACE_BYTES : 0;
}

static bool prepare_resident(struct run *run, struct resources *resources)
{
    if (!ensure_blas(run, resources))
        return false;
    resources->workspace_size = workspace_within(shim_settings.memory_limit);
    if (resources->workspace_size == 0 ||
        resources_reserve(resources, resources->workspace_size, shim_settings.memory_limit) ==
            CUDA_SUCCESS)
        return true;
    resources->workspace_size = 0;
    return !insists_on_limit(run);
}

static void run_resident(struct run *run, struct resources *resources, const struct xt_call *call)
{
    if (!prepare_resident(run, resources))
        return;
    budget_admit(run->request->claim);
    CUstream stream = resources->streams[QUEUE_COMPUTE];
    cublasStatus_t status = resources_compute(resources, call, QUEUE_COMPUTE);
    if (blas_did_nothing(status)) {
        run->result.reason = "plain cuBLAS does not take the call";
        return;
    }
    bool complete = DRIVER(cuStreamSynchronize, stream) == CUDA_SUCCESS;
    if (!complete)
        resources_quiesce(resources);
    complete &= status == CUBLAS_STATUS_SUCCESS;
    run->result = (struct fast_result){
        .outcome = complete ? FAST_DONE : FAST_FAILED,
        .method = "resident",
        .reason = complete ? "every operand is on one device" : "the cuBLAS routine failed",
    };
}

static size_t count_sharers(const struct device_list *devices, int count, int share)
{
    size_t sharers = 1;
    for (int i = 0; i < count; i++)
        sharers += i != share && devices->ordinals[i] == devices->ordinals[share];
    return sharers;
}

static bool enter_share(struct run *run, int share)
{
    run->result.reason = "a context could not be made current";
    return run->job.share_count == 1 ||
           DRIVER(cuCtxSetCurrent, run->resources[share]->cached.context.handle) == CUDA_SUCCESS;
}

/* Asking the driver takes longer than a small call, so cached memory is used first. */
static size_t room_of_share(struct run *run, int share)
{
    const struct resources *resources = run->resources[share];
    size_t sharers = count_sharers(&run->devices, run->job.share_count, share);
    if (shim_settings.has_memory_limit)
        return shim_settings.memory_limit / sharers;
    if (layout_whole_bytes(&run->job) <= resources->memory_size || !enter_share(run, share))
        return resources->memory_size;
    return size_max(buffer_room(resources->cached.context.device) / sharers,
                    resources->memory_size);
}

/* The shares have one layout, so that they need the same blocks at the same time. */
static size_t room_of_each_share(struct run *run)
{
    size_t least = SIZE_MAX;
    for (int share = 0; share < run->job.share_count; share++)
        least = size_min(least, room_of_share(run, share));
    return least;
}

static bool plan(struct run *run, size_t room)
{
    size_t workspaces = COMPUTE_QUEUES * workspace_within(room);
    run->job.most_kept = resources_most_kept() - size_min(resources_most_kept(), workspaces);
    enum schedule_outcome outcome = search_plan(
        &run->job, room - workspaces, &run->resources[0]->memo, &run->layout, &run->schedule);
    run->too_large = outcome == SCHEDULE_TOO_LARGE;
    run->result.reason = run->too_large
                             ? "the operands do not fit in the device memory that the call may take"
                             : "the host is out of memory";
    return outcome == SCHEDULE_BUILT;
}

/* A handle is made only for a call that can use it, and leaves less room. */
static bool ensure_every_blas(struct run *run)
{
    bool planned = false;
    for (int share = 0; share < run->job.share_count; share++) {
        struct resources *resources = run->resources[share];
        if (resources->blas || resources_find_blas(resources, run->request->handle->library))
            continue;
        planned = planned || plan(run, room_of_each_share(run));
        if (!planned || !enter_share(run, share) || !ensure_blas(run, resources))
            return false;
    }
    return true;
}

/* After a lack of memory, `room` is what is worth trying next. */
static CUresult reserve_memory(struct run *run, size_t *room)
{
    for (int share = 0; share < run->job.share_count; share++) {
        struct resources *resources = run->resources[share];
        const struct footprint *footprint = &run->schedule.shares.items[share].footprint;
        if (!enter_share(run, share))
            return CUDA_ERROR_INVALID_CONTEXT;
        resources->workspace_size = workspace_within(*room);
        CUresult status = resources_reserve_slots(resources, footprint, *room);
        if (status == CUDA_SUCCESS)
            continue;
        size_t available = buffer_free_bytes(resources->cached.context.device);
        size_t sharers = count_sharers(&run->devices, run->job.share_count, share);
        *room = size_min(footprint->bytes, available / sharers) / 4 * 3;
        run->result.reason = "no device memory could be allocated";
        return status;
    }
    return CUDA_SUCCESS;
}

static bool prepare_memory(struct run *run)
{
    size_t room = room_of_each_share(run);
    /* The limit, or the free memory a moment ago, can be more than there is. */
    for (int tries = 0; tries < ALLOCATION_TRIES && plan(run, room); tries++) {
        CUresult status = reserve_memory(run, &room);
        if (status != CUDA_ERROR_OUT_OF_MEMORY || insists_on_limit(run))
            return status == CUDA_SUCCESS;
    }
    return false;
}

static void find_sources(struct run *run)
{
    const int *ordinals = run->devices.ordinals;
    device_set devices = 0;
    for (int share = 0; share < run->job.share_count; share++)
        devices |= device_bit(ordinals[share]);
    for (int share = 0; share < run->job.share_count; share++) {
        device_set own = device_bit(ordinals[share]), sources = own;
        if (devices != own)
            sources |=
                run->request->tested_peers(run->request->asker, ordinals[share], devices & ~own);
        for (int other = 0; other < run->job.share_count; other++)
            if (sources & device_bit(ordinals[other]))
                run->job.shares[share].sources |= (uint64_t)1 << other;
    }
}

/* The first share has its resources already. */
static bool prepare_shares(struct run *run)
{
    struct job *job = &run->job;
    for (int i = 0; i < job->share_count; i++) {
        if (i > 0 && !(run->resources[i] = open_device(run, run->devices.ordinals[i])))
            return false;
        job->shares[i] =
            task_share(run->request, job, i, job->share_count, &run->resources[i]->cached.context);
    }
    find_sources(run);
    return ensure_every_blas(run) && prepare_memory(run);
}

static struct fast_result summarise(const struct run *run, const struct pipeline_report *report)
{
    static const struct {
        const char *method, *reason, *shared_reason;
    } words[] = {
        [LAYOUT_WHOLE] = {"staged", "the operands fit on the device",
                          "C is shared among the devices, and each share fits"},
        [LAYOUT_SLICES] = {"streamed", "one operand stays on the device while the others pass",
                           "C is shared among the devices, and each streams its share"},
        [LAYOUT_HEADED] = {"overlapped",
                           "an input fits on the device, and is multiplied as it arrives",
                           "C is shared among the devices, which multiply as data arrives"},
        [LAYOUT_BLOCKS] = {"out-of-core", "the operands do not fit, so C is computed in blocks",
                           "C is shared among the devices, and a share does not fit"},
    };
    enum layout_kind kind = run->layout.kind;
    if (report->failure && !report->wrote)
        return (struct fast_result){.outcome = FAST_DECLINED, .reason = report->failure};
    const char *reason = run->job.share_count > 1 ? words[kind].shared_reason : words[kind].reason;
    return (struct fast_result){
        .outcome = report->failure ? FAST_FAILED : FAST_DONE,
        .method = words[kind].method,
        .reason = report->failure ? report->failure : reason,
        .bytes_up = report->bytes[QUEUE_UP],
        .bytes_down = report->bytes[QUEUE_DOWN],
    };
}

/* The job has one share so far, which is all of it. */
static void run_moving(struct run *run)
{
    struct job *job = &run->job;
    size_t bytes = layout_whole_bytes(job);
    bool small = bytes < MIN_SHARED_BYTES &&
                 (!shim_settings.has_memory_limit || bytes <= shim_settings.memory_limit);
    if (!small && !job->indivisible)
        job->share_count = job_share_count(&job->call, run->devices.count);
    run->result.reason = "the host is out of memory";
    if ((job->shares = calloc((size_t)job->share_count, sizeof *job->shares)) &&
        prepare_shares(run)) {
        budget_admit(run->request->claim);
        struct pipeline_report report =
            pipeline_run(job, &run->scalars, &run->schedule, run->resources);
        run->result = summarise(run, &report);
    }
    for (int i = 1; i < job->share_count && run->resources[i]; i++)
        close_device(run->resources[i]);
    schedule_free(&run->schedule);
    free(job->shares);
}

static bool is_resident(const struct share *share)
{
    for (int i = 0; i < OPERAND_COUNT; i++)
        if (share->methods[i] != METHOD_NONE)
            return false;
    return true;
}

static void run_on_devices(struct run *run)
{
    struct resources *resources = run->resources[0] = open_device(run, run->devices.ordinals[0]);
    if (!resources)
        return;
    run->job = task_job(run->request, &run->scalars);
    struct share whole = task_share(run->request, &run->job, 0, 1, &resources->cached.context);
    run->job.share_count = 1;
    run->job.shares = &whole;
    if (is_resident(&whole))
        run_resident(run, resources, &run->job.call);
    else
        run_moving(run);
    run->job.shares = NULL;
    close_device(resources);
}

/* Stock Xt comes after the work on a primary context's legacy stream, and the fast path's
 * streams do not. The query would break a capture. */
static bool legacy_streams_are_idle(device_set devices)
{
    bool idle = true;
    while (devices && idle) {
        int device = device_set_take(&devices);
        struct context_ref context;
        if (!contexts_hold_primary(device, WAIT_BRIEFLY, &context))
            continue;
        idle = !captures_open_on(device) &&
               DRIVER(cuCtxSetCurrent, context.handle) == CUDA_SUCCESS &&
               DRIVER(cuStreamQuery, CU_STREAM_LEGACY) == CUDA_SUCCESS;
        contexts_drop(&context);
    }
    return idle;
}

/* Stock Xt takes the same tiles on every selected device. The limit may exceed what is free. */
static size_t room_for_stock_xt(struct run *run)
{
    const struct device_list *devices = &run->request->handle->devices;
    size_t least = SIZE_MAX;
    for (int i = 0; i < devices->count; i++) {
        struct context_ref context;
        if (!contexts_hold_primary(devices->ordinals[i], WAIT_BRIEFLY, &context))
            return 0;
        bool current = DRIVER(cuCtxSetCurrent, context.handle) == CUDA_SUCCESS;
        size_t available = current ? buffer_free_bytes(context.device) : 0, room = available / 2;
        contexts_drop(&context);
        if (shim_settings.has_memory_limit && shim_settings.memory_limit <= available)
            room = shim_settings.memory_limit;
        else if (insists_on_limit(run))
            return 0;
        least = size_min(least, room / count_sharers(devices, devices->count, i));
    }
    return least;
}

struct fast_result fast_run(const struct fast_request *request)
{
    struct run run = {.request = request, .result.reason = task_obstacle(request)};
    if (run.result.reason)
        return run.result;
    run.devices = task_devices(request);
    if (run.devices.count == 0)
        return (struct fast_result){.reason = "no selected device can copy every operand directly"};

    /* The devices' contexts take turns at the top of the caller's stack. */
    struct context_ref first;
    struct driver_scope scope;
    if (!contexts_find_primary(run.devices.ordinals[0], &first) ||
        driver_scope_open_in(&scope, first.handle) != CUDA_SUCCESS)
        return (struct fast_result){.reason = "the device's primary context is not active"};
    if (!request->unawaited || legacy_streams_are_idle(request->handle->selected))
        run_on_devices(&run);
    else
        run.result.reason = "the legacy stream may have work that only stock Xt would wait for";
    if (run.too_large)
        run.result.block_dim = layout_stock_block_dim(request->call, room_for_stock_xt(&run));
    driver_scope_close(&scope);
    return run.result;
}

void fast_prepare(const struct handle_info *handle)
{
    struct run run = {.request = &(struct fast_request){.handle = handle}};
    struct driver_scope scope;
    if (driver_scope_open_in(&scope, driver_current_context()) != CUDA_SUCCESS)
        return;
    for (device_set left = handle->selected; left;) {
        struct resources *resources = open_device(&run, device_set_take(&left));
        if (!resources)
            continue;
        ensure_blas(&run, resources);
        close_device(resources);
    }
    driver_scope_close(&scope);
}
