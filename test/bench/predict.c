/* Prints, as JSON, the fast path's plan for a call and the time that its model predicts. It needs
 * no GPU.
 *
 *     predict ROUTINE M N K FLAGS DEVICES ROOM
 *
 * test/fast/paper_job.h lists the flags. ROOM is the bytes that the call may take on each device.
 */
#include "shim/engine/model.h"
#include "test/fast/paper_job.h"

#include <stdio.h>

static bool read_number(const char *word, size_t most, size_t *value)
{
    char *end;
    *value = strtoull(word, &end, 10);
    return !*end && *value > 0 && *value <= most;
}

static void print_plan(const struct paper_plan *plan)
{
    const struct layout *layout = &plan->layout;
    const struct cut *head = &layout->head_cut, *slice = &layout->slice_cut;
    size_t unit = xt_call_element_size(&plan->job.call);
    printf("{\"ms\": %.4f, \"steps\": %zu, \"memory\": %zu, \"up\": %zu, \"peer\": %zu, ",
           model_seconds(&plan->job, &plan->schedule) * 1e3, plan->schedule.steps.count,
           plan->schedule.shares.items[0].footprint.bytes,
           paper_elements_moved(plan, QUEUE_UP) * unit,
           paper_elements_moved(plan, QUEUE_PEER) * unit);
    printf("\"along\": \"%s%c\", \"band\": %zu, \"widths\": [%zu, %zu, %zu], ",
           layout->reversed ? "-" : "", "mn"[layout->along], layout -> band, layout -> head,
           layout -> width, layout -> last_width);
    printf("\"cuts\": [[%zu, %zu, %zu], [%zu, %zu, %zu]], \"slots\": [%d, %d, %d]}\n", head->chunk,
           head->depth, head->run, slice->chunk, slice->depth, slice->run, layout->slots[OPERAND_A],
           layout->slots[OPERAND_B], layout->slots[OPERAND_C]);
}

int main(int count, char **words)
{
    static struct paper_plan plan;
    size_t sizes[AXIS_COUNT], devices, room;
    bool valid = count == 8 && read_number(words[6], PAPER_MAX_SHARES, &devices) &&
                 read_number(words[7], SIZE_MAX, &room);
    for (int axis = 0; valid && axis < AXIS_COUNT; axis++)
        valid = read_number(words[2 + axis], INT32_MAX, &sizes[axis]);
    if (!valid || !paper_describe(&plan, words[1], sizes, words[5], (int)devices)) {
        fprintf(stderr, "usage: predict ROUTINE M N K FLAGS DEVICES ROOM\n");
        return 2;
    }
    bool fits = paper_search(&plan, room) == SCHEDULE_BUILT;
    if (fits)
        print_plan(&plan);
    else
        fprintf(stderr, "predict: the call does not fit in %zu bytes\n", room);
    schedule_free(&plan.schedule);
    return !fits;
}
