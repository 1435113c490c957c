#include "proto/frame.h"

typedef enum { FIXED, BYTES, ARRAY, MAP, INVALID } Shape;

/* The formats 0xc0 to 0xdf: the width of the length field, and the bytes that always follow. */
static const struct {
    uint8_t shape, width, fixed;
} formats[32] = {
    {FIXED, 0, 0},  {INVALID, 0, 0}, {FIXED, 0, 0}, {FIXED, 0, 0}, {BYTES, 1, 0}, {BYTES, 2, 0},
    {BYTES, 4, 0},  {BYTES, 1, 1},   {BYTES, 2, 1}, {BYTES, 4, 1}, {FIXED, 0, 4}, {FIXED, 0, 8},
    {FIXED, 0, 1},  {FIXED, 0, 2},   {FIXED, 0, 4}, {FIXED, 0, 8}, {FIXED, 0, 1}, {FIXED, 0, 2},
    {FIXED, 0, 4},  {FIXED, 0, 8},   {FIXED, 0, 2}, {FIXED, 0, 3}, {FIXED, 0, 5}, {FIXED, 0, 9},
    {FIXED, 0, 17}, {BYTES, 1, 0},   {BYTES, 2, 0}, {BYTES, 4, 0}, {ARRAY, 2, 0}, {ARRAY, 4, 0},
    {MAP, 2, 0},    {MAP, 4, 0},
};

typedef struct {
    Shape shape;
    uint64_t size;     /* the header and any payload, without children */
    uint64_t children; /* a map's keys count too */
} Header;

/* False while the header is incomplete. */
static bool header_read(const uint8_t *bytes, size_t available, Header *header) {
    uint8_t tag = bytes[0];
    uint64_t length = 0;
    *header = (Header){FIXED, 1, 0};
    if (tag >= 0x80 && tag < 0xc0) {
        header->shape = tag < 0x90 ? MAP : tag < 0xa0 ? ARRAY : BYTES;
        length = tag & (header->shape == BYTES ? 0x1f : 0x0f);
    } else if (tag >= 0xc0 && tag < 0xe0) {
        unsigned width = formats[tag - 0xc0].width;
        if (available <= width)
            return false;
        for (unsigned i = 1; i <= width; i++)
            length = length << 8 | bytes[i];
        header->shape = formats[tag - 0xc0].shape;
        header->size += width + formats[tag - 0xc0].fixed;
    }
    if (header->shape == BYTES)
        header->size += length;
    else
        header->children = header->shape == MAP ? 2 * length : length;
    return true;
}

static bool header_check(const FrameScanner *scanner, const Header *header, size_t size_max,
                         Error *error) {
    if (header->shape == INVALID)
        return fail(error, ERR_PROTOCOL, "byte 0xc1 at offset %zu is not msgpack", scanner->size);
    if (scanner->elements + header->children > FRAME_ELEMENTS_MAX)
        return fail(error, ERR_LIMIT, "the message has more than %d elements", FRAME_ELEMENTS_MAX);
    if (scanner->size + header->size + header->children > size_max)
        return fail(error, ERR_LIMIT, "the message is larger than %zu bytes", size_max);
    if (header->children && scanner->depth == FRAME_DEPTH_MAX)
        return fail(error, ERR_LIMIT, "the message nests deeper than %d levels", FRAME_DEPTH_MAX);
    return true;
}

FrameStatus frame_scan(FrameScanner *scanner, Str bytes, size_t size_max, Error *error) {
    while (scanner->size == 0 || scanner->depth > 0) {
        Header header;
        if (scanner->size >= bytes.size || !header_read((const uint8_t *)bytes.data + scanner->size,
                                                        bytes.size - scanner->size, &header))
            return FRAME_PARTIAL;
        if (!header_check(scanner, &header, size_max, error))
            return FRAME_REFUSED;
        scanner->size += header.size;
        scanner->elements += (uint32_t)header.children;
        if (header.children)
            scanner->remaining[scanner->depth++] = (uint32_t)header.children;
        else
            while (scanner->depth > 0 && --scanner->remaining[scanner->depth - 1] == 0)
                scanner->depth--;
    }
    return scanner->size <= bytes.size ? FRAME_COMPLETE : FRAME_PARTIAL;
}
