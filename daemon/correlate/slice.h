/*
 * Runs a slice: as many whole rows of a request as have their cells, tallies and list in bounded
 * device memory. Its totals and first records then come to the host in one copy.
 */
#pragma once

#include "daemon/correlate/alarm.h"
#include "daemon/correlate/engines/engine.h"

enum { REPORT_RECORDS = 200 };

typedef struct {
    Totals totals;
    Record records[REPORT_RECORDS]; /* the head of the list */
} Report;

typedef struct {
    const Correlation *correlation;
    Stream *stream;
    PairsParams params; /* the caller sets the sink's rows, and which peaks are listed */
    uint64_t rows_max;
    CUdeviceptr copy_to; /* if nonzero, the list of `max` is copied there as well */
    Engine fast, wide;   /* each is open once it has a `run` */
    Scratch lists;
    Alarm *alarm; /* stands for the totals' `suspect` where there are no records to fetch */
} Slicer;

/* Prepares for a request's `rows`. Close it either way. */
bool slicer_open(Slicer *slicer, const Correlation *correlation, uint64_t rows, Stream *stream,
                 Error *error);
/* Computes the sink's rows and waits for them, unless the output is dropped. */
bool slicer_run(Slicer *slicer, Report *report, Error *error);
void slicer_close(Slicer *slicer);
