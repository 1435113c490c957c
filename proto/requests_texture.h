/* Textures, pitched copies and tensor maps. See requests.h; docs/textures.md gives the meanings. */
#pragma once

#include "proto/fields.h"

// clang-format off
#define TEXELS_FIELDS(F) \
    F(shape, ARRAY, REQUIRED) F(format, STR, REQUIRED) F(channels, U32, OPTIONAL) \
    F(layers, U32, OPTIONAL) F(cubemap, BOOL, OPTIONAL) F(levels, U32, OPTIONAL) \
    F(gather, BOOL, OPTIONAL) F(view, MAP, OPTIONAL) F(pitch, U64, OPTIONAL)
#define SAMPLER_FIELDS(F) \
    F(filter, STR, OPTIONAL) F(level_filter, STR, OPTIONAL) F(address, ARRAY, OPTIONAL) \
    F(border, ARRAY, OPTIONAL) F(normalized, BOOL, OPTIONAL) F(unit_range, BOOL, OPTIONAL)
#define TEXTURE_FIELDS(F) F(texels, MAP, REQUIRED) F(sampler, MAP, OPTIONAL)
#define TEXTURE_ARGUMENT_FIELDS(F) \
    F(texture, HANDLE, OPTIONAL) F(surface, HANDLE, OPTIONAL) F(level, U32, OPTIONAL)

#define BUFFER_REGION_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(pitch, U64, OPTIONAL) \
    F(rows, U32, OPTIONAL)
#define TEXTURE_REGION_FIELDS(F) \
    F(texture, HANDLE, REQUIRED) F(level, U32, OPTIONAL) F(origin, ARRAY, OPTIONAL)
#define COPY_REGION_FIELDS(F) \
    F(to, MAP, REQUIRED) F(from, MAP, REQUIRED) F(size, ARRAY, REQUIRED) F(stream, HANDLE, OPTIONAL)

#define TENSOR_MAP_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(format, STR, REQUIRED) \
    F(shape, ARRAY, REQUIRED) F(strides, ARRAY, OPTIONAL) F(box, ARRAY, REQUIRED) \
    F(steps, ARRAY, OPTIONAL) F(interleave, U32, OPTIONAL) F(swizzle, U32, OPTIONAL) \
    F(l2_promotion, U32, OPTIONAL) F(fill_nan, BOOL, OPTIONAL)

#define TEXTURE_REQUESTS(X) \
    X(texture, TextureRequest, TEXTURE_FIELDS) \
    X(copy_region, CopyRegionRequest, COPY_REGION_FIELDS) \
    X(tensor_map, TensorMapRequest, TENSOR_MAP_FIELDS)
// clang-format on

FIELDS(TexelsFields, texels_fields, TEXELS_FIELDS)
FIELDS(SamplerFields, sampler_fields, SAMPLER_FIELDS)
FIELDS(TextureArgument, texture_argument, TEXTURE_ARGUMENT_FIELDS)
FIELDS(BufferRegion, buffer_region, BUFFER_REGION_FIELDS)
FIELDS(TextureRegion, texture_region, TEXTURE_REGION_FIELDS)
