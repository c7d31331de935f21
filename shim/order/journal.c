#include "shim/order/journal.h"

#include "shim/order/clock.h"

enum {
    MAX_SLOTS = 32768,
    MAX_STEPS = 4096,
    /* A lock waits for the writes before it, so their memory is asked for early. */
    SLOTS_AHEAD = 16,
    STEPS_AHEAD = 2,
};

struct step_record {
    struct work work;
    uint64_t tick;
    int lane;
    int end; /* of its slots */
};

/* Most accesses are a kernel's words, and what the journal takes of the CPU's cache the program
 * loses. So a plain range takes one slot, and any other region follows in those after it. */
struct slot {
    uintptr_t start;
    uint32_t width; /* 0 if a region follows */
    int16_t parameter;
    uint8_t use;
    uint8_t evidence : 6;
    bool only_output : 1, own_memory : 1;
};

enum {
    REGION_SLOTS = (sizeof(struct region) + sizeof(struct slot) - 1) / sizeof(struct slot)
};

static struct {
    int step_count, slot_count;
    int lanes_left; /* that have accesses here which were not dropped */
    struct {
        uint64_t newest, dropped;
    } ticks[MAX_LANES];
    struct step_record steps[MAX_STEPS + STEPS_AHEAD];
    struct slot slots[MAX_SLOTS + REGION_SLOTS + SLOTS_AHEAD];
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

static bool fits_a_slot(const struct region *region)
{
    return region->width - 1 < UINT32_MAX && region->height == 1 && region->pitch == 0 &&
           region->part == PART_ALL && region->element == 0;
}

/* Each of these two returns the number of slots. */
static int pack(const struct access *access, struct slot *slot)
{
    bool fits = fits_a_slot(&access->region);
    *slot = (struct slot){
        .start = access->region.start,
        .width = fits ? (uint32_t)access->region.width : 0,
        .parameter = (int16_t)access->parameter,
        .use = (uint8_t)access->use,
        .evidence = access->evidence,
        .only_output = access->only_output,
        .own_memory = access->own_memory,
    };
    if (fits)
        return 1;
    memcpy(slot + 1, &access->region, sizeof access->region);
    return 1 + REGION_SLOTS;
}

static int unpack(const struct slot *slot, struct access *access)
{
    *access = (struct access){
        .region = region_of_range(slot->start, slot->width),
        .use = slot->use,
        .evidence = slot->evidence,
        .parameter = slot->parameter,
        .only_output = slot->only_output,
        .own_memory = slot->own_memory,
    };
    if (slot->width > 0)
        return 1;
    memcpy(&access->region, slot + 1, sizeof access->region);
    return 1 + REGION_SLOTS;
}

bool journal_add(int lane, uint64_t tick, const struct access *access, const struct work *work)
{
    struct step_record *step = journal.slot_count < MAX_SLOTS ? step_for(lane, tick, work) : NULL;
    if (!step)
        return false;
    struct slot *slot = &journal.slots[journal.slot_count];
    __builtin_prefetch(slot + SLOTS_AHEAD, 1);
    step->end = journal.slot_count += pack(access, slot);
    return true;
}

static void empty(void)
{
    journal.step_count = journal.slot_count = journal.lanes_left = 0;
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
        for (int at = first; at < step->end && step->tick > journal.ticks[step->lane].dropped;) {
            struct access access;
            at += unpack(&journal.slots[at], &access);
            read(step->lane, step->tick, &access, &step->work);
        }
        journal.ticks[step->lane].newest = 0;
    }
    empty();
}

void journal_reset(void)
{
    empty();
    memset(journal.ticks, 0, sizeof journal.ticks);
}
