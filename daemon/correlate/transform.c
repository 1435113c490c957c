/*
 * cuFFT sees the client's own rows only where that is harmless. Otherwise that side is staged in
 * scratch memory: cuFFT overwrites the input of c2r, wants real rows aligned like complex ones, and
 * may keep partial results in the buffers behind a callback.
 */
#include "daemon/correlate/transform.h"

#include "daemon/correlate/kernels/copy.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/sources.h"
#include "daemon/runtime/scratch.h"

enum { CHUNK_SAMPLES = 1 << 25 };

/* One side of one chunk. */
typedef struct {
    Side side;
    Port port;
    CUdeviceptr rows; /* the client's */
    bool staged;
    Scratch scratch;
} End;

static void end_release(End *end) {
    scratch_release(&end->scratch);
}

static bool end_open(End *end, const Transform *transform, bool output, uint64_t first,
                     uint64_t batch, Stream *stream, Error *error) {
    const Shape *shape = &transform->shape;
    end->side = shape_side(shape, output);
    end->port = output ? transform->output : transform->input;
    if (!end->port.stride || transform->batch == 1)
        end->port.stride = end->side.samples;
    uint64_t size = sample_size(end->side.type);
    end->rows = end->port.address + first * end->port.stride * size;
    end->staged = end->port.callback || end->rows % (shape->wide ? 16 : 8) ||
                  (!output && shape->type == FFT_C2R);
    return !end->staged ||
           scratch_acquire(&end->scratch, batch * end->side.samples * size, stream, error);
}

static uint64_t end_stride(const End *end) {
    return end->staged ? end->side.samples : end->port.stride;
}

static CUdeviceptr end_address(const End *end) {
    return end->staged ? end->scratch.address : end->rows;
}

static bool end_aim(const End *end, uint64_t first, uint64_t count, Stream *stream, Error *error) {
    uint64_t samples = end->side.samples;
    return !end->port.callback || callback_aim(end->port.callback, end->port.address,
                                               first * samples, count * samples, stream, error);
}

/* Fills or drains the staged rows, unless cuFFT's own callback does. */
static bool end_move(const End *end, bool output, const Plan *plan, uint64_t count, Stream *stream,
                     Error *error) {
    if (!end->staged || (end->port.callback && plan_has_callbacks(plan)))
        return true;
    if (end->port.callback)
        return callback_apply(end->port.callback, end->scratch.address, stream, error);
    uint64_t words = sample_size(end->side.type) / sizeof(u32);
    uint64_t length = end->side.samples * words;
    uint64_t stride = end->port.stride * words;
    CopyParams copy = {.to = output ? end->rows : end->scratch.address,
                       .from = output ? end->scratch.address : end->rows,
                       .to_stride = output ? stride : length,
                       .from_stride = output ? length : stride,
                       .length = (u32)length,
                       .count = (u32)count};
    return program_run(helpers_source, "copy_rows", length * count, &copy, stream, error);
}

static bool chunk_run(const Transform *transform, uint64_t first, uint64_t count, Stream *stream,
                      Error *error) {
    uint64_t batch = max_u64(count, transform->padded_batch);
    CLEANUP(end_release) End input = {0};
    CLEANUP(end_release) End output = {0};
    if (!end_open(&input, transform, false, first, batch, stream, error) ||
        !end_open(&output, transform, true, first, batch, stream, error))
        return false;
    PlanSpec spec = {transform->shape, batch, end_stride(&input), end_stride(&output)};
    if (!transform->separate) {
        spec.load = input.port.callback;
        spec.store = output.port.callback;
    }
    const Callback *suspect = spec.load ? spec.load : spec.store;
    Plan *plan = NULL;
    bool ok = plan_acquire(&spec, stream, &plan, error) &&
              end_aim(&input, transform->first_row + first, count, stream, error) &&
              end_aim(&output, transform->first_row + first, count, stream, error) &&
              end_move(&input, false, plan, count, stream, error) &&
              plan_execute(plan, end_address(&input), end_address(&output), transform->inverse,
                           suspect ? suspect->blame : "cuFFT", stream, error);
    if (ok && spec.load && spec.store)
        stream_blame(stream, spec.store->blame);
    ok = ok && end_move(&output, true, plan, count, stream, error);
    plan_release(plan, stream);
    return ok;
}

bool transform_run(const Transform *transform, Stream *stream, Error *error) {
    uint64_t chunk =
        max_u64(items_within(CHUNK_SAMPLES, shape_side(&transform->shape, false).samples),
                transform->padded_batch);
    for (uint64_t first = 0; first < transform->batch; first += chunk)
        if (!chunk_run(transform, first, min_u64(chunk, transform->batch - first), stream, error))
            return false;
    return true;
}

bool transform_rows(CUdeviceptr rows, uint32_t n, uint64_t count, Stream *stream, Error *error) {
    Transform transform = {.shape = {1, {n}}, .batch = count, .input = {rows}, .output = {rows}};
    return transform_run(&transform, stream, error);
}
