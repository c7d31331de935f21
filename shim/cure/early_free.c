#include "shim/cure/early_free.h"

#include "shim/base/counters.h"
#include "shim/cuda/driver.h"
#include "shim/cure/delayed.h"
#include "shim/cure/early_warning.h"
#include "shim/order/fencing.h"
#include "shim/order/follow.h"
#include "shim/order/gather.h"
#include "shim/registry/follow.h"

struct covering {
    struct fence_list fences;
    struct fencing_coverage coverage;
    bool failed;
};

/* With a null handle, the stream's whole context. */
static void cover(struct covering *covering, const struct stream_info *stream)
{
    enum context_hold hold = contexts_hold_patiently(&stream->context);
    covering->failed |= hold == CONTEXT_CLOSING || stream->context.serial == 0;
    if (hold != CONTEXT_HELD)
        return;
    struct stream_info legacy = {CU_STREAM_LEGACY, .context = stream->context};
    struct fence_list *fences = &covering->fences;
    struct fencing_coverage *coverage = &covering->coverage;
    CUresult result = stream->handle ? fencing_cover_stream(stream, fences, coverage)
                                     : fencing_cover(&stream->context, fences, coverage);
    if (result == CUDA_SUCCESS && coverage->needs_legacy) {
        result = fencing_cover_stream(&legacy, fences, coverage);
        /* An old driver loses the default streams at each capture, and this finds them again. */
        if (coverage->lost == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
            coverage->lost = CUDA_SUCCESS;
    }
    contexts_drop(&stream->context);
    covering->failed |= result != CUDA_SUCCESS || coverage->skipped_stuck || coverage->lost;
}

static void cover_users(struct covering *covering, const struct stream_set *users)
{
    struct stream_info whole = {0};
    for (size_t cursor = 0; contexts_next(users->whole_devices, &cursor, &whole.context);)
        cover(covering, &whole);
    for (int i = 0; i < users->count; i++)
        cover(covering, &users->streams[i]);
}

/* The free stays after the work that it was ordered after, too. */
static bool delay(struct hook_call *call, const struct stream_set *users)
{
    const struct stream_info *own = call->event.kind == EVENT_POOL_FREE ? &call->stream : NULL;
    struct pointer_facts facts;
    struct context_ref context;
    /* cuMemFree of legacy memory waits for its context by itself. */
    if (!pointer_ask_driver(call->event.pointer, &facts) || (!own && !facts.pool))
        return false;
    CUcontext home = !facts.pool ? facts.context
                     : own       ? own->context.handle
                                 : driver_current_context();
    if (!home || !contexts_find(home, &context))
        return false;
    struct driver_scope scope;
    struct covering covering = {0};
    driver_scope_open(&scope);
    cover_users(&covering, users);
    if (own)
        cover(&covering, own);
    bool delayed =
        !covering.failed && delayed_add(call->event.pointer, &facts, &context, &covering.fences);
    fence_list_clear(&covering.fences);
    driver_scope_close(&scope);
    return delayed;
}

static void answer(struct hook_call *call, CUresult status)
{
    call->event.answered = true;
    call->status = (int)status;
}

static const struct order_hazard *most_certain(const struct verdict *verdict)
{
    const struct order_hazard *found = NULL;
    for (int i = 0; i < verdict->count; i++) {
        if (!found || (verdict->hazards[i].certain && !found->certain))
            found = &verdict->hazards[i];
    }
    return found;
}

void early_free_enter(struct hook_call *call)
{
    bool can_linger;
    if (delayed_has(call->event.pointer)) {
        answer(call, CUDA_ERROR_INVALID_VALUE); /* as the driver answers a second free */
        return;
    }
    if (call->id == HOOK_cuMemFreeHost || !order_follows(call) ||
        !order_has_other_work(call->event.kind == EVENT_POOL_FREE ? registry_stream_of(call)
                                                                  : NULL) ||
        !order_size_at((uintptr_t)call->event.pointer, &can_linger) || !can_linger)
        return;
    struct verdict verdict;
    verdict_begin(&verdict, CHECK_DEATH | CHECK_EXCUSED);
    gather_preview_free(call, NULL, &verdict);
    if ((verdict.users.count == 0 && !verdict.users.whole_devices) || !delay(call, &verdict.users))
        return;
    answer(call, CUDA_SUCCESS);
    counter_bump(COUNTER_DELAYED_FREES);
    if (verdict.count > 0)
        early_warn(call, most_certain(&verdict));
}
