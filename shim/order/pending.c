#include "shim/order/pending.h"

#include "shim/base/tables.h"
#include "shim/base/tree.h"
#include "shim/order/journal.h"
#include "shim/order/lanes.h"

#include <stdlib.h>

enum {
    BUCKET_BITS = 15,
    ADDRESS_BITS = 49,
    SIZE_CLASS_BITS = 6,
};

struct entry {
    struct work_access what;
    uint64_t tick;
    int lane;
    bool indexed;
    struct entry *prev, *next;
    struct entry *next_alike, **link_alike;
    struct tree_node by_range;
};

/* Encloses the accesses that were given up, the last of them at `tick`; 0 if there are none. */
struct outline {
    uint64_t tick;
    uintptr_t start, end;
};

/* A lane that nobody searches is never indexed, so a program of one stream does not pay for it. */
struct lane_entries {
    struct entry *list; /* oldest first */
    size_t length;
    uint64_t indexed_before; /* the entries with an earlier tick are in the index */
    uint64_t size_classes;   /* a bit for each that the index may hold */
    struct outline given_up;
};

static struct {
    size_t count;
    struct entry *unused;
    struct tree index; /* by lane, size class and start, so a search knows how far back to begin */
    struct lane_entries lanes[MAX_LANES];
    struct entry *buckets[1 << BUCKET_BITS];
} pending;

static void drop_oldest(struct lane_entries *entries)
{
    struct entry *entry = entries->list;
    DL_DELETE(entries->list, entry);
    if ((*entry->link_alike = entry->next_alike))
        entry->next_alike->link_alike = entry->link_alike;
    if (entry->indexed)
        tree_remove(&pending.index, &entry->by_range);
    if (--entries->length == 0)
        entries->size_classes = 0;
    pending.count--;
    LL_PREPEND(pending.unused, entry);
}

static void enclose(int lane, uint64_t tick, uintptr_t start, uintptr_t end)
{
    struct outline *outline = &pending.lanes[lane].given_up;
    if (outline->tick == 0 || start < outline->start)
        outline->start = start;
    if (outline->tick == 0 || end > outline->end)
        outline->end = end;
    if (tick > outline->tick)
        outline->tick = tick;
}

static void give_up_oldest(int lane, int heir, uint64_t heir_tick)
{
    const struct region *region = &pending.lanes[lane].list->what.access.region;
    enclose(heir, heir_tick, region->start, region_end(region));
    drop_oldest(&pending.lanes[lane]);
}

/* A stream that runs for ever must not push out the one copy that another stream made. */
static void make_room(int adding_lane)
{
    int longest = adding_lane;
    for (int i = 0; pending.lanes[longest].length < MAX_PENDING / 2 && i < lanes_count(); i++) {
        if (pending.lanes[i].length > pending.lanes[longest].length)
            longest = i;
    }
    give_up_oldest(longest, longest, pending.lanes[longest].list->tick);
}

static struct entry **bucket_of(int lane, const struct region *region)
{
    uint64_t shape = (region->width * 8191 + region->height) * 8191 + region->pitch;
    uint64_t word = region->start + (shape * MAX_LANES + (uint64_t)lane) * UINT32_MAX;
    return &pending.buckets[table_hash_word(&word) >> (32 - BUCKET_BITS)];
}

static bool is_same(const struct entry *entry, int lane, const struct access *access)
{
    return entry->lane == lane && access_is_same(&entry->what.access, access);
}

static struct entry *add_entry(int lane, struct entry **bucket)
{
    if (pending.count >= MAX_PENDING)
        make_room(lane);
    struct entry *entry = pending.unused;
    if (entry)
        pending.unused = entry->next;
    else if (!(entry = malloc(sizeof *entry)))
        return NULL;
    entry->lane = lane;
    entry->indexed = false;
    entry->link_alike = bucket;
    if ((entry->next_alike = *bucket))
        entry->next_alike->link_alike = &entry->next_alike;
    *bucket = entry;
    pending.lanes[lane].length++;
    pending.count++;
    return entry;
}

