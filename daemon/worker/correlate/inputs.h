/* The memory that one signal-processing request reads and writes, and the checks on it. */
#pragma once

#include "daemon/correlate/correlate.h"
#include "daemon/correlate/operations/staged.h"
#include "daemon/worker/handlers.h"

/* The part of a buffer that a field refers to. */
typedef struct {
    const char *field;
    CUdeviceptr address;
    uint64_t size;
} Claim;

/* Start it with inputs_open, and clean up with inputs_close. */
typedef struct {
    Client *client;
    Stream *stream;
    Claim *claims; /* which a further output must not overlap */
    size_t claim_count;
    bool transient; /* nobody reads the outputs once the client has left */
    Staged staged;  /* the arrays that came with the request */
    Callback *load, *store;
} Inputs;

FIELDS(QueueFields, queue_fields, QUEUE_FIELDS)

/*
 * An output may not overlap an input, so this marks the task as one that can be run again. A
 * request for which that does not hold must call inputs_forbid_repeat.
 */
bool inputs_open(Inputs *inputs, Client *client, QueueFields fields, Error *error);
void inputs_forbid_repeat(Inputs *inputs);
void inputs_close(Inputs *inputs);
/* Uploads what was staged. */
bool inputs_send(Inputs *inputs, Error *error);

/* `count` rows of `length` values of `size` bytes, `stride` values apart, in a client's buffer. */
typedef struct {
    const char *field;
    uint64_t buffer, offset;
    uint64_t count, length, stride, size;
} Region;

/* Each checks alignment and bounds. An output must not overlap what was read or written before. */
bool region_locate(Client *client, Region region, u64 *address, Error *error);
bool inputs_read(Inputs *inputs, Region region, u64 *address, Error *error);
bool inputs_write(Inputs *inputs, Region region, u64 *address, Error *error);
/* Completes a region from a `{buffer, offset?, stride?}` field; rows are packed by default. */
bool region_decode(Value map, Region *region, Error *error);
/* The same for a `{buffer, offset?}` field. */
bool region_decode_packed(Value map, Region *region, Error *error);

/* The region of decoded fields that include those of ROWS_FIELDS. */
#define region_of(name, fields, value_size)                                            \
    ((Region){name, (fields).buffer, (fields).offset, (fields).count, (fields).length, \
              (fields).has.stride ? (fields).stride : (fields).length, value_size})

#define fail_field(error, field) fail_within(error, "field '%s'", field)

/* Sets `*index` to the place of an optional field's word among `words`, unless it is absent. */
#define field_choose(fields, name, words, index, error) \
    (!(fields)->has.name ||                             \
     value_choose((fields)->name, #name, words, COUNT_OF(words), index, error))

/* Copies a group of fields out of any `request` that has them: (Group){GROUP_FIELDS(FIELD_COPY)}.
 */
#define FIELD_COPY(name, type, need) .name = request->name, .has.name = request->has.name,
#define QUEUE_OF_REQUEST ((QueueFields){QUEUE_FIELDS(FIELD_COPY)})
