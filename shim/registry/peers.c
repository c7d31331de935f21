#include "shim/registry/peers.h"

#include <stdatomic.h>

static _Atomic device_set visitors[MAX_DEVICES];
static _Atomic uint64_t epoch = 1;

void peers_note_visitor(int owner, int device)
{
    if (device_bit(owner))
        atomic_fetch_or(&visitors[owner], device_bit(device));
}

device_set peers_visitors(int owner)
{
    return device_bit(owner) ? atomic_load(&visitors[owner]) : 0;
}

uint64_t peers_epoch(void)
{
    return atomic_load(&epoch);
}

void peers_note_change(void)
{
    atomic_fetch_add(&epoch, 1);
}
