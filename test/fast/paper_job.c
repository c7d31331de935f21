#include "test/fast/paper_job.h"

#include "shim/base/settings.h"
#include "shim/engine/resources.h"

static bool find_routine(const char *routine, struct xt_call *call)
{
    const char *const precisions = "sdcz";
    if (!*routine || !strchr(precisions, *routine))
        return false;
    call->precision = (enum xt_precision)(strchr(precisions, *routine) - precisions);
    for (call->family = 0; call->family < XT_FAMILY_COUNT; call->family++)
        if (strcmp(routine + 1, xt_family_info(call->family)->name) == 0)
            return call->precision >= XT_C || !xt_family_info(call->family)->hermitian;
    return false;
}

static void place_operands(struct xt_call *call, const char *flags)
{
    struct xt_operand *operands = call->operands;
    for (size_t i = 0; i < OPERAND_COUNT; i++) {
        operands[i].data = (char *)((i + 1) << 40);
        operands[i].ld = operands[i].rows;
    }
    if (strchr(flags, 's'))
        operands[OPERAND_B].data = operands[OPERAND_A].data;
    if (strchr(flags, 'i'))
        operands[OPERAND_C].data = operands[OPERAND_B].data;
}

static enum method method_of(const char *flags, char operand)
{
    if (strchr(flags, operand))
        return METHOD_NONE;
    return strchr(flags, 'p') ? METHOD_PAGEABLE : METHOD_PINNED;
}

bool paper_describe(struct paper_plan *plan, const char *routine, const size_t sizes[AXIS_COUNT],
                    const char *flags, int devices)
{
    struct xt_call call = {
        .transa = strchr(flags, 'a') ? CUBLAS_OP_T : CUBLAS_OP_N,
        .transb = strchr(flags, 'b') ? CUBLAS_OP_T : CUBLAS_OP_N,
        .side = strchr(flags, 'r') ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT,
        .uplo = strchr(flags, 'u') ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER,
        .m = sizes[AXIS_M],
        .n = sizes[AXIS_N],
        .k = sizes[AXIS_K],
        .beta_is_zero = strchr(flags, 'z'),
    };
    if (!find_routine(routine, &call))
        return false;
    xt_call_shape(&call);
    place_operands(&call, flags);
    job_normalise(&call);
    int count = job_share_count(&call, devices);
    *plan = (struct paper_plan){.job = {call, .most_kept = DEFAULT_CACHE_LIMIT - BLAS_HANDLE_BYTES,
                                        .share_count = count, .shares = plan->shares}};
    for (int i = 0; i < count; i++)
        plan->shares[i] =
            (struct share){job_share_box(&call, i, count),
                           {method_of(flags, 'A'), method_of(flags, 'B'), method_of(flags, 'C')},
                           strchr(flags, 'x') ? 0 : UINT64_MAX};
    return true;
}

enum schedule_outcome paper_search(struct paper_plan *plan, size_t room)
{
    return search_plan(&plan->job, room, &(struct search_memo){0}, &plan->layout, &plan->schedule);
}

size_t paper_elements_moved(const struct paper_plan *plan, enum queue queue)
{
    size_t sum = 0;
    for (size_t i = 0; i < plan->schedule.steps.count; i++) {
        const struct step *step = &plan->schedule.steps.items[i];
        if (step->queue != queue)
            continue;
        struct triangle_parts parts =
            block_split(step->transfer.block, plan->job.call.operands[step->transfer.operand].part);
        size_t order = range_size(parts.diagonal.rows);
        sum += order * (order + 1) / 2 + block_elements(parts.rectangles[0]) +
               block_elements(parts.rectangles[1]);
    }
    return sum;
}
