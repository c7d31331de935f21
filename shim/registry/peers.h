/* Which devices can work on another device's memory. */
#ifndef XTFIX_REGISTRY_PEERS_H
#define XTFIX_REGISTRY_PEERS_H

#include "shim/real/cuda.h"

/* `device` may from now on touch any memory of `owner`. */
void peers_note_visitor(int owner, int device);
device_set peers_visitors(int owner);

/* Grows whenever access between devices may have changed, which can break a route that worked. */
uint64_t peers_epoch(void);
void peers_note_change(void);

#endif
