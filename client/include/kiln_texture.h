/*
 * Textures and surfaces, pitched copies and tensor maps. kiln.h includes this header, and
 * docs/textures.md gives the meanings. Axes are listed as in CUDA: x, along a row, comes first.
 */
#ifndef KILN_TEXTURE_H
#define KILN_TEXTURE_H

#include "kiln.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef kiln_handle kiln_texture;

/* Only `format` and `width` are required. A zero or NULL member takes its default. */
typedef struct kiln_texture_options {
    size_t size;
    const char *format;            /* "u8", "u16", "u32", "i8", "i16", "i32", "f16" or "f32" */
    uint32_t width, height, depth; /* in texels; zero for an axis that the texture lacks */
    uint32_t channels;             /* 1, 2 or 4 */
    uint32_t layers, levels;
    bool cubemap, gather;

    kiln_place view; /* a buffer to read in place, instead of texels of the texture's own */
    uint64_t pitch;  /* the bytes from one of that buffer's rows to the next */

    const char *filter, *level_filter; /* "point" or "linear" */
    const char *address[3]; /* "clamp", "border", "wrap" or "mirror"; NULL repeats the one before */
    double border[4];
    bool normalized; /* coordinates run from 0 to 1 */
    bool unit_range; /* integers are fetched as floats from 0, or -1, to 1 */
} kiln_texture_options;

/* Its texels start as zero. Free it with kiln_free. */
KILN_API kiln_code kiln_create_texture(kiln *k, const kiln_texture_options *options,
                                       kiln_texture *texture);

/* Arguments for a cudaTextureObject_t and a cudaSurfaceObject_t. */
#define KILN_TEXTURE(texture) kiln_arg_texture(KILN_ARG_TEXTURE, texture, 0)
#define KILN_SURFACE(texture, level) kiln_arg_texture(KILN_ARG_SURFACE, texture, level)

static inline kiln_arg kiln_arg_texture(kiln_arg_type type, kiln_texture texture, uint32_t level) {
    kiln_arg arg = kiln_arg_place(texture, level);
    arg.type = type;
    return arg;
}

/* One end of a pitched copy. Set the members of a buffer or those of a texture. */
typedef struct kiln_region {
    kiln_buffer buffer;
    uint64_t offset;
    uint64_t pitch; /* the bytes from one row to the next; zero if the rows touch */
    uint32_t rows;  /* the rows from one slice to the next; zero if the slices touch */

    kiln_texture texture;
    uint32_t level;
    uint32_t x, y, z; /* where it begins; x counts bytes */
} kiln_region;

/* Posted. `size` counts the bytes of a row, the rows of a slice, and the slices. */
KILN_API kiln_code kiln_copy_region(kiln *k, const kiln_region *to, const kiln_region *from,
                                    kiln_dim size, kiln_stream stream);

enum { KILN_TENSOR_AXES_MAX = 5 };

typedef struct kiln_tensor_options {
    size_t size;
    kiln_place place;
    const char *format; /* such as "f32" or "bf16" */
    uint32_t axes;
    uint64_t shape[KILN_TENSOR_AXES_MAX], box[KILN_TENSOR_AXES_MAX]; /* in elements */
    uint64_t strides[KILN_TENSOR_AXES_MAX - 1]; /* in bytes, from the second axis on; or all zero */
    uint64_t steps[KILN_TENSOR_AXES_MAX];       /* in elements; or all zero */
    uint32_t interleave, swizzle, l2_promotion; /* in bytes; zero for none */
    bool fill_nan;                              /* outside the array, instead of zero */
} kiln_tensor_options;

/* The bytes of a CUtensorMap. Pass them with KILN_BYTES. */
typedef struct kiln_tensor_map {
    unsigned char bytes[128];
} kiln_tensor_map;

KILN_API kiln_code kiln_create_tensor_map(kiln *k, const kiln_tensor_options *options,
                                          kiln_tensor_map *map);

#ifdef __cplusplus
}
#endif

#endif
