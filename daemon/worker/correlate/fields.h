/* Decodes and checks the fields that the signal-processing requests share. */
#pragma once

#include "daemon/correlate/correlate.h"
#include "daemon/runtime/scratch.h"
#include "daemon/worker/handlers.h"

enum { INPUTS_MAX = 10 };

/* What one request reads. Start it with inputs_open, and clean up with inputs_close. */
typedef struct {
    Client *client;
    Stream *stream;
    /* The client's memory, which `out` must not overlap. */
    struct {
        const char *field;
        CUdeviceptr address;
        uint64_t size;
    } extents[INPUTS_MAX];
    unsigned extent_count;
    /* Arrays that came with the request, and the pointers that inputs_send will set. */
    char *staged;
    size_t staged_size;
    u64 *pointers[INPUTS_MAX];
    unsigned pointer_count;
    Scratch scratch;
    Callback *load, *store;
} Inputs;

/* Works on any request with QUEUE_FIELDS. */
#define inputs_open(inputs, owner, request, error)                                         \
    ((inputs)->client = (owner),                                                           \
     client_set_timeout(owner, (request)->has.timeout_ms, (request)->timeout_ms, error) && \
         client_stream(owner, (request)->has.stream, (request)->stream, &(inputs)->stream, error))
void inputs_close(Inputs *inputs);
/* Room for an array, valid until the next such call. `*pointer` will address it on the device. */
bool inputs_stage(Inputs *inputs, size_t size, u64 *pointer, void **room, Error *error);
/* Uploads what was staged. */
bool inputs_send(Inputs *inputs, Error *error);

/* `count` rows of `length` samples of `size` bytes, `stride` samples apart, in a client's buffer.
 */
typedef struct {
    const char *field;
    uint64_t buffer, offset;
    uint64_t count, length, stride, size;
} Region;

/* Each checks alignment and bounds. An input is remembered; an output must overlap none of them. */
bool inputs_read(Inputs *inputs, Region region, u64 *address, Error *error);
bool inputs_write(Inputs *inputs, Region region, u64 *address, Error *error);
/* Completes a region from a `{buffer, offset?, stride?}` field; rows are packed by default. */
bool region_decode(Value map, Region *region, Error *error);

bool rows_decode(Inputs *inputs, const char *field, Value map, uint64_t sample_size, Rows *rows,
                 Error *error);

/* How to read a field that holds one value, or `count` of them. `owner` says one per what. */
typedef struct {
    const char *field, *owner;
    uint64_t count;
    bool is_float;
    uint32_t most; /* for integers */
} EachSpec;

/* Leaves `each` as it is if `value` is NULL. */
bool each_decode(Inputs *inputs, EachSpec spec, Value value, Each *each, Error *error);

/* Two such fields that bound a half-open range within [0, n]; by default all of it. */
typedef struct {
    const char *fields[2];
    Value values[2];
    const char *owner;
    uint64_t count;
    uint32_t n;
} RangeSpec;

bool range_decode(Inputs *inputs, RangeSpec spec, Each *from, Each *to, Error *error);

/* The fields of PAIRS_FIELDS or OUTPUT_FIELDS, copied out of any request that has them. */
FIELDS(PairsFields, pairs_fields, PAIRS_FIELDS)
FIELDS(OutputFields, output_fields, OUTPUT_FIELDS)
#define FIELD_COPY(name, type, need) .name = request->name, .has.name = request->has.name,

/* Leaves the window whole. */
bool pairs_decode(Inputs *inputs, const PairsFields *fields, Pairs *pairs, Error *error);
/* Sets and opens `inputs->load` and `store`. Either map may be NULL. */
bool callbacks_decode(Inputs *inputs, Value load, SampleType loaded, Value store, SampleType stored,
                      Error *error);
