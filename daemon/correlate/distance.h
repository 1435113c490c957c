/*
 * Clustering by distance, which is PyCBC's findchirp rule. It goes through a row's peaks in order,
 * holding one. A peak within the distance of the one held replaces it if it is louder, and is
 * dropped if not. Any other peak lets the one held out as a record, and is held in its place.
 */
#pragma once

#include "daemon/correlate/slice.h"

/* Start it with a void record. */
typedef struct {
    uint64_t distance;
    Record held;
} Thinner;

/*
 * Applies the rule to `count` sorted records that follow one free place at `room`, and returns how
 * many it has left from that place on. Unless they are the `last` of their rows, one stays held.
 */
size_t distance_thin(Thinner *thinner, Record *room, size_t count, bool by_real, bool last);

/* Whether a slice with so many peaks is clustered sooner on the device than they are listed. */
bool distance_is_crowded(const Slicer *slicer, uint64_t peaks);
/* Takes the memory for distance_walk. If there is none, it leaves `rows` empty and is still true.
 */
bool distance_rows_acquire(const Slicer *slicer, Scratch *rows, Error *error);
/*
 * Computes rows of the slice again from row `first` of the request on, as many as fit `rows`, and
 * clusters them on the device. Their records are left in the slicer's list.
 */
bool distance_walk(const Slicer *slicer, const Scratch *rows, uint64_t *first, Report *report,
                   Error *error);
