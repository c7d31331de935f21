/* Warns of a launch or a copy that uses a stream or memory which its context cannot reach. */
#ifndef XTFIX_OBSERVE_CROSSING_H
#define XTFIX_OBSERVE_CROSSING_H

#include "shim/observe/sighting.h"

void crossing_follow(const struct sighting *seen);

#endif
