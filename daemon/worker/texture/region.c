/* `copy_region`: copies of rows and slices that lie apart, between buffers and textures. */
#include <inttypes.h>

#include "daemon/worker/handlers.h"
#include "daemon/worker/texture/axes.h"
#include "daemon/worker/texture/texture.h"

/* Regions that interleave in one buffer are compared row by row, so their rows are bounded. */
enum { INTERLEAVED_ROWS_MAX = 1 << 24 };

/* One end of a copy: a texture's level, or memory if `array` is NULL. */
typedef struct {
    CUarray array;
    uint64_t origin[3];
    CUdeviceptr address;
    uint64_t pitch, rows;
    uint64_t span; /* from the first byte to just past the last */
} Region;

static bool region_in_texture(Client *client, Value value, const uint64_t size[3], Region *region,
                              Error *error) {
    static const char *const units[] = {"bytes in a row", "rows", "slices"};
    TextureRegion fields;
    TextureLevel level;
    if (!texture_region_decode(value, &fields, error) ||
        !axes_decode(fields.origin, "origin", (AxesBounds){0, 3, 0, INT32_MAX}, region->origin,
                     error) ||
        !client_texture_level(client, fields.texture, fields.level, &level, error))
        return false;
    if (region->origin[0] % level.texel_size || size[0] % level.texel_size)
        return fail(error, ERR_BAD_ARGUMENT, "a row must begin and end at a texel, of %u bytes",
                    level.texel_size);
    for (int axis = 0; axis < 3; axis++)
        if (region->origin[axis] + size[axis] > level.size[axis])
            return fail(error, ERR_BAD_ARGUMENT,
                        "%" PRIu64 " %s from %" PRIu64 " on do not fit in the texture, which has "
                        "%" PRIu64,
                        size[axis], units[axis], region->origin[axis], level.size[axis]);
    region->array = level.array;
    return true;
}

static bool region_in_buffer(Client *client, Value value, const uint64_t size[3], Region *region,
                             Error *error) {
    BufferRegion fields;
    if (!buffer_region_decode(value, &fields, error))
        return false;
    region->pitch = fields.has.pitch ? fields.pitch : size[0];
    region->rows = fields.has.rows ? fields.rows : size[1];
    if (region->pitch < size[0] || region->pitch > INT32_MAX)
        return fail(error, ERR_BAD_ARGUMENT,
                    "pitch: expected %" PRIu64 " to %d bytes, got %" PRIu64, size[0], INT32_MAX,
                    region->pitch);
    if (region->rows < size[1])
        return fail(error, ERR_BAD_ARGUMENT, "rows: expected at least %" PRIu64 ", got %" PRIu64,
                    size[1], region->rows);
    uint64_t last_row = (size[2] - 1) * region->rows + size[1] - 1;
    if (__builtin_mul_overflow(last_row, region->pitch, &region->span) ||
        __builtin_add_overflow(region->span, size[0], &region->span))
        region->span = UINT64_MAX;
    return client_range(client, fields.buffer, fields.offset, region->span, &region->address,
                        error);
}

static bool region_decode(Client *client, Value value, const char *field, const uint64_t size[3],
                          Region *region, Error *error) {
    *region = (Region){0};
    return (map_get(value, "texture") ? region_in_texture : region_in_buffer)(client, value, size,
                                                                              region, error) ||
           fail_within(error, "%s", field);
}

static bool ranges_meet(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size) {
    return a < b + b_size && b < a + a_size;
}

static uint64_t row_address(const Region *region, const uint64_t size[3], uint64_t row) {
    return region->address + (row / size[1] * region->rows + row % size[1]) * region->pitch;
}

static bool regions_check_apart(const Region *to, const Region *from, const uint64_t size[3],
                                Error *error) {
    bool overlap = to->array && to->array == from->array;
    for (int axis = 0; axis < 3; axis++)
        overlap &= ranges_meet(to->origin[axis], size[axis], from->origin[axis], size[axis]);
    if (ranges_meet(to->address, to->span, from->address, from->span)) {
        uint64_t rows = size[1] * size[2];
        if (rows > INTERLEAVED_ROWS_MAX)
            return fail(error, ERR_LIMIT, "regions that interleave may have at most %d rows",
                        INTERLEAVED_ROWS_MAX);
        for (uint64_t i = 0, j = 0; i < rows && j < rows && !overlap;) {
            uint64_t a = row_address(to, size, i);
            uint64_t b = row_address(from, size, j);
            overlap = ranges_meet(a, size[0], b, size[0]);
            i += a < b;
            j += a >= b;
        }
    }
    return !overlap || fail(error, ERR_BAD_ARGUMENT, "'to' and 'from' overlap");
}

static CUmemorytype region_type(const Region *region) {
    return region->array ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_UNIFIED;
}

bool handle_copy_region(Client *client, const CopyRegionRequest *request, Pack *result,
                        Error *error) {
    (void)result;
    uint64_t size[3] = {1, 1, 1};
    Region to;
    Region from;
    Stream *stream = NULL;
    if (!axes_decode(request->size, "size", (AxesBounds){1, 3, 1, INT32_MAX}, size, error) ||
        !region_decode(client, request->to, "to", size, &to, error) ||
        !region_decode(client, request->from, "from", size, &from, error) ||
        !regions_check_apart(&to, &from, size, error) ||
        !client_stream(client, request->has.stream, request->stream, &stream, error))
        return false;
    CUDA_MEMCPY3D copy = {
        .srcXInBytes = from.origin[0],
        .srcY = from.origin[1],
        .srcZ = from.origin[2],
        .srcMemoryType = region_type(&from),
        .srcDevice = from.address,
        .srcArray = from.array,
        .srcPitch = from.pitch,
        .srcHeight = from.rows,
        .dstXInBytes = to.origin[0],
        .dstY = to.origin[1],
        .dstZ = to.origin[2],
        .dstMemoryType = region_type(&to),
        .dstDevice = to.address,
        .dstArray = to.array,
        .dstPitch = to.pitch,
        .dstHeight = to.rows,
        .WidthInBytes = size[0],
        .Height = size[1],
        .Depth = size[2],
    };
    if (!to.array)
        client_note_output(client, map_u64(request->to, "buffer"));
    return stream_begin(stream, NULL, error) &&
           device_check(cu.cuMemcpy3DAsync(&copy, stream_handle(stream)), "copy", error);
}
