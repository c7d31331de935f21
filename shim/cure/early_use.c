#include "shim/cure/early_use.h"

#include "shim/base/counters.h"
#include "shim/base/fork.h"
#include "shim/base/index.h"
#include "shim/base/lock.h"
#include "shim/base/settings.h"
#include "shim/cuda/driver.h"
#include "shim/cure/early_warning.h"
#include "shim/cure/hold.h"
#include "shim/order/fencing.h"
#include "shim/order/follow.h"
#include "shim/order/gather.h"
#include "shim/registry/follow.h"

enum {
    FEWEST_TO_SWEEP = 512
};

/* A stale pointer in a correct program must not stall it for long. */
static const double LIMIT_IN_DOUBT_SECONDS = 2;

static struct lock lock; /* rank 3: the births */
/* The fence after each allocation, by address. One that has none has been reached by its stream. */
static struct index births;
static struct fence unmarked; /* stands for the fence that could not be recorded */
static size_t sweep_at = FEWEST_TO_SWEEP;
static atomic_size_t birth_count;
static atomic_bool any_allocation;

static void release(struct fence *fence)
{
    if (fence != &unmarked)
        fence_release(fence);
}

/* These two need the lock, and the second a driver scope. */
static void drop(uintptr_t base)
{
    struct fence *fence = index_remove(&births, base);
    if (!fence)
        return;
    release(fence);
    birth_count--;
}

static void sweep(void)
{
    const struct fence *fence;
    for (uintptr_t base = 0; (fence = index_at_least(&births, &base)); base++) {
        if (fence != &unmarked && fence_poll(fence) != CUDA_ERROR_NOT_READY)
            drop(base);
    }
    sweep_at = FEWEST_TO_SWEEP + 2 * birth_count;
}

static void keep(uintptr_t base, struct fence *fence)
{
    lock_take(&lock);
    drop(base);
    if (birth_count >= sweep_at)
        sweep();
    if (index_insert(&births, base, fence))
        birth_count++;
    else
        release(fence);
    lock_release(&lock);
}

void early_use_mark_allocation(struct hook_call *call)
{
    const struct stream_info *stream = registry_stream_of(call);
    if (!call->event.made || !stream || !order_follows(call))
        return;
    any_allocation = true;
    struct driver_scope scope;
    struct fence *fence = NULL;
    /* Legacy memory that stands in for a pool's is there at once. */
    if (call->event.replaced)
        return;
    driver_scope_open(&scope);
    CUresult result = stream->context.serial != 0 ? fencing_mark_stream(stream, &fence)
                                                  : CUDA_ERROR_NOT_SUPPORTED;
    if (fence || result != CUDA_SUCCESS)
        keep((uintptr_t)call->event.made, fence ? fence : &unmarked);
    driver_scope_close(&scope);
}

void early_use_forget_allocation(const void *pointer)
{
    if (birth_count == 0)
        return;
    lock_take(&lock);
    drop((uintptr_t)pointer);
    lock_release(&lock);
}

static struct hold_limit limit_for(const struct hook_call *call, const struct order_hazard *hazard)
{
    double seconds = shim_settings.sync_timeout;
    if (hazard->certain)
        return (struct hold_limit){seconds, call->row->symbol};
    bool is_shorter = seconds > 0 && seconds < LIMIT_IN_DOUBT_SECONDS;
    return (struct hold_limit){is_shorter ? seconds : LIMIT_IN_DOUBT_SECONDS, NULL};
}

static bool await_birth(const struct hook_call *call, const struct order_hazard *hazard)
{
    struct driver_scope scope;
    driver_scope_open(&scope);
    lock_take(&lock);
    struct fence *birth = index_find(&births, hazard->memory.base);
    struct fence *fence = birth == &unmarked ? NULL : birth;
    bool is_after = !birth;
    if (fence)
        fence->references++;
    lock_release(&lock);
    if (fence) {
        is_after = hold_stream(&call->stream, &fence, 1, limit_for(call, hazard)) == CUDA_SUCCESS;
        fence_release(fence);
    }
    driver_scope_close(&scope);
    return is_after;
}

/* Returns how many allocations the stream was put after. A graph's own has no mark. */
static int cure_hazards(const struct hook_call *call, const struct verdict *verdict)
{
    int cured = 0;
    for (int i = 0; i < verdict->count; i++) {
        const struct order_hazard *hazard = &verdict->hazards[i];
        if (hazard->kind != ORDER_EARLY_USE || hazard->earlier.what.work.graph ||
            !await_birth(call, hazard))
            continue;
        order_add_mark_edge(hazard->earlier.mark, &call->stream);
        early_warn(call, hazard);
        cured++;
    }
    return cured;
}

void early_use_enter(struct hook_call *call)
{
    if (!any_allocation || !order_follows(call) || !registry_stream_of(call) ||
        !call->stream.handle || !order_may_overtake_allocation(&call->stream))
        return;
    struct verdict verdict;
    int cured, total = 0;
    do {
        verdict_begin(&verdict, CHECK_BIRTH | CHECK_EXCUSED);
        gather_preview(call, &verdict);
        total += cured = cure_hazards(call, &verdict);
    } while (cured > 0 && verdict.count == VERDICT_CAPACITY);
    if (total > 0)
        counter_bump(COUNTER_DELAYED_USES);
}

AFTER_FORK(reset_early_use)
{
    lock_reset(&lock);
    births = (struct index){0};
    birth_count = 0;
}
