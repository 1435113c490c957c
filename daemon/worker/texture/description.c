#include "daemon/worker/texture/description.h"

#include <inttypes.h>

#include "daemon/worker/texture/axes.h"
#include "proto/param.h"

enum { CUBE_FACES = 6, LAYERS_MAX = 2048, PITCH_ALIGNMENT = 32 };

static bool format_describe(const TexelsFields *texels, Scalar *scalar,
                            TextureDescription *description, Error *error) {
    static const char *const names[] = {"u8", "u16", "u32", "i8", "i16", "i32", "f16", "f32"};
    static const CUarray_format formats[] = {
        CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_UNSIGNED_INT32,
        CU_AD_FORMAT_SIGNED_INT8,   CU_AD_FORMAT_SIGNED_INT16,   CU_AD_FORMAT_SIGNED_INT32,
        CU_AD_FORMAT_HALF,          CU_AD_FORMAT_FLOAT};
    unsigned index = 0;
    if (!value_choose(texels->format, "format", names, COUNT_OF(names), &index, error))
        return false;
    uint32_t channels = texels->has.channels ? texels->channels : 1;
    if (channels != 1 && channels != 2 && channels != 4)
        return fail(error, ERR_BAD_ARGUMENT, "channels: expected 1, 2 or 4, got %u", channels);
    *scalar = scalar_parse(texels->format);
    description->array.Format = formats[index];
    description->array.NumChannels = channels;
    description->texel_size = channels * scalar->size;
    return true;
}

static bool view_describe(const TexelsFields *texels, TextureDescription *description,
                          Error *error) {
    if (texels->shape.size > 2 || texels->has.layers || texels->cubemap || texels->gather ||
        description->levels > 1)
        return fail(error, ERR_BAD_ARGUMENT,
                    "a view of a buffer has one or two axes, and no layers, faces, levels or "
                    "gather; copy the buffer into a texture of its own for those");
    uint64_t row = description->array.Width * description->texel_size;
    description->is_view = true;
    description->pitch = texels->has.pitch ? texels->pitch : row;
    if (texels->shape.size == 2 && (description->pitch < row || description->pitch > INT32_MAX ||
                                    description->pitch % PITCH_ALIGNMENT))
        return fail(error, ERR_BAD_ARGUMENT,
                    "pitch: a view's rows must be a multiple of %d bytes apart and hold %" PRIu64
                    " bytes, but they are %" PRIu64 " apart",
                    PITCH_ALIGNMENT, row, description->pitch);
    return place_decode(texels->view, &description->view, error) || fail_within(error, "view");
}

static bool layers_describe(const TexelsFields *texels, CUDA_ARRAY3D_DESCRIPTOR *array,
                            Error *error) {
    if (texels->has.layers && (array->Depth || texels->layers < 1 || texels->layers > LAYERS_MAX))
        return fail(error, ERR_BAD_ARGUMENT,
                    "layers: a texture of one or two axes may have 1 to %d", LAYERS_MAX);
    if (texels->cubemap && (array->Depth || array->Width != array->Height))
        return fail(error, ERR_BAD_ARGUMENT, "cubemap: the shape must be that of one square face");
    if (texels->gather && (texels->shape.size != 2 || texels->has.layers || texels->cubemap))
        return fail(error, ERR_BAD_ARGUMENT, "gather: the texture must be a plain one of two axes");
    array->Flags = CUDA_ARRAY3D_SURFACE_LDST | (texels->has.layers ? CUDA_ARRAY3D_LAYERED : 0) |
                   (texels->cubemap ? CUDA_ARRAY3D_CUBEMAP : 0) |
                   (texels->gather ? CUDA_ARRAY3D_TEXTURE_GATHER : 0);
    if (texels->has.layers || texels->cubemap)
        array->Depth = max_u64(texels->layers, 1) * (texels->cubemap ? CUBE_FACES : 1);
    return true;
}

static bool shape_describe(const TexelsFields *texels, TextureDescription *description,
                           Error *error) {
    uint64_t shape[3] = {0};
    if (!axes_decode(texels->shape, "shape", (AxesBounds){1, 3, 1, INT32_MAX}, shape, error))
        return false;
    description->array.Width = shape[0];
    description->array.Height = shape[1];
    description->array.Depth = shape[2];
    uint64_t longest = max_u64(shape[0], max_u64(shape[1], shape[2]));
    uint32_t most = (uint32_t)min_u64(64 - __builtin_clzll(longest), TEXTURE_LEVELS_MAX);
    description->levels = texels->has.levels ? texels->levels : 1;
    if (description->levels < 1 || description->levels > most)
        return fail(error, ERR_BAD_ARGUMENT, "levels: this shape allows 1 to %u, got %u", most,
                    description->levels);
    if (texels->has.view)
        return view_describe(texels, description, error);
    if (texels->has.pitch)
        return fail(error, ERR_BAD_ARGUMENT, "pitch: only a view of a buffer has one");
    return layers_describe(texels, &description->array, error);
}

/* A field that is absent gives `point`. */
static bool filter_describe(Str name, const char *field, CUfilter_mode *mode, Error *error) {
    static const char *const names[] = {"point", "linear"}; /* as CUfilter_mode counts them */
    unsigned index = 0;
    if (name.data && !value_choose(name, field, names, COUNT_OF(names), &index, error))
        return false;
    *mode = index;
    return true;
}

