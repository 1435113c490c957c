/* What the screen asks of its two kinds of half-precision kernel. */
#pragma once

#include "daemon/correlate/engines/engine.h"

/* About this fraction of a chunk is screened first, to show whether the rest is worth it. */
enum { TRIAL_SHARE = 64 };

/* A chunk's work comes in steps, of which the first are the trial. */
typedef struct {
    uint64_t count, trial;
    uint64_t pairs; /* in a step, at most */
} Steps;

struct Sieve {
    /* Takes the chunk's `memory`, completes the screen's parameters, and clears its counts. */
    bool (*prepare)(const Engine *engine, PairsParams *params, Scratch *memory, Error *error);
    Steps (*steps)(const Screen *screen);
    bool (*launch)(const Engine *engine, PairsParams params, uint64_t first, uint64_t count,
                   Error *error);
    double cost; /* as a share of the float32 kernel's time */
};

/* Two pairs in each transform, on a grid that `bands` allow. It serves every request. */
bool twins_open(Engine *engine, Screener *screener, Bands bands, Error *error);
/* The base-2 logarithm of the coarsest grid's step for a band of so many bins. */
uint32_t twins_log_step(const Device *gpu, uint32_t n, uint32_t bins);

/* Tensor cores, for many short templates against many segments. */
bool tensor_serves(const Pairs *pairs);
bool tensor_open(Engine *engine, Screener *screener, Error *error);
