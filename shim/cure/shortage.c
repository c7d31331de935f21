#include "shim/cure/shortage.h"

#include "shim/base/counters.h"
#include "shim/base/settings.h"
#include "shim/base/thread.h"
#include "shim/cuda/driver.h"
#include "shim/cure/delayed.h"
#include "shim/order/order.h"
#include "shim/registry/follow.h"
#include "tracer/output/warning.h"

/* Another thread may make a free between this one's failure and its look at the queue. */
static SHIM_THREAD_LOCAL uint64_t made_before_try;
/* One limit holds for all the waits of a call. */
static SHIM_THREAD_LOCAL uint64_t waiting_since_ns;

void shortage_prevent(void)
{
    struct driver_scope scope;
    if (delayed_any()) {
        driver_scope_open(&scope);
        delayed_make_due(false);
        driver_scope_close(&scope);
    }
    made_before_try = delayed_made();
}

static bool has_made_some(void)
{
    return delayed_made() != made_before_try;
}

/* The stream waits, as it would for a block that its pool takes from another stream. */
static bool hand_to_own_stream(struct hook_call *call, CUmemoryPool pool)
{
    struct hold_limit limit = {shim_settings.sync_timeout, call->row->symbol};
    return pool && !order_is_capturing(&call->stream) &&
           delayed_hand_to_stream(pool, &call->stream, limit);
}

static void await_one(const struct hook_call *call, struct memory_source source)
{
    double limit = settings_longest_wait(&shim_settings);
    if (!waiting_since_ns) {
        waiting_since_ns = thread_now_ns();
        counter_bump(COUNTER_WAITS);
    }
    while (!has_made_some() && delayed_any_of(source) && thread_wait_on(waiting_since_ns, limit))
        delayed_make_due(true);
    if (has_made_some() || !delayed_force(source))
        return;
    counter_bump(COUNTER_TIMEOUTS);
    warning_printf("cure_timeout",
                   "%s needs the memory of a delayed free, whose users did not finish in time "
                   "(XTFIX_SYNC_TIMEOUT); it is freed as it would be without xtfix, and the data "
                   "may be wrong",
                   call->row->symbol);
}

static bool could_ever_fit(int device, size_t bytes)
{
    for (device_set left = device == NO_DEVICE ? driver_devices() : device_bit(device); left;) {
        size_t total;
        if (DRIVER(cuDeviceTotalMem_v2, &total, device_set_take(&left)) != CUDA_SUCCESS ||
            bytes <= total)
            return true;
    }
    return false;
}

/* Finds whose frees could help the call. False if nobody's. */
static bool find_source(struct hook_call *call, CUmemoryPool pool, struct memory_source *source)
{
    size_t bytes = call->event.bytes;
    struct pool_figures figures;
    *source = (struct memory_source){registry_allocating_device(call), NULL};
    if (!pool || pools_list(pool, &figures, 1) == 0 || figures.pool != pool)
        return could_ever_fit(source->device, bytes);
    source->device = figures.device;
    if (figures.max_size && figures.used + bytes > figures.max_size)
        source->pool = pool;
    return figures.device == NO_DEVICE || could_ever_fit(figures.device, bytes);
}

bool shortage_relieve(struct hook_call *call, int repeats)
{
    if (repeats == 0)
        waiting_since_ns = 0;
    if (!delayed_any() && !has_made_some())
        return false;
    struct driver_scope scope;
    struct memory_source source;
    driver_scope_open(&scope);
    delayed_make_due(true);
    CUmemoryPool pool = registry_pool_of(call);
    if (!has_made_some() && find_source(call, pool, &source) && delayed_any_of(source) &&
        !hand_to_own_stream(call, pool))
        await_one(call, source);
    driver_scope_close(&scope);
    bool relieved = has_made_some();
    made_before_try = delayed_made();
    return relieved;
}