/* The last mode that is given also serves the remaining axes. */
static bool addresses_describe(const SamplerFields *fields, CUDA_TEXTURE_DESC *sampler,
                               Error *error) {
    static const char *const names[] = {"wrap", "clamp", "mirror", "border"}; /* CUaddress_mode */
    if (fields->address.size > 3)
        return fail(error, ERR_BAD_ARGUMENT, "address: expected at most 3 modes, got %u",
                    fields->address.size);
    unsigned mode = CU_TR_ADDRESS_MODE_CLAMP;
    for (uint32_t axis = 0; axis < 3; axis++) {
        Str name;
        if (axis < fields->address.size &&
            !(value_decode(&fields->address.ptr[axis], FIELD_STR, &name, error) &&
              value_choose(name, "address", names, COUNT_OF(names), &mode, error)))
            return false;
        /* The device would clamp instead, without a word. */
        if (!fields->normalized &&
            (mode == CU_TR_ADDRESS_MODE_WRAP || mode == CU_TR_ADDRESS_MODE_MIRROR))
            return fail(error, ERR_BAD_ARGUMENT, "address: %s needs normalized coordinates",
                        names[mode]);
        sampler->addressMode[axis] = mode;
    }
    return true;
}

static bool border_describe(const SamplerFields *fields, Scalar scalar, CUDA_TEXTURE_DESC *sampler,
                            Error *error) {
    if (fields->border.size > COUNT_OF(sampler->borderColor))
        return fail(error, ERR_BAD_ARGUMENT, "border: expected at most 4 numbers, got %u",
                    fields->border.size);
    for (uint32_t i = 0; i < fields->border.size; i++) {
        /* Where fetches give integers, the device takes the border's bits as they are. */
        bool whole = scalar.kind != 'f' && !fields->unit_range;
        Number number;
        if (!number_decode(whole ? scalar : (Scalar){'f', sizeof(float)}, &fields->border.ptr[i],
                           &number, error))
            return fail_within(error, "border");
        uint32_t bits = (uint32_t)number.bits;
        if (whole)
            memcpy(&sampler->borderColor[i], &bits, sizeof bits);
        else
            sampler->borderColor[i] = (float)number.real;
    }
    return true;
}

static bool sampler_describe(const SamplerFields *fields, Scalar scalar,
                             TextureDescription *description, Error *error) {
    CUDA_TEXTURE_DESC *sampler = &description->sampler;
    if (!filter_describe(fields->filter, "filter", &sampler->filterMode, error) ||
        !filter_describe(fields->level_filter, "level_filter", &sampler->mipmapFilterMode, error) ||
        !addresses_describe(fields, sampler, error) ||
        !border_describe(fields, scalar, sampler, error))
        return false;
    /* The device filters a texture of one axis as a single row, and would blend in the border. */
    if (!description->array.Height)
        sampler->addressMode[1] = CU_TR_ADDRESS_MODE_CLAMP;
    if (fields->unit_range && (scalar.kind == 'f' || scalar.size > 2))
        return fail(error, ERR_BAD_ARGUMENT,
                    "unit_range: the format must have 8 or 16-bit integers");
    bool gives_integers = scalar.kind != 'f' && !fields->unit_range;
    if (gives_integers && (sampler->filterMode || sampler->mipmapFilterMode))
        return fail(error, ERR_BAD_ARGUMENT,
                    "a linear filter gives floats, so it needs a float format or unit_range");
    if (description->levels > 1 && !fields->normalized)
        return fail(error, ERR_BAD_ARGUMENT, "several levels need normalized coordinates");
    if (description->is_view && !description->array.Height &&
        (sampler->filterMode || fields->normalized || fields->has.address || fields->has.border))
        return fail(error, ERR_BAD_ARGUMENT,
                    "a view of one axis serves tex1Dfetch, which takes no filter, address mode, "
                    "border or normalized coordinates");
    sampler->flags = (gives_integers ? CU_TRSF_READ_AS_INTEGER : 0) |
                     (fields->normalized ? CU_TRSF_NORMALIZED_COORDINATES : 0);
    sampler->maxMipmapLevelClamp = (float)(description->levels - 1);
    return true;
}

bool texture_describe(const TextureRequest *request, TextureDescription *description,
                      Error *error) {
    TexelsFields texels;
    SamplerFields sampler = {0};
    Scalar scalar;
    memset(description, 0, sizeof *description);
    return texels_fields_decode(request->texels, &texels, error) &&
           (!request->has.sampler || sampler_fields_decode(request->sampler, &sampler, error)) &&
           format_describe(&texels, &scalar, description, error) &&
           shape_describe(&texels, description, error) &&
           sampler_describe(&sampler, scalar, description, error);
}

void texture_level_size(const TextureDescription *description, uint32_t level, uint64_t size[3]) {
    const CUDA_ARRAY3D_DESCRIPTOR *array = &description->array;
    bool stacked = array->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    size[0] = max_u64(array->Width >> level, 1) * description->texel_size;
    size[1] = max_u64(array->Height >> level, 1);
    size[2] = stacked ? array->Depth : max_u64(array->Depth >> level, 1);
}
