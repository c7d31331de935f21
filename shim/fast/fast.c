#include "shim/fast/fast.h"

#include "shim/fast/blas.h"
#include "shim/fast/pipeline.h"
#include "shim/fast/task.h"
#include "shim/process/settings.h"
#include "shim/process/thread.h"
#include "shim/real/driver.h"
#include "shim/registry/streams.h"
#include "shim/stage/buffer.h"
#include "shim/stage/slots.h"

#include <stdlib.h>

enum {
    /* A call that moves less than this is over before a second device could help. */
    MIN_SHARED_BYTES = 4 << 20,
    ALLOCATION_TRIES = 4,
    CLOSING_PATIENCE_NS = 100000000,
};

struct run {
    const struct fast_request *request;
    struct device_list devices;
    struct scalars scalars;
    struct fast_result result;
    bool too_large;
};

static bool hold_primary(int device, struct context_ref *context)
{
    if (!contexts_find_primary(device, context))
        return false;
    enum context_hold hold = contexts_hold(context);
    for (uint64_t start = thread_now_ns(), waited = 0;
         hold == CONTEXT_CLOSING && waited < CLOSING_PATIENCE_NS;
         waited = thread_now_ns() - start) {
        thread_back_off(waited);
        hold = contexts_hold(context);
    }
    return hold == CONTEXT_HELD;
}

/* Leaves the device's primary context held, and current in place of the current one. */
static struct kit *open_device(struct run *run, int device)
{
    struct context_ref context;
    struct kit *kit = NULL;
    run->result.reason = "the device's primary context is not active";
    if (!hold_primary(device, &context))
        return NULL;
    if (DRIVER(cuCtxSetCurrent, context.handle) == CUDA_SUCCESS)
        kit = kit_take(&context, run->request->handle->library, &run->result.reason);
    if (!kit)
        contexts_drop(&context);
    return kit;
}

static void close_device(struct kit *kit)
{
    struct context_ref context = kit->context;
    (void)DRIVER_INSIST(cuCtxSetCurrent, context.handle);
    kit_give_back(kit);
    contexts_drop(&context);
}

static void run_resident(struct run *run, struct kit *kit, const struct xt_call *call)
{
    CUstream stream = kit->streams[QUEUE_COMPUTE];
    cublasStatus_t status = kit_compute(kit, call, stream);
    if (blas_did_nothing(status)) {
        run->result.reason = "plain cuBLAS does not take the call";
        return;
    }
    bool complete = DRIVER(cuStreamSynchronize, stream) == CUDA_SUCCESS;
    if (!complete)
        kit_quiesce(kit);
    complete &= status == CUBLAS_STATUS_SUCCESS;
    run->result = (struct fast_result){
        .outcome = complete ? FAST_DONE : FAST_FAILED,
        .method = "resident",
        .reason = complete ? "every operand is on one device" : "the cuBLAS routine failed",
    };
}

/* Asking the driver takes longer than a small call, so memory that the kit has is used first. */
static size_t room_for(const struct task *task, const struct kit *kit, size_t sharers)
{
    if (shim_settings.has_memory_limit)
        return shim_settings.memory_limit / sharers;
    if (layout_whole_bytes(task) <= kit->memory_size)
        return kit->memory_size;
    return size_max(stage_room(kit->context.device) / sharers, kit->memory_size);
}

/* `sharers` is how many lanes of the call are on this one's device. */
static bool prepare_lane(struct run *run, struct lane *lane, size_t sharers)
{
    size_t room = room_for(&lane->task, lane->kit, sharers);
    /* The limit, or the free memory a moment ago, can be more than there is. */
    for (int tries = 0; tries < ALLOCATION_TRIES; tries++) {
        if (!layout_choose(&lane->task, room, &lane->layout))
            break;
        CUresult status = kit_reserve(lane->kit, lane->layout.bytes, room);
        if (status == CUDA_SUCCESS) {
            run->result.reason = "the host is out of memory";
            return schedule_build(&lane->task, &lane->layout, lane->kit->memory, &lane->schedule);
        }
        size_t free_bytes = 0, total;
        if (status != CUDA_ERROR_OUT_OF_MEMORY ||
            DRIVER(cuMemGetInfo_v2, &free_bytes, &total) != CUDA_SUCCESS) {
            run->result.reason = "no device memory could be allocated";
            return false;
        }
        room = size_min(lane->layout.bytes, free_bytes / sharers) / 4 * 3;
    }
    run->result.reason = "the operands do not fit in the device memory that the call may take";
    run->too_large = true;
    return false;
}

static size_t count_sharers(const struct device_list *devices, int count, int lane)
{
    size_t sharers = 1;
    for (int i = 0; i < count; i++)
        sharers += i != lane && devices->ordinals[i] == devices->ordinals[lane];
    return sharers;
}

/* The first lane has its kit already. */
static bool prepare_lanes(struct run *run, struct lane *lanes, int count)
{
    for (int i = 0; i < count; i++) {
        if (i > 0)
            lanes[i].kit = open_device(run, run->devices.ordinals[i]);
        if (!lanes[i].kit)
            return false;
        lanes[i].task = task_describe(run->request, &lanes[i].kit->context, &run->scalars);
        if (count > 1)
            task_take_share(&lanes[i].task, i, count);
        if (!prepare_lane(run, &lanes[i], count_sharers(&run->devices, count, i)))
            return false;
    }
    return true;
}

