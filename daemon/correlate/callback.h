/* A client's load or store callback, from its source to a kernel or a fragment for cuFFT. */
#pragma once

#include "daemon/correlate/kernels/callback_block.h"
#include "daemon/correlate/program.h"

/* The order is that of cuFFT's callback types. */
typedef enum { SAMPLE_COMPLEX, SAMPLE_DOUBLE_COMPLEX, SAMPLE_REAL, SAMPLE_DOUBLE } SampleType;

static inline uint64_t sample_size(SampleType type) {
    return type == SAMPLE_DOUBLE_COMPLEX ? 16 : type == SAMPLE_REAL ? 4 : 8;
}

typedef struct {
    /* The request's. */
    Str source, name, params_global;
    KilnBlock block;
    bool stores;
    /* Set by callback_open. */
    Task *task;
    SampleType type;
    uint8_t digest[32]; /* of everything but the block */
    char blame[64];
    Program *program;
    CUdeviceptr block_address;
} Callback;

/* Compiles it, unless it is warm. Close it either way. */
bool callback_open(Callback *callback, SampleType type, Stream *stream, Error *error);
/* Accepts NULL. */
void callback_close(Callback *callback, Stream *stream);

/* Sends the block for the next run: `samples` of them, from the client's offset `first`. */
bool callback_aim(Callback *callback, CUdeviceptr data, uint64_t first, uint64_t samples,
                  Stream *stream, Error *error);
/* Runs it as a kernel of its own, which fills or drains `rows`. */
bool callback_apply(const Callback *callback, CUdeviceptr rows, Stream *stream, Error *error);

/* LTO-IR that defines callback_symbol. It is valid for this `digest` and `block_address`. */
bool callback_fragment(const Callback *callback, Artifact **fragment, Error *error);
const char *callback_symbol(const Callback *callback);
