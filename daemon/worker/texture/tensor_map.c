/*
 * `tensor_map`: the descriptor with which a kernel has tiles of an array copied in bulk. It holds
 * only an address and a layout, and a buffer keeps its address in any worker, so the daemon hands
 * out the bytes and keeps nothing. The driver's refusals name no cause, so its rules stand here.
 */
#include <inttypes.h>

#include "daemon/worker/handlers.h"
#include "daemon/worker/texture/axes.h"

enum { AXES_MAX = 5, BOX_MAX = 256, STEP_MAX = 8, ALIGNMENT = 16 };

typedef struct {
    CUtensorMapDataType type;
    uint32_t element_size, axes;
    uint64_t shape[AXES_MAX], strides[AXES_MAX], box[AXES_MAX], steps[AXES_MAX];
    unsigned interleave, swizzle, promotion; /* as the driver's enumerations count them */
} Tensor;

static bool format_decode(const TensorMapRequest *request, Tensor *tensor, Error *error) {
    /* In the order of CUtensorMapDataType. */
    static const char *const names[] = {"u8",  "u16", "u32",  "i32",     "u64",  "i64",     "f16",
                                        "f32", "f64", "bf16", "f32_ftz", "tf32", "tf32_ftz"};
    static const uint8_t sizes[COUNT_OF(names)] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
    unsigned index = 0;
    if (!value_choose(request->format, "format", names, COUNT_OF(names), &index, error))
        return false;
    tensor->type = index;
    tensor->element_size = sizes[index];
    return !request->fill_nan || index >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 ||
           fail(error, ERR_BAD_ARGUMENT, "fill_nan: the format %s has no NaN", names[index]);
}

/* The driver counts these from 0 for none, then 1 for `least` bytes, 2 for twice that, and so on.
 */
static bool width_decode(uint32_t bytes, const char *field, uint32_t least, uint32_t most,
                         unsigned *index, Error *error) {
    if (bytes && (bytes < least || bytes > most || bytes & (bytes - 1)))
        return fail(error, ERR_BAD_ARGUMENT,
                    "%s: expected 0 or a power of two from %u to %u bytes, got %u", field, least,
                    most, bytes);
    *index = bytes ? 1 + __builtin_ctz(bytes / least) : 0;
    return true;
}

static bool axes_read(const TensorMapRequest *request, Tensor *tensor, Error *error) {
    uint32_t axes = tensor->axes = request->shape.size;
    if (!axes_decode(request->shape, "shape",
                     (AxesBounds){request->interleave ? 3 : 1, AXES_MAX, 1, 1ULL << 32},
                     tensor->shape, error))
        return false;
    uint64_t stride = tensor->element_size;
    for (uint32_t i = 0; i < axes; i++) {
        if (__builtin_mul_overflow(stride, tensor->shape[i], &stride))
            stride = UINT64_MAX;
        tensor->strides[i] = stride;
        tensor->steps[i] = 1;
    }
    return axes_decode(request->box, "box", (AxesBounds){axes, axes, 1, BOX_MAX}, tensor->box,
                       error) &&
           (!request->has.strides ||
            axes_decode(request->strides, "strides",
                        (AxesBounds){axes - 1, axes - 1, ALIGNMENT, (1ULL << 40) - 1},
                        tensor->strides, error)) &&
           (!request->has.steps ||
            axes_decode(request->steps, "steps", (AxesBounds){axes, axes, 1, STEP_MAX},
                        tensor->steps, error));
}

static bool alignment_check(const TensorMapRequest *request, const Tensor *tensor, Error *error) {
    uint64_t alignment = max_u64(ALIGNMENT, request->interleave);
    if (request->offset % alignment)
        return fail(error, ERR_BAD_ARGUMENT, "offset: expected a multiple of %" PRIu64, alignment);
    for (uint32_t i = 0; i + 1 < tensor->axes; i++)
        if (tensor->strides[i] % alignment)
            return fail(error, ERR_BAD_ARGUMENT,
                        "strides: rows and slices must be a multiple of %" PRIu64
                        " bytes apart, not %" PRIu64,
                        alignment, tensor->strides[i]);
    if (request->interleave)
        return request->interleave == ALIGNMENT || request->swizzle == request->interleave ||
               fail(error, ERR_BAD_ARGUMENT, "an interleave of 32 needs a swizzle of 32");
    uint64_t row = tensor->box[0] * tensor->element_size;
    if (row % ALIGNMENT)
        return fail(error, ERR_BAD_ARGUMENT,
                    "box: its rows must be a multiple of %d bytes, not %" PRIu64, ALIGNMENT, row);
    return !request->swizzle || row <= request->swizzle ||
           fail(error, ERR_BAD_ARGUMENT, "box: rows of %" PRIu64 " bytes exceed the swizzle of %u",
                row, request->swizzle);
}

/* From the first byte to just past the last. */
static uint64_t tensor_span(const Tensor *tensor) {
    unsigned __int128 span = tensor->shape[0] * tensor->element_size;
    for (uint32_t i = 1; i < tensor->axes; i++)
        span += (unsigned __int128)(tensor->shape[i] - 1) * tensor->strides[i - 1];
    return span > UINT64_MAX ? UINT64_MAX : (uint64_t)span;
}

bool handle_tensor_map(Client *client, const TensorMapRequest *request, Pack *result,
                       Error *error) {
    Tensor tensor = {0};
    CUdeviceptr address = 0;
    if (!format_decode(request, &tensor, error) ||
        !width_decode(request->interleave, "interleave", 16, 32, &tensor.interleave, error) ||
        !width_decode(request->swizzle, "swizzle", 32, 128, &tensor.swizzle, error) ||
        !width_decode(request->l2_promotion, "l2_promotion", 64, 256, &tensor.promotion, error) ||
        !axes_read(request, &tensor, error) || !alignment_check(request, &tensor, error) ||
        !client_range(client, request->buffer, request->offset, tensor_span(&tensor), &address,
                      error) ||
        !device_require(cu.cuTensorMapEncodeTiled && task_device(&client->task)->major >= 9,
                        "tensor maps", error))
        return false;
    cuuint32_t box[AXES_MAX];
    cuuint32_t steps[AXES_MAX];
    for (uint32_t i = 0; i < AXES_MAX; i++) {
        box[i] = (cuuint32_t)tensor.box[i];
        steps[i] = (cuuint32_t)tensor.steps[i];
    }
    CUtensorMap map = {0};
    if (!device_check(cu.cuTensorMapEncodeTiled(&map, tensor.type, tensor.axes, (void *)address,
                                                tensor.shape, tensor.strides, box, steps,
                                                tensor.interleave, tensor.swizzle, tensor.promotion,
                                                request->fill_nan),
                      "make the tensor map", error))
        return false;
    pack_bin(result, "data", &map, sizeof map);
    return true;
}
