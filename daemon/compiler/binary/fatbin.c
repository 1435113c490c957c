#include "daemon/compiler/binary/fatbin.h"

#include <lz4.h>
#include <zstd.h>

#include "daemon/common/build.h"
#include "daemon/compiler/base/process.h"
#include "daemon/compiler/base/text.h"

typedef struct {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size; /* of what follows the header */
} FileHeader;

typedef struct {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size; /* of the payload, padded */
    uint32_t compressed_size, options_offset;
    uint32_t code_version, architecture;
    uint32_t name_offset, name_size;
    uint64_t flags, reserved, unpacked_size;
} EntryHeader;

enum { FLAG_LZ4 = 0x2000, FLAG_ZSTD = 0x8000, FLAG_SPECIFIC = 0x100000, FLAG_FAMILY = 0x200000 };

bool fatbin_recognize(Str data) {
    return text_begins(data, "\x50\xed\x55\xba");
}

/* Takes one entry off the front of `rest`. */
static bool entry_read(Str *rest, FatbinEntry *entry) {
    EntryHeader header;
    if (rest->size < sizeof header)
        return false;
    memcpy(&header, rest->data, sizeof header);
    if (header.header_size < sizeof header || header.header_size > rest->size ||
        header.size > rest->size - header.header_size || header.compressed_size > header.size)
        return false;
    bool compressed = header.flags & (FLAG_LZ4 | FLAG_ZSTD);
    *entry = (FatbinEntry){
        .kind = header.kind,
        .target = {.number = header.architecture, .virtual = header.kind != FATBIN_CUBIN},
        .payload = {rest->data + header.header_size,
                    compressed ? header.compressed_size : header.size},
        .flags = header.flags,
        .unpacked_size = header.unpacked_size};
    if (header.flags & (FLAG_SPECIFIC | FLAG_FAMILY))
        entry->target.suffix = header.flags & FLAG_SPECIFIC ? 'a' : 'f';
    *rest = text_from(*rest, header.header_size + header.size);
    return true;
}

bool fatbin_open(Str data, Fatbin *fatbin, Error *error) {
    FileHeader header = {0};
    if (!fatbin_recognize(data))
        return fail(error, ERR_BAD_ARGUMENT, "the data is not a fatbin");
    memcpy(&header, data.data, min_u64(data.size, sizeof header));
    if (header.header_size < sizeof header || header.header_size > data.size ||
        header.size > data.size - header.header_size)
        return fail(error, ERR_BAD_ARGUMENT, "the fatbin is truncated at %zu bytes", data.size);
    Str rest = {data.data + header.header_size, header.size};
    *fatbin = (Fatbin){process_alloc((rest.size / sizeof(EntryHeader) + 1) * sizeof(FatbinEntry))};
    for (; rest.size; fatbin->count++)
        if (!entry_read(&rest, &fatbin->entries[fatbin->count]))
            return fail(error, ERR_BAD_ARGUMENT, "the fatbin is damaged: entry %zu is not valid",
                        fatbin->count);
    return true;
}

bool fatbin_unpack(const FatbinEntry *entry, Str *bytes, Error *error) {
    Str packed = entry->payload;
    size_t size = entry->unpacked_size;
    *bytes = packed;
    if (!(entry->flags & (FLAG_LZ4 | FLAG_ZSTD)))
        return true;
    if (size > BUILD_RESULT_SIZE_MAX)
        return fail(error, ERR_LIMIT, "the fatbin's code for %s unpacks to more than %d bytes",
                    target_name(entry->target), BUILD_RESULT_SIZE_MAX);
    char *data = process_alloc(size);
    size_t got = entry->flags & FLAG_ZSTD
                     ? ZSTD_decompress(data, size, packed.data, packed.size)
                     : (size_t)LZ4_decompress_safe(packed.data, data, (int)packed.size, (int)size);
    *bytes = (Str){data, size};
    return got == size ||
           fail(error, ERR_BAD_ARGUMENT, "the fatbin is damaged: its code for %s does not unpack",
                target_name(entry->target));
}
