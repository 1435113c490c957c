/* How a client's lone launches come, which decides how it is served among many. */
#pragma once

#include "proto/base.h"

typedef struct {
    uint64_t last;   /* when the gap after the latest began, in ns */
    unsigned streak; /* how many in a row came soon after the one before */
    unsigned rivals; /* a moving sum of the other threads that they met in the driver */
} Pace;

void pace_note(Pace *pace, uint64_t now, unsigned rivals);
/* Leaves out time that the daemon took, in the driver or in line, from the gap that follows. */
void pace_skip(Pace *pace, uint64_t ns);
/* Whether it has been launching without a pause. */
bool pace_is_rapid(const Pace *pace, uint64_t now);
/* Whether it is rapid, and mostly has to wait for other threads to leave the driver. */
bool pace_is_contended(const Pace *pace, uint64_t now);
