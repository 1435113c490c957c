/*
 * Compile-cache entries. Each input is tried as a whole file, and then as the payload of an entry
 * that is sealed properly, since no mutation would get past the checksum to the artifact's decoder.
 */
#include "daemon/common/build.h"
#include "daemon/supervisor/cache/entry.h"
#include "proto/message.h"
#include "tests/fuzz/fuzz.h"

static const uint8_t key[BUILD_KEY_SIZE] = {0};
static const uint8_t other_key[BUILD_KEY_SIZE] = {[BUILD_KEY_SIZE - 1] = 1};

static void symbols_decode(msgpack_object_array symbols, Str bytes) {
    for (uint32_t i = 0; i < symbols.size; i++) {
        ArtifactSymbol symbol;
        Error error = {0};
        if (artifact_symbol_decode(&symbols.ptr[i], &symbol, &error))
            require(str_within(symbol.symbol, bytes) && str_within(symbol.name, bytes));
    }
}

static void artifact_decode(Str bytes) {
    CLEANUP(document_free) Document document = {0};
    ArtifactFields fields;
    Error error = {0};
    if (!document_parse(&document, bytes, &error) ||
        !artifact_fields_decode(&document.root, &fields, &error))
        return;
    require(str_within(fields.image, bytes) && str_within(fields.cubin, bytes));
    symbols_decode(fields.kernels, bytes);
    symbols_decode(fields.globals, bytes);
}

static void try_sealed(Str payload) {
    Str file = {NULL, CACHE_HEADER_SIZE + payload.size};
    CLEANUP(pointer_free) uint8_t *bytes = malloc(file.size);
    require(bytes);
    file.data = (const char *)bytes;
    cache_entry_header(key, payload, bytes);
    memcpy(bytes + CACHE_HEADER_SIZE, payload.data, payload.size);

    Str artifact;
    require(cache_entry_parse(file, key, &artifact) && str_equal(artifact, payload));
    artifact_decode(artifact);
    require(!cache_entry_parse(file, other_key, &artifact));

    uint32_t dice = 0;
    for (size_t i = 0; i < payload.size; i++)
        dice = dice * 31 + (uint8_t)payload.data[i];
    require(!cache_entry_parse((Str){file.data, dice % file.size}, key, &artifact));
    bytes[dice % file.size] ^= (uint8_t)(1U << (dice >> 29));
    require(!cache_entry_parse(file, key, &artifact));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Str input = {(const char *)data, size};
    Str artifact;
    if (cache_entry_parse(input, key, &artifact)) {
        require(str_within(artifact, input));
        artifact_decode(artifact);
    }
    if (size)
        try_sealed(input);
    return 0;
}
