#include "daemon/correlate/plan.h"

#include "daemon/correlate/sizes.h"
#include "daemon/runtime/gate.h"
#include "daemon/runtime/reclaim.h"
#include "daemon/runtime/scratch.h"

enum { SIDES = 2 };

struct Plan {
    Warm warm;
    cufftHandle handle;
    bool created, has_callbacks;
    bool used[2]; /* by direction; the first use loads kernels */
    size_t work_size;
    /* cuFFT keeps pointers to these. */
    Artifact *fragments[SIDES];
    void *blocks[SIDES];
};

/* Everything that shapes a plan, without padding. */
typedef struct {
    uint64_t lengths[3], type, wide, batch, strides[SIDES];
    CUdeviceptr blocks[SIDES];
    uint8_t digests[SIDES][sizeof((Callback *)NULL)->digest];
} PlanKey;

Side shape_side(const Shape *shape, bool output) {
    bool real = shape->type == (output ? FFT_C2R : FFT_R2C);
    uint64_t samples = shape->lengths[shape->rank - 1];
    if (shape->type != FFT_C2C && !real)
        samples = samples / 2 + 1;
    for (uint32_t i = 0; i + 1 < shape->rank; i++)
        samples *= shape->lengths[i];
    SampleType narrow = real ? SAMPLE_REAL : SAMPLE_COMPLEX;
    return (Side){shape->wide ? narrow + 1 : narrow, samples};
}

/* Lengths with a prime factor above 127 need large tables and have no callbacks. */
static bool shape_is_smooth(const Shape *shape) {
    for (uint32_t i = 0; i < shape->rank; i++)
        if (!is_smooth(shape->lengths[i], 127))
            return false;
    return true;
}

/* cuFFT does not tell what a plan holds: factors, kernels, and for Bluestein's method its chirps.
 */
static uint64_t plan_estimate(const PlanSpec *spec) {
    uint64_t bytes = (spec->load || spec->store ? 2 * MIB : 256 * KIB);
    bool smooth = shape_is_smooth(&spec->shape);
    for (uint32_t i = 0; i < spec->shape.rank; i++) {
        uint64_t row = (uint64_t)spec->shape.lengths[i] * (spec->shape.wide ? 16 : 8);
        bytes += smooth ? min_u64(row, MIB) : row + power_of_two_above(2 * row);
    }
    return bytes;
}

static void plan_clear(Plan *plan) {
    if (plan->created)
        cu.cufftDestroy(plan->handle);
    plan->created = false;
}

static void plan_destroy(Warm *warm) {
    Plan *plan = CONTAINER_OF(warm, Plan, warm);
    plan_clear(plan);
    for (unsigned side = 0; side < SIDES; side++)
        artifact_free(plan->fragments[side]);
    free(plan);
}

static const WarmKind PLAN = {plan_destroy};

static cufftResult plan_attach(Plan *plan, unsigned side, const Callback *callback) {
    Str ltoir = plan->fragments[side]->fields.ltoir;
    cufftXtCallbackType type = (side ? CUFFT_CB_ST_COMPLEX : CUFFT_CB_LD_COMPLEX) + callback->type;
    plan->blocks[side] = (void *)callback->block_address;
    return cu.cufftXtSetJITCallback(plan->handle, callback_symbol(callback), ltoir.data, ltoir.size,
                                    type, &plan->blocks[side]);
}

static cufftResult plan_shape(Plan *plan, const PlanSpec *spec) {
    static const cufftType TYPES[][2] = {
        {CUFFT_C2C, CUFFT_Z2Z}, {CUFFT_R2C, CUFFT_D2Z}, {CUFFT_C2R, CUFFT_Z2D}};
    const Shape *shape = &spec->shape;
    long long lengths[3];
    long long halved[3];
    for (uint32_t i = 0; i < shape->rank; i++) {
        lengths[i] = shape->lengths[i];
        halved[i] = i + 1 == shape->rank ? lengths[i] / 2 + 1 : lengths[i];
    }
    bool packed = spec->input_stride == shape_side(shape, false).samples &&
                  spec->output_stride == shape_side(shape, true).samples;
    long long *input = shape->type == FFT_C2R ? halved : lengths;
    long long *output = shape->type == FFT_R2C ? halved : lengths;
    return cu.cufftMakePlanMany64(plan->handle, (int)shape->rank, lengths, packed ? NULL : input, 1,
                                  (long long)spec->input_stride, packed ? NULL : output, 1,
                                  (long long)spec->output_stride, TYPES[shape->type][shape->wide],
                                  (long long)spec->batch, &plan->work_size);
}

static cufftResult plan_make(Plan *plan, const PlanSpec *spec) {
    plan_clear(plan);
    cufftResult result = cu.cufftCreate(&plan->handle);
    plan->created = result == CUFFT_SUCCESS;
    if (!result)
        result = cu.cufftSetAutoAllocation(plan->handle, 0);
    if (!result && plan->has_callbacks && spec->load)
        result = plan_attach(plan, 0, spec->load);
    if (!result && plan->has_callbacks && spec->store)
        result = plan_attach(plan, 1, spec->store);
    return result ? result : plan_shape(plan, spec);
}

