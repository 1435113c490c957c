/* Texture handles, as launches and copies use them. */
#pragma once

#include "daemon/worker/client.h"
#include "proto/param.h"

extern const ObjectClass texture_class;

/* One level of a texture that has texels of its own. */
typedef struct {
    CUarray array;
    uint32_t texel_size;
    uint64_t size[3]; /* bytes in a row, rows, and slices or layers */
} TextureLevel;

bool client_texture_level(Client *client, uint64_t handle, uint32_t level, TextureLevel *found,
                          Error *error);

static inline bool argument_is_texture(Value argument) {
    return map_get(argument, "texture") || map_get(argument, "surface");
}

/* Writes what a kernel is given for a `{texture}` or `{surface, level?}` argument. */
bool texture_argument_write(Client *client, const Param *param, Value argument, void *out,
                            Error *error);
