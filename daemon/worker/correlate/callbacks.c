#include "daemon/worker/correlate/callbacks.h"

#include <inttypes.h>

enum { BLOCK_ALIGNMENT = _Alignof(KilnBlock) };

/* One member of the parameter block. */
typedef struct {
    Str bytes;
    uint64_t alignment;
    Argument argument;
} Member;

static bool aligned_decode(Value value, Member *member, Error *error) {
    AlignedFields fields;
    if (!aligned_fields_decode(value, &fields, error))
        return false;
    *member = (Member){fields.bytes, fields.align};
    return (fields.align && BLOCK_ALIGNMENT % fields.align == 0) ||
           fail(error, ERR_BAD_ARGUMENT, "field 'align': expected 1, 2, 4, 8 or 16, got %u",
                fields.align);
}

/*
 * A type's alignment divides its size. Plain bytes are therefore taken only at an offset that suits
 * every type of their size, since anywhere else the struct may or may not have padding before them.
 */
static bool member_decode(Client *client, Value value, uint64_t offset, Member *member,
                          Error *error) {
    if (map_get(value, "bytes"))
        return aligned_decode(value, member, error);
    if (!value_is_bytes(value)) {
        if (!argument_decode(client, value, &member->argument, error))
            return false;
        member->bytes = (Str){member->argument.data, member->argument.size};
        member->alignment = member->argument.size;
        return true;
    }
    if (!value_decode(value, FIELD_BIN, &member->bytes, error))
        return false;
    size_t size = member->bytes.size;
    member->alignment = size ? min_u64(size & -size, BLOCK_ALIGNMENT) : 1;
    return offset % member->alignment == 0 ||
           fail(error, ERR_BAD_ARGUMENT,
                "%zu bytes of an unknown type may begin at offset %" PRIu64
                " or, after padding, as late as %" PRIu64
                "; give their members one by one with any padding, or the whole block as bytes",
                size, offset, round_up(offset, member->alignment));
}

static bool params_decode(Client *client, Value params, KilnBlock *block, Error *error) {
    bool listed = params->type == MSGPACK_OBJECT_ARRAY;
    if (!listed && !value_is_bytes(params))
        return fail(error, ERR_BAD_ARGUMENT, "expected an array or bin, got %s",
                    value_type_name(params));
    uint64_t used = 0;
    for (uint32_t i = 0; i < (listed ? params->via.array.size : 1); i++) {
        Member member;
        if (!member_decode(client, listed ? &params->via.array.ptr[i] : params, used, &member,
                           error))
            return fail_within(error, "value %u", i);
        if (!member.bytes.size)
            continue;
        used = round_up(used, member.alignment);
        if (used + member.bytes.size > sizeof block->params)
            return fail(error, ERR_LIMIT, "more than %zu bytes", sizeof block->params);
        memcpy(block->params + used, member.bytes.data, member.bytes.size);
        used += member.bytes.size;
    }
    return true;
}

static bool callback_decode(Inputs *inputs, Value map, bool stores, SampleType type, Error *error) {
    if (!map)
        return true;
    const char *field = stores ? "store" : "load";
    CallbackFields fields;
    if (!callback_fields_decode(map, &fields, error))
        return fail_field(error, field);
    Callback *callback = calloc(1, sizeof *callback);
    if (!callback)
        return fail_memory(error);
    *(stores ? &inputs->store : &inputs->load) = callback;
    /* A callback may write to any of the client's buffers. */
    client_note_output(inputs->client, 0);
    inputs_forbid_repeat(inputs);
    callback->source = fields.source;
    callback->name = fields.name;
    callback->params_global = fields.params_global;
    callback->stores = stores;
    if (fields.params && !params_decode(inputs->client, fields.params, &callback->block, error))
        return fail_within(error, "field '%s': field 'params'", field);
    return callback_open(callback, type, inputs->stream, error) || fail_field(error, field);
}

bool callbacks_decode(Inputs *inputs, Value load, SampleType loaded, Value store, SampleType stored,
                      Error *error) {
    return callback_decode(inputs, load, false, loaded, error) &&
           callback_decode(inputs, store, true, stored, error);
}
