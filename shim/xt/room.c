#include "shim/xt/room.h"

#include "shim/base/settings.h"
#include "shim/base/thread.h"
#include "shim/cuda/driver.h"
#include "shim/engine/layout.h"
#include "shim/order/fencing.h"
#include "shim/registry/context_cache.h"
#include "shim/transfer/buffer.h"
#include "shim/xt/peer_probe.h"
#include "tracer/output/warning.h"

enum {
    /* For what cannot be foreseen: a private handle, or kernels that are loaded on first use. */
    HEADROOM_BYTES = 192 << 20,
    IDLE_PATIENCE_SECONDS = 5,
};

static size_t tile_side(const struct xt_invocation *xt)
{
    int chosen = xt->facts.handle.block_dim;
    return chosen > 0 ? (size_t)chosen : STOCK_BLOCK_DIM;
}

/* The most that Xt's tiles take on one device. */
static size_t room_for_tiles(const struct xt_invocation *xt, int block_dim)
{
    const struct xt_call *call = &xt->call;
    const struct handle_info *handle = &xt->facts.handle;
    bool owned = xt->plan.path == PATH_OWNER;
    device_set workers = owned ? device_bit(xt->plan.owner) : handle->selected;
    size_t buffers = 0;
    for (int i = 0; i < OPERAND_COUNT; i++) {
        const struct pointer_facts *facts = &xt->facts.places[i].facts;
        bool in_place = facts->on_device && workers == device_bit(facts->device) &&
                        xt->plan.moves[i] != MOVE_TO_HOST;
        if (call->operands[i].name && !in_place)
            buffers += STOCK_TILE_BUFFERS / OPERAND_COUNT;
    }
    /* A device that is selected again has its buffers again. */
    if (!owned)
        buffers *= 1 + (size_t)(handle->devices.count - __builtin_popcountll(workers));
    /* Xt takes whole tiles however small the matrices. The bound is more than any device holds. */
    size_t side = size_min(block_dim > 0 ? (size_t)block_dim : tile_side(xt), 1 << 20);
    return buffers * side * side * xt_call_element_size(call);
}

size_t room_for_copies(const struct xt_invocation *xt)
{
    size_t bytes = 0;
    for (int i = 0; i < OPERAND_COUNT; i++)
        if (xt->plan.moves[i] == MOVE_TO_LEGACY && (int)xt_call_alias(&xt->call, i) == i)
            bytes += xt_call_dense_size(&xt->call, i);
    return bytes;
}

/* Xt deals the tiles of the output to the selected devices in turn. */
static device_set devices_with_tiles(const struct xt_invocation *xt)
{
    const struct xt_operand *output = &xt->call.operands[xt_call_output(&xt->call)];
    const struct device_list *selected = &xt->facts.handle.devices;
    size_t most = (size_t)selected->count;
    size_t down = size_min(size_parts(output->rows, tile_side(xt)), most);
    size_t across = size_min(size_parts(output->columns, tile_side(xt)), most);
    size_t tiles = output->part == PART_ALL ? down * across : down * (down + 1) / 2;
    device_set devices = 0;
    for (size_t i = 0; i < size_min(tiles, most); i++)
        devices |= device_bit(selected->ordinals[i]);
    return devices;
}

bool room_step_is_optional(const struct xt_invocation *xt)
{
    device_set workers = devices_with_tiles(xt);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        const struct xt_hazard *hazard = &xt->diagnosis.hazards[i];
        bool harmless = hazard->kind == HAZARD_NONE ||
                        (hazard->kind == HAZARD_UNREACHABLE && !(hazard->devices & workers));
        if (!harmless || (xt->facts.places[i].broken & workers))
            return false;
    }
    return true;
}

/* Those of the devices that have less than `bytes` to spare. */
static device_set devices_lacking(device_set devices, size_t bytes)
{
    device_set lacking = 0;
    while (devices) {
        struct context_ref context;
        struct driver_scope scope;
        if (!contexts_hold_primary(device_set_take(&devices), WAIT_PATIENTLY, &context))
            continue;
        if (driver_scope_open_in(&scope, context.handle) == CUDA_SUCCESS) {
            lacking |= buffer_free_bytes(context.device) < bytes ? device_bit(context.device) : 0;
            driver_scope_close(&scope);
        }
        contexts_drop(&context);
    }
    return lacking;
}

bool room_is_short(const struct claim *claim)
{
    return devices_lacking(claim->devices, claim->promised) != 0;
}