static void enter(int lane, uint64_t tick, const struct access *access, const struct work *work)
{
    const struct region *region = &access->region;
    struct entry **bucket = bucket_of(lane, region), *entry = *bucket;
    while (entry && !is_same(entry, lane, access))
        entry = entry->next_alike;
    if (entry)
        DL_DELETE(pending.lanes[lane].list, entry);
    else
        entry = add_entry(lane, bucket);
    if (!entry) {
        enclose(lane, tick, region->start, region_end(region));
        return;
    }
    entry->tick = tick;
    entry->what = (struct work_access){*access, *work};
    DL_APPEND(pending.lanes[lane].list, entry);
}

void pending_add(int lane, uint64_t tick, const struct access *access, const struct work *work)
{
    while (!journal_add(lane, tick, access, work))
        journal_drain(enter);
}

static void catch_up(int lane, uint64_t since)
{
    if (journal_has_after(lane, since))
        journal_drain(enter);
}

size_t pending_count(void)
{
    journal_drain(enter);
    return pending.count;
}

void pending_give_up(int lane, uint64_t tick, int heir, uint64_t heir_tick)
{
    const struct lane_entries *entries = &pending.lanes[lane];
    journal_drain(enter);
    if (entries->given_up.tick)
        enclose(heir, heir_tick, entries->given_up.start, entries->given_up.end);
    while (entries->list && entries->list->tick <= tick)
        give_up_oldest(lane, heir, heir_tick);
}

void pending_drop(int lane, uint64_t tick)
{
    struct lane_entries *entries = &pending.lanes[lane];
    journal_drop(lane, tick);
    while (entries->list && entries->list->tick <= tick)
        drop_oldest(entries);
    if (entries->given_up.tick <= tick)
        entries->given_up.tick = 0;
}

/* Higher addresses than any in use share one key, which costs time and not correctness. */
static uint64_t key_of(int lane, int size_class, uintptr_t address)
{
    const uintptr_t highest = ((uintptr_t)1 << ADDRESS_BITS) - 1;
    return ((uint64_t)lane << SIZE_CLASS_BITS | (uint64_t)size_class) << ADDRESS_BITS |
           (address < highest ? address : highest);
}

static void index_lane(int lane)
{
    struct lane_entries *entries = &pending.lanes[lane];
    struct entry *newest = entries->list->prev;
    for (struct entry *entry = newest; entry->tick >= entries->indexed_before;) {
        if (!entry->indexed) {
            const struct region *region = &entry->what.access.region;
            int size_class = 63 - __builtin_clzll((region_end(region) - region->start) | 1);
            tree_insert(&pending.index, &entry->by_range, key_of(lane, size_class, region->start),
                        (uintptr_t)entry);
            entries->size_classes |= UINT64_C(1) << size_class;
            entry->indexed = true;
        }
        if ((entry = entry->prev) == newest)
            break;
    }
    entries->indexed_before = newest->tick;
}

void pending_visit(int lane, uint64_t since, const struct region *region, pending_visitor visit,
                   void *user)
{
    const struct lane_entries *entries = &pending.lanes[lane];
    catch_up(lane, since);
    if (!entries->list || entries->list->prev->tick <= since)
        return;
    index_lane(lane);
    uintptr_t end = region_end(region);
    for (uint64_t left = entries->size_classes; left; left &= left - 1) {
        int size_class = __builtin_ctzll(left);
        uintptr_t longest = ((uintptr_t)2 << size_class) - 1;
        uintptr_t first = region->start > longest ? region->start - longest : 0;
        uint64_t last = key_of(lane, size_class, end);
        for (struct tree_node *node = tree_from(&pending.index, key_of(lane, size_class, first), 0);
             node && node->key.group <= last;
             node = tree_from(&pending.index, node->key.group, node->key.item + 1)) {
            const struct entry *entry = TREE_MEMBER(node, struct entry, by_range);
            if (entry->tick > since && regions_overlap(&entry->what.access.region, region))
                visit(user, &entry->what, entry->tick);
        }
    }
}

bool pending_may_miss(int lane, uint64_t since, const struct region *region)
{
    const struct outline *outline = &pending.lanes[lane].given_up;
    catch_up(lane, since);
    if (outline->tick <= since)
        return false;
    struct region range = region_of_range(outline->start, outline->end - outline->start);
    return regions_overlap(&range, region);
}

void pending_reset(void)
{
    journal_reset();
    if (pending.count > 0 || pending.unused)
        memset(&pending, 0, sizeof pending);
}
