/* Textures, pitched copies and tensor maps. */
#include "client/lib/state.h"

static void pack_numbers(Pack *pack, const char *key, const uint64_t *numbers, size_t count) {
    pack_array(pack, key);
    for (size_t i = 0; i < count; i++)
        pack_u64(pack, NULL, numbers[i]);
    pack_end(pack);
}

static void texels_pack(Pack *pack, const kiln_texture_options *options) {
    const uint64_t shape[] = {options->width, options->height, options->depth};
    pack_map(pack, "texels");
    pack_numbers(pack, "shape", shape, options->depth ? 3 : options->height ? 2 : 1);
    pack_text(pack, "format", options->format);
    pack_nonzero(pack, "channels", options->channels);
    pack_nonzero(pack, "layers", options->layers);
    pack_nonzero(pack, "levels", options->levels);
    pack_bool(pack, "cubemap", options->cubemap);
    pack_bool(pack, "gather", options->gather);
    if (options->view.buffer)
        pack_place(pack, "view", options->view);
    pack_nonzero(pack, "pitch", options->pitch);
    pack_end(pack);
}

static void sampler_pack(Pack *pack, const kiln_texture_options *options) {
    pack_map(pack, "sampler");
    if (options->filter)
        pack_text(pack, "filter", options->filter);
    if (options->level_filter)
        pack_text(pack, "level_filter", options->level_filter);
    const char *const *given = options->address;
    if (given[0] || given[1] || given[2]) {
        const char *mode = "clamp";
        pack_array(pack, "address");
        for (size_t i = 0; i < COUNT_OF(options->address); i++)
            pack_text(pack, NULL, mode = given[i] ? given[i] : mode);
        pack_end(pack);
    }
    const double *border = options->border;
    if (border[0] != 0 || border[1] != 0 || border[2] != 0 || border[3] != 0) {
        pack_array(pack, "border");
        for (size_t i = 0; i < COUNT_OF(options->border); i++)
            pack_f64(pack, NULL, border[i]);
        pack_end(pack);
    }
    pack_bool(pack, "normalized", options->normalized);
    pack_bool(pack, "unit_range", options->unit_range);
    pack_end(pack);
}

kiln_code kiln_create_texture(kiln *k, const kiln_texture_options *options, kiln_texture *texture) {
    kiln_texture_options copy;
    kiln_code code = options_copy(k, &copy, sizeof copy, options);
    if (code || connection_lacks(k, copy.format, "format"))
        return code ? code : KILN_BAD_ARGUMENT;
    Pack *pack = connection_request(k, "texture");
    texels_pack(pack, &copy);
    sampler_pack(pack, &copy);
    return connection_create(k, "texture", texture);
}

/* Every member that is set is sent, so the daemon names a mix of the two kinds. */
static void region_pack(Pack *pack, const char *key, const kiln_region *region) {
    pack_map(pack, key);
    pack_nonzero(pack, "buffer", region->buffer);
    pack_nonzero(pack, "offset", region->offset);
    pack_nonzero(pack, "pitch", region->pitch);
    pack_nonzero(pack, "rows", region->rows);
    pack_nonzero(pack, "texture", region->texture);
    pack_nonzero(pack, "level", region->level);
    if (region->x || region->y || region->z)
        pack_numbers(pack, "origin", (uint64_t[]){region->x, region->y, region->z}, 3);
    pack_end(pack);
}

kiln_code kiln_copy_region(kiln *k, const kiln_region *to, const kiln_region *from, kiln_dim size,
                           kiln_stream stream) {
    if (LACKS(k, to) || LACKS(k, from))
        return KILN_BAD_ARGUMENT;
    Pack *pack = connection_notice(k, "copy_region");
    region_pack(pack, "to", to);
    region_pack(pack, "from", from);
    pack_numbers(pack, "size", (uint64_t[]){size.x, max_u64(size.y, 1), max_u64(size.z, 1)}, 3);
    pack_nonzero(pack, "stream", stream);
    return connection_post(k);
}

kiln_code kiln_create_tensor_map(kiln *k, const kiln_tensor_options *options,
                                 kiln_tensor_map *map) {
    kiln_tensor_options copy;
    kiln_code code = options_copy(k, &copy, sizeof copy, options);
    if (code || connection_lacks(k, copy.format, "format") || LACKS(k, map))
        return code ? code : KILN_BAD_ARGUMENT;
    if (copy.axes < 1 || copy.axes > KILN_TENSOR_AXES_MAX)
        return connection_fail(k, KILN_BAD_ARGUMENT, "axes: expected 1 to %d, got %u",
                               KILN_TENSOR_AXES_MAX, copy.axes);
    Pack *pack = connection_request(k, "tensor_map");
    pack_u64(pack, "buffer", copy.place.buffer);
    pack_nonzero(pack, "offset", copy.place.offset);
    pack_text(pack, "format", copy.format);
    pack_numbers(pack, "shape", copy.shape, copy.axes);
    pack_numbers(pack, "box", copy.box, copy.axes);
    if (copy.strides[0])
        pack_numbers(pack, "strides", copy.strides, copy.axes - 1);
    if (copy.steps[0])
        pack_numbers(pack, "steps", copy.steps, copy.axes);
    pack_nonzero(pack, "interleave", copy.interleave);
    pack_nonzero(pack, "swizzle", copy.swizzle);
    pack_nonzero(pack, "l2_promotion", copy.l2_promotion);
    pack_bool(pack, "fill_nan", copy.fill_nan);
    return connection_download(k, map->bytes, sizeof map->bytes);
}
