/* A `texture` request, checked and put into the driver's terms. Nothing here touches the device. */
#pragma once

#include "daemon/device/driver.h"
#include "proto/requests.h"

enum { TEXTURE_LEVELS_MAX = 18 };

typedef struct {
    CUDA_ARRAY3D_DESCRIPTOR array; /* an axis that the texture lacks has length 0 */
    uint32_t levels, texel_size;
    CUDA_TEXTURE_DESC sampler;

    /* A view reads a buffer in place, and has no texels of its own. */
    bool is_view;
    Place view;
    uint64_t pitch;
} TextureDescription;

bool texture_describe(const TextureRequest *request, TextureDescription *description, Error *error);
/* One level's size as a copy sees it: bytes in a row, rows, and slices or layers. */
void texture_level_size(const TextureDescription *description, uint32_t level, uint64_t size[3]);
