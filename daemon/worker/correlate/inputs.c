#include "daemon/worker/correlate/inputs.h"

#include <inttypes.h>

bool inputs_open(Inputs *inputs, Client *client, QueueFields fields, Error *error) {
    inputs->client = client;
    if (!client_set_timeout(client, fields.has.timeout_ms, fields.timeout_ms, error) ||
        !client_stream(client, fields.has.stream, fields.stream, &inputs->stream, error))
        return false;
    stream_task(inputs->stream)->repeatable = true;
    return true;
}

void inputs_forbid_repeat(Inputs *inputs) {
    stream_task(inputs->stream)->repeatable = false;
}

void inputs_close(Inputs *inputs) {
    callback_close(inputs->load, inputs->stream);
    callback_close(inputs->store, inputs->stream);
    free(inputs->load);
    free(inputs->store);
    free(inputs->claims);
    staged_free(&inputs->staged);
}

bool inputs_send(Inputs *inputs, Error *error) {
    return staged_send(&inputs->staged, inputs->stream, error);
}

static bool claim_find(Client *client, Region region, Claim *claim, Error *error) {
    Buffer *buffer = NULL;
    if (!client_buffer(client, region.buffer, &buffer, error))
        return false;
    if (region.offset % region.size)
        return fail(error, ERR_BAD_ARGUMENT, "offset %" PRIu64 " is not a multiple of %" PRIu64,
                    region.offset, region.size);
    uint64_t size = 0;
    bool overflows = region.count && region.length &&
                     (__builtin_mul_overflow(region.count - 1, region.stride, &size) ||
                      __builtin_add_overflow(size, region.length, &size) ||
                      __builtin_mul_overflow(size, region.size, &size));
    if (overflows || region.offset > buffer->size || size > buffer->size - region.offset)
        return fail(error, ERR_BAD_ARGUMENT,
                    "the buffer is too small: it has %" PRIu64 " bytes, and %" PRIu64
                    " rows of %" PRIu64 " values, %" PRIu64
                    " apart, need %.0f from offset %" PRIu64,
                    buffer->size, region.count, region.length, region.stride,
                    overflows ? (double)region.count * (double)region.stride * (double)region.size
                              : (double)size,
                    region.offset);
    *claim = (Claim){region.field, buffer->address + region.offset, size};
    return true;
}

bool region_locate(Client *client, Region region, u64 *address, Error *error) {
    Claim claim;
    if (!claim_find(client, region, &claim, error))
        return fail_field(error, region.field);
    *address = claim.address;
    return true;
}

bool inputs_read(Inputs *inputs, Region region, u64 *address, Error *error) {
    Claim claim;
    if (!claim_find(inputs->client, region, &claim, error))
        return fail_field(error, region.field);
    Claim *grown = reallocarray(inputs->claims, inputs->claim_count + 1, sizeof *grown);
    if (!grown)
        return fail_memory(error);
    inputs->claims = grown;
    grown[inputs->claim_count++] = claim;
    *address = claim.address;
    return true;
}

bool inputs_write(Inputs *inputs, Region region, u64 *address, Error *error) {
    if (region.stride < region.length)
        return fail(error, ERR_BAD_ARGUMENT,
                    "field '%s': stride %" PRIu64 " is less than a row of %" PRIu64, region.field,
                    region.stride, region.length);
    if (!inputs_read(inputs, region, address, error))
        return false;
    if (!inputs->transient)
        client_note_output(inputs->client, region.buffer);
    const Claim *written = &inputs->claims[inputs->claim_count - 1];
    for (const Claim *other = inputs->claims; other < written; other++)
        if (max_u64(other->address, written->address) <
            min_u64(other->address + other->size, written->address + written->size))
            return fail(error, ERR_BAD_ARGUMENT, "field '%s' overlaps '%s'", region.field,
                        other->field);
    return true;
}

bool region_decode(Value map, Region *region, Error *error) {
    StridedFields fields;
    if (!map)
        return fail(error, ERR_BAD_ARGUMENT, "field '%s' is missing", region->field);
    if (!strided_fields_decode(map, &fields, error))
        return fail_field(error, region->field);
    region->buffer = fields.buffer;
    region->offset = fields.offset;
    region->stride = fields.has.stride ? fields.stride : region->length;
    return true;
}

bool region_decode_packed(Value map, Region *region, Error *error) {
    Place place;
    if (!place_decode(map, &place, error))
        return fail_field(error, region->field);
    region->buffer = place.buffer;
    region->offset = place.offset;
    region->stride = region->length;
    return true;
}