static struct fast_result summarise(const struct lane *lanes, int count,
                                    const struct pipeline_report *report)
{
    static const struct {
        const char *method, *reason, *shared_reason;
    } words[] = {
        [LAYOUT_WHOLE] = {"staged", "the operands fit on the device",
                          "C is shared among the devices, and each share fits"},
        [LAYOUT_SLICES] = {"streamed", "one operand stays on the device while the others pass",
                           "C is shared among the devices, and each streams its share"},
        [LAYOUT_HEADED] = {"overlapped", "A fits on the device, and is multiplied as it arrives",
                           "C is shared among the devices, which multiply as data arrives"},
        [LAYOUT_BLOCKS] = {"out-of-core", "the operands do not fit, so C is computed in blocks",
                           "C is shared among the devices, and a share does not fit"},
    };
    enum layout_kind kind = LAYOUT_WHOLE;
    for (int i = 0; i < count; i++)
        kind = lanes[i].layout.kind > kind ? lanes[i].layout.kind : kind;

    if (report->failure && !report->wrote)
        return (struct fast_result){.outcome = FAST_DECLINED, .reason = report->failure};
    const char *reason = count > 1 ? words[kind].shared_reason : words[kind].reason;
    return (struct fast_result){
        .outcome = report->failure ? FAST_FAILED : FAST_DONE,
        .method = words[kind].method,
        .reason = report->failure ? report->failure : reason,
        .bytes_up = report->bytes[QUEUE_UP],
        .bytes_down = report->bytes[QUEUE_DOWN],
    };
}

static void run_moving(struct run *run, struct kit *first, const struct task *whole)
{
    size_t bytes = layout_whole_bytes(whole);
    bool small = bytes < MIN_SHARED_BYTES &&
                 (!shim_settings.has_memory_limit || bytes <= shim_settings.memory_limit);
    int count = small ? 1 : task_share_count(whole, run->devices.count);
    struct lane *lanes = calloc((size_t)count, sizeof *lanes);
    if (!lanes) {
        run->result.reason = "the host is out of memory";
        return;
    }
    lanes[0].kit = first;
    if (prepare_lanes(run, lanes, count)) {
        struct pipeline_report report = pipeline_run(lanes, count);
        run->result = summarise(lanes, count, &report);
    }
    for (int i = 0; i < count; i++) {
        schedule_free(&lanes[i].schedule);
        if (i > 0 && lanes[i].kit)
            close_device(lanes[i].kit);
    }
    free(lanes);
}

static void run_on_devices(struct run *run)
{
    struct kit *kit = open_device(run, run->devices.ordinals[0]);
    if (!kit)
        return;
    struct task whole = task_describe(run->request, &kit->context, &run->scalars);
    if (task_is_resident(&whole))
        run_resident(run, kit, &whole.call);
    else
        run_moving(run, kit, &whole);
    close_device(kit);
}

/* Stock Xt comes after the work on a primary context's legacy stream, and the kits' streams do not.
 * The query would break a capture. */
static bool legacy_streams_are_idle(device_set devices)
{
    bool idle = true;
    while (devices && idle) {
        int device = device_set_take(&devices);
        struct context_ref context;
        if (!hold_primary(device, &context))
            continue;
        idle = !captures_open_on(device) &&
               DRIVER(cuCtxSetCurrent, context.handle) == CUDA_SUCCESS &&
               DRIVER(cuStreamQuery, CU_STREAM_LEGACY) == CUDA_SUCCESS;
        contexts_drop(&context);
    }
    return idle;
}

/* Stock Xt takes the same tiles on every selected device. The limit may exceed what is free. */
static size_t room_for_stock_xt(const struct device_list *devices)
{
    size_t least = SIZE_MAX;
    for (int i = 0; i < devices->count; i++) {
        struct context_ref context;
        size_t room = 0, free_bytes, total;
        if (!hold_primary(devices->ordinals[i], &context))
            return 0;
        if (DRIVER(cuCtxSetCurrent, context.handle) == CUDA_SUCCESS &&
            DRIVER(cuMemGetInfo_v2, &free_bytes, &total) == CUDA_SUCCESS)
            room = size_min(stage_room(context.device), free_bytes / 2);
        contexts_drop(&context);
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

    /* The devices' contexts take turns in one new place on the caller's stack. */
    struct context_ref first;
    CUcontext popped;
    if (!contexts_find_primary(run.devices.ordinals[0], &first) ||
        DRIVER(cuCtxPushCurrent_v2, first.handle) != CUDA_SUCCESS)
        return (struct fast_result){.reason = "the device's primary context is not active"};
    if (!request->unawaited || legacy_streams_are_idle(request->handle->selected))
        run_on_devices(&run);
    else
        run.result.reason = "the legacy stream may have work that only stock Xt would wait for";
    if (run.too_large)
        run.result.block_dim =
            layout_stock_block_dim(request->call, room_for_stock_xt(&request->handle->devices));
    (void)DRIVER_INSIST(cuCtxPopCurrent_v2, &popped);
    return run.result;
}

void fast_release_all(void)
{
    kits_release(NULL);
    slots_release_idle();
}

void fast_release_context(CUcontext context)
{
    kits_release(context);
    slots_release_context(context);
}

void fast_after_fork(void)
{
    kits_after_fork();
    slots_after_fork();
    copiers_after_fork();
}
