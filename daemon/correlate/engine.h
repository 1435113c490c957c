/* The two ways to compute pairs and hand their samples to a Sink. */
#pragma once

#include "daemon/correlate/correlate.h"
#include "daemon/runtime/scratch.h"

typedef struct Engine Engine;

struct Engine {
    /* Queues the first pairs of the job's span, and cuts the span down to those. */
    bool (*run)(Engine *engine, Job *job, Error *error);
    uint64_t span_max;
    uint32_t cells_per_pair; /* that it fills for `max` */
    const Correlation *correlation;
    Stream *stream;
    /* The fused path's. */
    Program *program;
    Scratch work;
    uint64_t chains;
    /* The cuFFT path's: its own load callback, if it uses one. */
    Callback product;
    char product_name[32];
};

/* Each completes an engine that has its `correlation` and `stream`. */
bool fused_open(Engine *engine, uint64_t pairs, Error *error);
void library_open(Engine *engine);

bool fused_serves(const Correlation *correlation);
