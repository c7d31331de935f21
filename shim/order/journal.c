#include "shim/order/journal.h"

#include "shim/order/clock.h"

enum {
    MAX_ACCESSES = 16384,
    MAX_STEPS = 4096,
    /* A lock waits for the writes before it, so their memory is asked for early. */
    ACCESSES_AHEAD = 8,
    STEPS_AHEAD = 2,
};

struct step_record {
    struct work work;
    uint64_t tick;
    int lane;
    int end; /* of its accesses */
};

static struct {
    int step_count, access_count;
    int lanes_left; /* that have accesses here which were not dropped */
    struct {
        uint64_t newest, dropped;
    } ticks[MAX_LANES];
    struct step_record steps[MAX_STEPS + STEPS_AHEAD];
    struct access accesses[MAX_ACCESSES + ACCESSES_AHEAD];
} journal;

bool journal_has_after(int lane, uint64_t tick)
{
    uint64_t newest = journal.ticks[lane].newest;
    return newest > tick && newest > journal.ticks[lane].dropped;
}

/* NULL when there is no room. A graph's nodes can share a tick. */
static struct step_record *step_for(int lane, uint64_t tick, const struct work *work)
{
    struct step_record *step = &journal.steps[journal.step_count];
    if (journal.step_count > 0 && step[-1].tick == tick && work_is_same(&step[-1].work, work))
        return step - 1;
    if (journal.step_count == MAX_STEPS)
        return NULL;
    __builtin_prefetch(step + STEPS_AHEAD, 1);
    journal.step_count++;
    journal.lanes_left += !journal_has_after(lane, 0);
    journal.ticks[lane].newest = tick;
    *step = (struct step_record){*work, tick, .lane = lane};
    return step;
}

bool journal_add(int lane, uint64_t tick, const struct access *access, const struct work *work)
{
    struct step_record *step =
        journal.access_count < MAX_ACCESSES ? step_for(lane, tick, work) : NULL;
    if (!step)
        return false;
    __builtin_prefetch(&journal.accesses[journal.access_count + ACCESSES_AHEAD], 1);
    journal.accesses[journal.access_count++] = *access;
    step->end = journal.access_count;
    return true;
}

static void empty(void)
{
    journal.step_count = journal.access_count = journal.lanes_left = 0;
}

void journal_drop(int lane, uint64_t tick)
{
    bool had_some = journal_has_after(lane, 0);
    if (tick > journal.ticks[lane].dropped)
        journal.ticks[lane].dropped = tick;
    if (had_some && !journal_has_after(lane, 0) && --journal.lanes_left == 0)
        empty();
}

void journal_drain(journal_reader read)
{
    for (int i = 0, first = 0; i < journal.step_count; first = journal.steps[i++].end) {
        const struct step_record *step = &journal.steps[i];
        for (int at = first; at < step->end && step->tick > journal.ticks[step->lane].dropped; at++)
            read(step->lane, step->tick, &journal.accesses[at], &step->work);
        journal.ticks[step->lane].newest = 0;
    }
    empty();
}

void journal_reset(void)
{
    empty();
    memset(journal.ticks, 0, sizeof journal.ticks);
}
