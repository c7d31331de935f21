#include "shim/xt/inspect.h"

#include "shim/real/driver.h"
#include "shim/registry/peers.h"

static size_t bytes_left(const char *pointer, const struct pointer_facts *facts)
{
    return facts->base + facts->size - (uintptr_t)pointer;
}

/* The devices whose work can touch this memory, of which `allowed` have been given access. */
static device_set devices_near(const struct pointer_facts *facts, device_set allowed)
{
    if (facts->kind == MEMORY_PAGEABLE)
        return 0;
    if (!facts->on_device)
        return ALL_DEVICES;
    device_set near = device_bit(facts->device) | facts->record.visitors;
    /* Copies to memory without a record of its own are noted against its whole device. */
    if (facts->kind != MEMORY_POOL || !facts->has_record)
        near |= peers_visitors(facts->device);
    return pointer_is_restricted(facts) ? near | allowed : near;
}

static void add_access(const void *pointer, const struct pointer_facts *facts, device_set devices,
                       struct xt_place *place)
{
    struct pointer_access access = pointer_access(pointer, facts, devices);
    place->reach &= access.full;
    place->near |= devices_near(facts, access.any);
}

/* `offset` itself if an element lies there, or else the start of the next column. */
static size_t skip_padding(const struct xt_call *call, enum xt_operand_index index, size_t offset)
{
    const struct xt_operand *operand = &call->operands[index];
    size_t size = xt_call_element_size(call);
    if (operand->ld == 0 || offset / size % operand->ld < operand->rows)
        return offset;
    return (offset / size / operand->ld + 1) * operand->ld * size;
}

/* Mappings can adjoin, or leave gaps between columns. Each has a device and access rights of its
 * own. */
static void follow_mappings(const struct xt_call *call, enum xt_operand_index index,
                            device_set devices, struct xt_place *place)
{
    size_t extent = xt_call_extent(call, index);
    while (place->available < extent && extent != SIZE_MAX) {
        size_t offset = skip_padding(call, index, place->available);
        const char *next = (const char *)((uintptr_t)call->operands[index].data + offset);
        struct pointer_facts facts;
        bool answered = pointer_ask_driver(next, &facts);
        if (answered && facts.kind != MEMORY_VMM)
            return;
        if (!answered || facts.size == 0) {
            place->available = SIZE_MAX;
            return;
        }
        add_access(next, &facts, devices, place);
        place->available = offset + bytes_left(next, &facts);
    }
}

static bool inspect_place(const struct xt_call *call, int index, device_set devices,
                          struct xt_place *place)
{
    const void *scalar = index == PLACE_ALPHA ? call->alpha : call->beta;
    const void *pointer = index < OPERAND_COUNT ? call->operands[index].data : scalar;
    struct pointer_facts *facts = &place->facts;
    bool answered = pointer_describe(pointer, facts);
    if (answered)
        pointer_check_freed(pointer, facts);
    devices |= device_bit(facts->device);
    place->reach = devices;
    place->near = 0;
    add_access(pointer, facts, devices, place);

    /* The host can register part of an allocation, so the end of pinned memory means nothing. */
    bool bounded = facts->size > 0 && (facts->on_device || facts->kind == MEMORY_MANAGED);
    place->available = bounded ? bytes_left(pointer, facts) : SIZE_MAX;
    if (facts->kind == MEMORY_VMM && index < OPERAND_COUNT)
        follow_mappings(call, index, devices, place);
    return answered;
}

void xt_inspect(struct xt_event *event)
{
    const struct xt_call *call = &event->call;
    struct xt_facts *facts = &event->facts;
    facts->handle_known = handles_find(event->handle, &facts->handle);
    facts->caller_context = driver_current_context();
    facts->complete = true;

    device_set devices = facts->handle.selected | contexts_devices();
    for (int i = 0; i < PLACE_COUNT; i++) {
        if (!inspect_place(call, i, devices, &facts->places[i]))
            facts->complete = false;
    }
}

static bool host_can_read(const void *scalar, const struct pointer_facts *facts)
{
    if (facts->on_device || facts->freed)
        return false;
    return facts->kind != MEMORY_VMM || pointer_host_can_read(scalar);
}

bool xt_inspect_scalars(struct xt_event *event)
{
    struct xt_call *call = &event->call;
    struct xt_place *places = event->facts.places;
    if (!event->facts.complete || !host_can_read(call->alpha, &places[PLACE_ALPHA].facts) ||
        !host_can_read(call->beta, &places[PLACE_BETA].facts))
        return false;
    xt_call_read_scalars(call);

    for (int i = 0; i < OPERAND_COUNT && call->alpha_is_zero; i++) {
        const char *data = call->operands[i].data;
        size_t extent = xt_call_extent(call, i);
        if (extent > 0 && !call->operands[i].written && places[i].facts.kind == MEMORY_PAGEABLE)
            places[i].unreadable =
                !pointer_host_can_read(data) ||
                !pointer_host_can_read((const void *)((uintptr_t)data + extent - 1));
    }
    return true;
}
