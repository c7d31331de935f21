#include "shim/engine/slots.h"

enum {
    /* cuBLAS's fastest kernels want aligned columns; small blocks are not worth the room. */
    COLUMN_ALIGNMENT = 32,
    LARGE_BYTES = 4096,
    LARGE_ALIGNMENT = 256,
    SMALL_ALIGNMENT = 16,
};

static size_t ld_for(struct block block, size_t element_size)
{
    size_t rows = range_size(block.rows), unit = COLUMN_ALIGNMENT / element_size;
    return rows > CUBLAS_TILE ? size_parts(rows, unit) * unit : rows;
}

size_t slots_bytes_for(struct block block, size_t element_size)
{
    size_t bytes;
    if (__builtin_mul_overflow(ld_for(block, element_size), range_size(block.columns), &bytes) ||
        __builtin_mul_overflow(bytes, element_size, &bytes) || bytes > SIZE_MAX - LARGE_ALIGNMENT)
        return SIZE_MAX;
    size_t unit = bytes > LARGE_BYTES ? LARGE_ALIGNMENT : SMALL_ALIGNMENT;
    return (bytes + unit - 1) & ~(unit - 1);
}

slot_number slots_find(const struct slots *slots, const struct ring *ring, struct block block)
{
    slot_number number = ring->newest;
    for (int i = 0; i < ring->count; i++, number = slots_at(slots, number)->next)
        if (block_holds(slots_at(slots, number)->block, block))
            return number;
    return 0;
}

static bool chain(struct slots *slots, size_t *newest, struct slot_note note)
{
    note.older = *newest;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a list with a capacity has its items
    if (!LIST_APPEND(&slots->notes, note))
        return false;
    *newest = slots->notes.count;
    return true;
}

static bool add_slot(struct slots *slots, struct ring *ring, int share)
{
    slot_number number = slots->slots.count + 1;
    if (!LIST_APPEND(&slots->slots, (struct slot){.share = share, .next = number}))
        return false;
    if (ring->count++ > 0) {
        slots_at(slots, number)->next = slots_at(slots, ring->newest)->next;
        slots_at(slots, ring->newest)->next = number;
    }
    ring->newest = number;
    return true;
}

static bool vacate(struct slots *slots, struct slot *slot)
{
    slot->newest_previous_use = slot->newest_peer_read;
    slot->newest_piece = slot->newest_peer_read = 0;
    for (enum queue queue = 0; queue < QUEUE_COUNT; queue++) {
        struct slot_note use = {.step = slot->users[queue], .queue = queue};
        if (use.step && !chain(slots, &slot->newest_previous_use, use))
            return false;
        slot->users[queue] = 0;
    }
    return true;
}

slot_number slots_take(struct slots *slots, struct ring *ring, int most, int share,
                       struct block block, size_t element_size)
{
    bool grows = ring->count < most;
    if (!grows)
        ring->newest = slots_at(slots, ring->newest)->next;
    if (grows ? !add_slot(slots, ring, share) : !vacate(slots, slots_at(slots, ring->newest)))
        return 0;
    struct slot *slot = slots_at(slots, ring->newest);
    slot->block = block;
    slot->ld = ld_for(block, element_size);
    slot->bytes = size_max(slot->bytes, slots_bytes_for(block, element_size));
    slots->largest = size_max(slots->largest, slot->bytes);
    return ring->newest;
}

struct place slots_place(const struct slots *slots, slot_number number, struct block block)
{
    if (!number)
        return (struct place){0};
    const struct slot *slot = slots_at(slots, number);
    size_t row = block.rows.start - slot->block.rows.start;
    size_t column = block.columns.start - slot->block.columns.start;
    return (struct place){number, row + column * slot->ld, slot->ld};
}

static bool join(struct range *range, struct range other)
{
    if (range->end != other.start && other.end != range->start)
        return false;
    *range = (struct range){size_min(range->start, other.start), size_max(range->end, other.end)};
    return true;
}

static bool is_same(struct range a, struct range b)
{
    return a.start == b.start && a.end == b.end;
}

/* Panels that follow one another become one piece, which keeps the chain short. */
bool slots_note_piece(struct slots *slots, slot_number number, struct slot_note piece)
{
    struct slot *slot = slots_at(slots, number);
    struct slot_note *last = slot->newest_piece ? slots_note(slots, slot->newest_piece) : NULL;
    if (last && last->queue == piece.queue &&
        ((is_same(last->block.rows, piece.block.rows) &&
          join(&last->block.columns, piece.block.columns)) ||
         (is_same(last->block.columns, piece.block.columns) &&
          join(&last->block.rows, piece.block.rows)))) {
        last->step = piece.step;
        return true;
    }
    return chain(slots, &slot->newest_piece, piece);
}

bool slots_note_peer_read(struct slots *slots, slot_number number, step_number step)
{
    return chain(slots, &slots_at(slots, number)->newest_peer_read,
                 (struct slot_note){.step = step, .queue = QUEUE_PEER});
}

/* Those of the output come first, since the last downloads need no others. */
static void choose_kept(struct slots *slots, int share, size_t room)
{
    for (int output = 1; output >= 0; output--) {
        for (size_t i = 0; i < slots->slots.count; i++) {
            struct slot *slot = &slots->slots.items[i];
            if (slot->share != share || (slot->users[QUEUE_DOWN] != 0) != output)
                continue;
            slot->is_kept = slot->bytes > LARGE_BYTES && slot->bytes <= room;
            room -= slot->is_kept ? slot->bytes : 0;
        }
    }
}

enum section {
    SECTION_KEPT,
    SECTION_LARGE,
    SECTION_SMALL, /* last, so that the others need no padding between them */
    SECTION_COUNT
};

static enum section section_of(const struct slot *slot)
{
    return slot->is_kept ? SECTION_KEPT : slot->bytes > LARGE_BYTES ? SECTION_LARGE : SECTION_SMALL;
}

static void add_to_surplus(struct footprint *footprint, const struct slot *slot)
{
    footprint->surplus += slot->bytes;
    footprint->last_surplus_download =
        size_max(footprint->last_surplus_download, slot->users[QUEUE_DOWN]);
}

struct footprint slots_lay_out(struct slots *slots, int share, size_t most_kept)
{
    struct footprint footprint = {0};
    choose_kept(slots, share, most_kept);
    for (enum section section = 0; section < SECTION_COUNT; section++) {
        for (size_t i = 0; i < slots->slots.count; i++) {
            struct slot *slot = &slots->slots.items[i];
            if (slot->share != share || section_of(slot) != section)
                continue;
            slot->offset = footprint.bytes;
            if (__builtin_add_overflow(footprint.bytes, slot->bytes, &footprint.bytes))
                return (struct footprint){.bytes = SIZE_MAX};
            if (!slot->is_kept)
                add_to_surplus(&footprint, slot);
        }
    }
    return footprint.bytes > most_kept ? footprint : (struct footprint){.bytes = footprint.bytes};
}