/* Destroying a handle breaks captures, and waits for work that may be waiting for this thread. */
static bool devices_fall_idle(device_set devices)
{
    struct fence_list fences = {0};
    bool idle = true;
    for (device_set left = devices; left && idle;) {
        struct context_ref context;
        struct fencing_coverage coverage = {0};
        if (!contexts_hold_primary(device_set_take(&left), WAIT_PATIENTLY, &context))
            continue;
        idle = !captures_open_on(context.device) &&
               fencing_cover(&context, &fences, &coverage) == CUDA_SUCCESS &&
               !coverage.skipped_stuck;
        contexts_drop(&context);
    }
    /* A program that tries smaller and smaller sizes must not wait for the same work each time. */
    static _Atomic uint64_t last_busy_ns;
    uint64_t start = thread_now_ns();
    bool patient =
        !last_busy_ns || (start - last_busy_ns) / NANOSECONDS_PER_SECOND >= IDLE_PATIENCE_SECONDS;
    for (size_t i = 0; i < fences.count; i++) {
        while (idle && fence_poll(fences.items[i]) == CUDA_ERROR_NOT_READY)
            idle = patient && thread_wait_on(start, IDLE_PATIENCE_SECONDS);
    }
    fence_list_clear(&fences);
    if (!idle)
        last_busy_ns = thread_now_ns();
    while (devices && idle)
        idle = !captures_open_on(device_set_take(&devices));
    return idle;
}

/* Buffers can be freed at any time. Handles and pinned memory go only once their devices are idle.
 */
static void give_back(device_set devices, enum cache_kinds kinds)
{
    struct driver_scope scope;
    driver_scope_open(&scope);
    while (devices) {
        int device = device_set_take(&devices);
        device_set one = device_bit(device);
        device_set of_handles = cache_devices(kinds & CACHE_XT_HANDLES, one, false);
        if (of_handles && devices_fall_idle(of_handles))
            cache_release(CACHE_XT_HANDLES, one);
        if (!cache_devices(CACHE_BLAS_HANDLES, one, true))
            continue;
        bool whole = (kinds & CACHE_BLAS_HANDLES) && devices_fall_idle(one);
        struct context_ref context;
        if (!contexts_hold_primary(device, WAIT_PATIENTLY, &context))
            continue;
        cache_release(whole ? CACHE_FAST_PATH : CACHE_RESOURCES, one);
        cache_drain(whole ? CACHE_BOUNCE_BUFFERS : 0, one);
        contexts_drop(&context);
    }
    cache_release(kinds & CACHE_XT_STREAMS, ALL_DEVICES);
    driver_scope_close(&scope);
}

/* A call fills the caches before it leaves, so the calls are looked at first. */
static device_set devices_in_use(device_set among)
{
    among &= budget_extra_ever();
    if (!among)
        return 0;
    device_set in_use = budget_extra_now(among);
    return in_use | (cache_devices(CACHE_BLAS_HANDLES | CACHE_XT_HANDLES, among, true) & among);
}

void room_claim_for_plan(struct claim *claim, const struct xt_invocation *xt, int block_dim)
{
    enum xt_path path = xt->plan.path;
    *claim = (struct claim){
        .devices = xt->facts.handle_known ? peer_probe_devices(xt) : contexts_devices(),
        .extra = block_dim > 0 || (path != PATH_FORWARD && path != PATH_GRANT),
        .promised = room_for_tiles(xt, block_dim) + room_for_copies(xt),
    };
    budget_enter(claim);

    /* Xt cannot be called again once it has applied beta, so room is made beforehand. */
    size_t wanted = claim->promised + HEADROOM_BYTES;
    device_set suspects = claim->extra ? claim->devices : devices_in_use(claim->devices);
    device_set tight = devices_lacking(suspects, wanted);
    if (!tight)
        return;
    budget_await_calls(claim, !claim->extra);
    give_back(tight, CACHE_RESOURCES);
    give_back(devices_lacking(tight, wanted), CACHE_EVERYTHING);
}

void room_clear_for_fast(const struct claim *claim)
{
    budget_await_calls(claim, false);
    give_back(claim->devices, CACHE_RESOURCES | CACHE_XT_HANDLES);
}

/* Whether the bytes would fit if the shim held nothing. The estimate errs on the side of yes. */
static bool could_fit(int device, size_t bytes)
{
    size_t held =
        buffer_held_bytes() + budget_promised(device) + HEADROOM_BYTES + DEFAULT_CACHE_LIMIT;
    struct driver_scope scope;
    driver_scope_open(&scope);
    bool fits = bytes <= held || !devices_lacking(device_bit(device), bytes - held);
    driver_scope_close(&scope);
    return fits;
}

bool room_claim_for_program(struct claim *claim, int device, size_t bytes, bool inside_cublas)
{
    device_set devices =
        budget_extra_ever() & (device == NO_DEVICE ? ALL_DEVICES : device_bit(device));
    if (!devices || budget_is_entered() || driver_scope_active() ||
        (device != NO_DEVICE && !could_fit(device, bytes)))
        return false;
    *claim = (struct claim){.devices = inside_cublas ? 0 : devices};
    budget_enter(claim);
    budget_await_calls(claim, true);
    give_back(devices, inside_cublas ? CACHE_RESOURCES : CACHE_EVERYTHING);
    if (!inside_cublas && cache_devices(CACHE_BLAS_HANDLES | CACHE_XT_HANDLES, devices, false))
        warning_printf("memory_kept",
                       "an allocation lacks memory, and xtfix cannot free its own cuBLAS handle "
                       "while the device is busy or capturing; unset XTFIX_FAST and XTFIX_POOL");
    return true;
}