static bool plan_build(Plan *plan, const PlanSpec *spec, Task *task, Error *error) {
    if (!gate_acquire(task, error))
        return false;
    cufftResult result = plan_make(plan, spec);
    if (result && result != CUFFT_ALLOC_FAILED && plan->has_callbacks) {
        plan->has_callbacks = false;
        result = plan_make(plan, spec);
    }
    /* cuFFT may still be copying its tables in the default stream, which ours do not wait for. */
    bool ok = device_check_fft(result, "make an FFT plan", error) &&
              device_check(cu.cuStreamSynchronize(NULL), "load an FFT plan", error);
    if (!ok)
        plan_clear(plan);
    gate_release(task);
    return ok;
}

static bool plan_prepare(Plan *plan, const PlanSpec *spec, Task *task, Error *error) {
    plan->has_callbacks =
        (spec->load || spec->store) && cu.cufftXtSetJITCallback && shape_is_smooth(&spec->shape);
    const Callback *callbacks[SIDES] = {spec->load, spec->store};
    for (unsigned side = 0; side < SIDES && plan->has_callbacks; side++)
        if (callbacks[side] && !callback_fragment(callbacks[side], &plan->fragments[side], error))
            return false;
    if (!charge_resize(task, &plan->warm.charge, RESOURCE_DEVICE_MEMORY, plan_estimate(spec),
                       error))
        return false;
    for (unsigned attempt = 0; !plan_build(plan, spec, task, error);)
        if (!reclaim_memory(task, &attempt, error))
            return false;
    return true;
}

static PlanKey plan_key(const PlanSpec *spec) {
    PlanKey key = {.type = spec->shape.type,
                   .wide = spec->shape.wide,
                   .batch = spec->batch,
                   .strides = {spec->input_stride, spec->output_stride}};
    for (uint32_t i = 0; i < spec->shape.rank; i++)
        key.lengths[i] = spec->shape.lengths[i];
    const Callback *callbacks[SIDES] = {spec->load, spec->store};
    for (unsigned side = 0; side < SIDES; side++) {
        if (!callbacks[side])
            continue;
        key.blocks[side] = callbacks[side]->block_address;
        memcpy(key.digests[side], callbacks[side]->digest, sizeof key.digests[side]);
    }
    return key;
}

bool plan_acquire(const PlanSpec *spec, Stream *stream, Plan **plan, Error *error) {
    _Static_assert(sizeof(PlanKey) <= WARM_KEY_MAX, "a plan's key must fit");
    Task *task = stream_task(stream);
    PlanKey key = plan_key(spec);
    Warm *warm = warm_take(&PLAN, &key, sizeof key, stream);
    if (warm) {
        task_count(task, COUNTER_PLAN_HITS);
        *plan = CONTAINER_OF(warm, Plan, warm);
        return true;
    }
    Plan *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory(error);
    if (!plan_prepare(made, spec, task, error)) {
        charge_refund(&made->warm.charge);
        plan_destroy(&made->warm);
        return false;
    }
    task_count(task, COUNTER_PLAN_BUILDS);
    warm_insert(&made->warm, &PLAN, &key, sizeof key, false, stream);
    *plan = made;
    return true;
}

bool plan_has_callbacks(const Plan *plan) {
    return plan->has_callbacks;
}

static cufftResult plan_queue(const Plan *plan, CUdeviceptr input, CUdeviceptr output, bool inverse,
                              CUdeviceptr work, Stream *stream) {
    cufftResult result = cu.cufftSetStream(plan->handle, stream_handle(stream));
    if (!result && work)
        result = cu.cufftSetWorkArea(plan->handle, (void *)work);
    return result ? result
                  : cu.cufftXtExec(plan->handle, (void *)input, (void *)output,
                                   inverse ? CUFFT_INVERSE : CUFFT_FORWARD);
}

bool plan_execute(Plan *plan, CUdeviceptr input, CUdeviceptr output, bool inverse,
                  const char *blame, Stream *stream, Error *error) {
    CLEANUP(scratch_release) Scratch work = {0};
    if (plan->work_size && !scratch_acquire(&work, plan->work_size, stream, error))
        return false;
    Task *task = stream_task(stream);
    bool first = !plan->used[inverse];
    if (first && !gate_acquire(task, error))
        return false;
    bool ok = stream_begin(stream, blame, error) &&
              device_check_fft(plan_queue(plan, input, output, inverse, work.address, stream),
                               "run an FFT", error);
    if (first)
        gate_release(task);
    plan->used[inverse] |= ok;
    return ok;
}

void plan_release(Plan *plan, Stream *stream) {
    if (plan)
        warm_put(&plan->warm, stream);
}
