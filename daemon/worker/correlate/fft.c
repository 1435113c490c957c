/* The request `fft`. */
#include <inttypes.h>

#include "daemon/correlate/sizes.h"
#include "daemon/correlate/transform.h"
#include "daemon/worker/correlate/callbacks.h"

#define BATCH_SAMPLES_MAX ((uint64_t)1 << 48)

static bool lengths_decode(Value value, Shape *shape, Error *error) {
    bool listed = value->type == MSGPACK_OBJECT_ARRAY;
    shape->rank = listed ? value->via.array.size : 1;
    if (shape->rank < 1 || shape->rank > COUNT_OF(shape->lengths))
        return fail(error, ERR_BAD_ARGUMENT, "expected 1 to 3 lengths, got %u", shape->rank);
    uint64_t samples = 1;
    for (uint32_t i = 0; i < shape->rank; i++) {
        if (!value_decode(listed ? &value->via.array.ptr[i] : value, FIELD_U32, &shape->lengths[i],
                          error))
            return false;
        samples *= shape->lengths[i];
        if (!samples)
            return fail(error, ERR_BAD_ARGUMENT, "a length is 0");
        if (samples > TRANSFORM_SAMPLES_MAX)
            return fail(error, ERR_LIMIT, "more than %d samples", TRANSFORM_SAMPLES_MAX);
    }
    return true;
}

static bool kind_decode(const FftRequest *request, Transform *transform, Error *error) {
    static const char *const TYPES[] = FFT_TYPE_WORDS;
    static const char *const PRECISIONS[] = {"single", "double"};
    static const char *const PATHS[] = {"auto", "separate"};
    unsigned type = 0;
    unsigned wide = 0;
    unsigned separate = 0;
    if (!field_choose(request, type, TYPES, &type, error) ||
        !field_choose(request, precision, PRECISIONS, &wide, error) ||
        !field_choose(request, path, PATHS, &separate, error))
        return false;
    transform->shape.type = type;
    transform->shape.wide = wide;
    transform->separate = separate;
    transform->inverse = type == FFT_C2C ? request->inverse : type == FFT_C2R;
    return !request->has.inverse || request->inverse == transform->inverse ||
           fail(error, ERR_BAD_ARGUMENT, "field 'inverse' contradicts type '%s'", TYPES[type]);
}

/* Behind a callback the buffer is only passed on: what is read or written there is unknown. */
static bool port_pass(Client *client, const char *field, Value map, Port *port, Error *error) {
    return !map || client_place(client, map, 0, &port->address, error) ||
           fail_within(error, "field '%s'", field);
}

static bool port_decode(Inputs *inputs, const FftRequest *request, Transform *transform,
                        bool output, Error *error) {
    Port *port = output ? &transform->output : &transform->input;
    Value map = output ? request->out : request->input;
    Side side = shape_side(&transform->shape, output);
    Region region = {output ? "out" : "input", .count = transform->batch, .length = side.samples,
                     .size = sample_size(side.type)};
    port->callback = output ? inputs->store : inputs->load;
    if (port->callback)
        return port_pass(inputs->client, region.field, map, port, error);
    if (!region_decode(map, &region, error))
        return false;
    port->stride = region.stride;
    if (region.stride < region.length)
        return fail(error, ERR_BAD_ARGUMENT,
                    "field '%s': stride %" PRIu64 " is less than a transform's %" PRIu64 " samples",
                    region.field, region.stride, region.length);
    if (!output)
        return inputs_read(inputs, region, &port->address, error);
    if (!region_locate(inputs->client, region, &port->address, error))
        return false;
    bool in_place = transform->shape.type == FFT_C2C && port->address == transform->input.address &&
                    port->stride == transform->input.stride;
    if (!in_place)
        return inputs_write(inputs, region, &port->address, error);
    client_note_output(inputs->client, region.buffer);
    inputs_forbid_repeat(inputs);
    return true;
}

bool handle_fft(Client *client, const FftRequest *request, Pack *result, Error *error) {
    (void)result;
    CLEANUP(inputs_close) Inputs inputs = {0};
    Transform transform = {.batch = request->has.batch ? request->batch : 1};
    const Shape *shape = &transform.shape;
    if (!inputs_open(&inputs, client, QUEUE_OF_REQUEST, error) ||
        !kind_decode(request, &transform, error))
        return false;
    if (!lengths_decode(request->shape, &transform.shape, error))
        return fail_within(error, "field 'shape'");
    if (transform.batch > BATCH_SAMPLES_MAX / shape_side(shape, false).samples)
        return fail(error, ERR_LIMIT, "field 'batch': more than 2^48 samples in all");
    return callbacks_decode(&inputs, request->load, shape_side(shape, false).type, request->store,
                            shape_side(shape, true).type, error) &&
           port_decode(&inputs, request, &transform, false, error) &&
           port_decode(&inputs, request, &transform, true, error) &&
           transform_run(&transform, inputs.stream, error);
}
