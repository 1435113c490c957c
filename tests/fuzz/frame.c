/*
 * The frame scanner. An input's first byte chooses where the rest is split, and its second a size
 * limit. The verdict must not depend on the splits, and must agree with msgpack-c.
 */
#include "proto/frame.h"

#include <msgpack.h>

#include "tests/fuzz/fuzz.h"

typedef struct {
    FrameStatus status;
    ErrorCode code;
    size_t size;
} Verdict;

/* Scans a copy, so that a look past what has arrived is a heap overflow. */
static Verdict scan_prefix(FrameScanner *scanner, Str bytes, size_t arrived, size_t size_max) {
    CLEANUP(pointer_free) char *copy = malloc(max_u64(arrived, 1));
    require(copy);
    memcpy(copy, bytes.data, arrived);
    Error error = {0};
    FrameStatus status = frame_scan(scanner, (Str){copy, arrived}, size_max, &error);
    require((status == FRAME_REFUSED) == (error.code != ERR_NONE));
    require(status != FRAME_COMPLETE || scanner->size <= min_u64(arrived, size_max));
    return (Verdict){status, error.code, scanner->size};
}

static Verdict scan_whole(Str bytes, size_t size_max) {
    return scan_prefix(&(FrameScanner){0}, bytes, bytes.size, size_max);
}

static Verdict scan_split(Str bytes, size_t size_max, uint32_t dice) {
    FrameScanner scanner = {0};
    for (size_t arrived = 0;;) {
        Verdict verdict = scan_prefix(&scanner, bytes, arrived, size_max);
        if (verdict.status != FRAME_PARTIAL || arrived == bytes.size)
            return verdict;
        dice = dice * 1664525 + 1013904223;
        arrived = min_u64(bytes.size, arrived + (dice >> 16) % (4 + arrived / 4));
    }
}

static uint64_t count_elements(const msgpack_object *value, unsigned depth) {
    uint64_t count = 0;
    if (value->type == MSGPACK_OBJECT_ARRAY)
        for (uint32_t i = 0; i < value->via.array.size; i++)
            count += 1 + count_elements(&value->via.array.ptr[i], depth + 1);
    if (value->type == MSGPACK_OBJECT_MAP)
        for (uint32_t i = 0; i < value->via.map.size; i++)
            count += 2 + count_elements(&value->via.map.ptr[i].key, depth + 1) +
                     count_elements(&value->via.map.ptr[i].val, depth + 1);
    require(depth <= FRAME_DEPTH_MAX);
    return count;
}

static void compare_with_msgpack(Str bytes, Verdict verdict) {
    msgpack_zone zone;
    msgpack_object root;
    size_t used = 0;
    require(msgpack_zone_init(&zone, 1024));
    msgpack_unpack_return result = msgpack_unpack(bytes.data, bytes.size, &used, &zone, &root);
    if (verdict.status == FRAME_COMPLETE) {
        require(result == MSGPACK_UNPACK_SUCCESS || result == MSGPACK_UNPACK_EXTRA_BYTES);
        require(used == verdict.size);
        require(count_elements(&root, 0) <= FRAME_ELEMENTS_MAX);
    } else {
        require(result == (verdict.status == FRAME_PARTIAL ? MSGPACK_UNPACK_CONTINUE
                                                           : MSGPACK_UNPACK_PARSE_ERROR));
    }
    msgpack_zone_destroy(&zone);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    Str bytes = {(const char *)data + 2, size - 2};
    Verdict whole = scan_whole(bytes, FRAME_SIZE_MAX);
    Verdict split = scan_split(bytes, FRAME_SIZE_MAX, data[0]);
    require(split.status == whole.status && split.code == whole.code && split.size == whole.size);
    /* What is past a limit is exactly what msgpack-c must never be shown. */
    if (whole.code != ERR_LIMIT)
        compare_with_msgpack(bytes, whole);

    Verdict limited = scan_whole(bytes, data[1]);
    if (whole.status == FRAME_COMPLETE)
        require(whole.size <= data[1] ? limited.status == FRAME_COMPLETE
                                      : limited.code == ERR_LIMIT);
    else
        require(limited.status != FRAME_COMPLETE);
    return 0;
}
