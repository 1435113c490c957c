/*
 * Fields that hold one value, or one for each template, segment or pair. Several come as an array,
 * as bin, or as `{buffer, offset?}`.
 */
#pragma once

#include "daemon/correlate/operations/scales.h"
#include "daemon/worker/correlate/inputs.h"

/* Indices are u32 and integers i32. The last two kinds are f64 in bin and f32 in a buffer. */
typedef enum { LIST_INDICES, LIST_INTEGERS, LIST_FACTORS, LIST_THRESHOLDS } ListKind;

typedef struct {
    const char *field;
    Value value;       /* NULL if the field is absent */
    const char *owner; /* what it holds one value for */
    uint64_t count;
    ListKind kind;
    uint32_t most;     /* for indices, and for the size of integers */
    const char *bound; /* what `most` is, for messages; or NULL */
} ListSpec;

static inline bool list_is_in_buffer(Value value) {
    return value && value->type == MSGPACK_OBJECT_MAP;
}

/* Gives the values to the host, from a buffer too. An absent field leaves `numbers` as it is. */
bool numbers_decode(Inputs *inputs, ListSpec spec, Numbers *numbers, Error *error);
/* Gives them to the kernels, so those in a buffer are not checked. Likewise for an absent field. */
bool each_decode(Inputs *inputs, ListSpec spec, Each *each, Error *error);
/* The second step of each_decode, for a caller that looks at the numbers first. */
bool each_stage(Inputs *inputs, ListSpec spec, const Numbers *numbers, Each *each, Error *error);

/* Two lists that bound half-open ranges within [0, most]; by default all of it. */
typedef struct {
    const char *fields[2];
    Value values[2];
    const char *owner;
    uint64_t count;
    uint32_t most;
    const char *bound;
} RangeSpec;

/* `*longest` is the length of the longest range, or 0 if a list is in a buffer. It may be NULL. */
bool range_decode(Inputs *inputs, RangeSpec spec, Each *from, Each *to, uint32_t *longest,
                  Error *error);
