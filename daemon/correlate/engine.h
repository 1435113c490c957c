/* The two ways to compute pairs and hand their samples to a Sink. */
#pragma once

#include "daemon/correlate/correlate.h"
#include "daemon/runtime/scratch.h"

typedef struct Engine Engine;

struct Engine {
    bool (*run)(Engine *engine, Job *job, Error *error); /* queues the job's span */
    uint64_t span_max;
    uint32_t cells_per_pair; /* that it fills for `max` */
    const Correlation *correlation;
    Stream *stream;
    Program *program;
    Scratch work;
    uint64_t work_rows; /* transforms that `work` holds */
};

/* Each completes an engine that has its `correlation` and `stream`, for at most that many pairs. */
bool fused_open(Engine *engine, uint64_t pairs, Error *error);
bool library_open(Engine *engine, uint64_t pairs, Error *error);

bool fused_serves(uint32_t n);
