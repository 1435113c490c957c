/* Writes the fuzzers' first inputs: `seed-fuzzers FOLDER` fills FOLDER/frame, request and cache. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/common/build.h"
#include "daemon/supervisor/cache/entry.h"
#include "proto/requests.h"
#include "tests/support/format.h"

static const char *folder;
static Pack pack;

static void seed_write(const char *target, Str prefix, Str bytes) {
    static unsigned number;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, target);
    mkdir(path, 0777);
    snprintf(path, sizeof path, "%s/%s/seed-%u", folder, target, number++);
    FILE *file = fopen(path, "we");
    if (!file || fwrite(prefix.data, 1, prefix.size, file) != prefix.size ||
        fwrite(bytes.data, 1, bytes.size, file) != bytes.size || fclose(file) != 0) {
        perror(path);
        exit(1);
    }
}

static void message_seed(void) {
    pack_finish(&pack);
    seed_write("request", str_from(""), pack_bytes(&pack));
    seed_write("frame", str_from("\x07\xff"), pack_bytes(&pack));
    pack_reset(&pack);
}

static void field_seed(const char *name, FieldType type) {
    if (type == FIELD_BOOL)
        pack_bool(&pack, name, true);
    else if (type == FIELD_F64)
        pack_f64(&pack, name, 0.5);
    else if (type == FIELD_STR)
        pack_text(&pack, name, "t\u00e9xt");
    else if (type == FIELD_BIN)
        pack_bin(&pack, name, "\0\1\2", 3);
    else if (type == FIELD_MAP)
        pack_format(&pack, "%s: {buffer: 0x100000001, offset: 256}", name);
    else if (type == FIELD_ARRAY || type == FIELD_ANY)
        pack_format(&pack, "%s: [1, {i32: -5}, {f32: 1.5}, nil]", name);
    else
        pack_u64(&pack, name, 300);
}

#define FIELD_SEED(name, type, need) field_seed(#name, FIELD_##type);
#define REQUEST_SEED(method, Type, LIST) \
    message_request(&pack, 7, #method);  \
    LIST(FIELD_SEED) message_seed();

static void message_seeds(void) {
    REQUESTS(REQUEST_SEED)
    REQUEST_SEED(hello, HelloRequest, HELLO_FIELDS)
    pack_format(&pack, "[2, sync, []]");
    message_seed();
    pack_format(&pack, "[1, 7, {code: compile_failed, message: m, log: l}, nil]");
    message_seed();
}

static void cache_seeds(void) {
    pack_format(
        &pack,
        "{image: %p, cubin: %p, ptx: %p, ltoir: %p, names: {'f<1>': _Z1f}, prints: true,"
        " kernels: [{symbol: _Z1f, name: f, params: [{}]}], globals: [{symbol: g, name: g}],"
        " log: '', wall_ms: 1.5}",
        BIN("i", 1), BIN("c", 1), BIN("p", 1), BIN("l", 1));
    uint8_t header[CACHE_HEADER_SIZE];
    cache_entry_header((const uint8_t[BUILD_KEY_SIZE]){0}, pack_bytes(&pack), header);
    seed_write("cache", str_from(""), pack_bytes(&pack));
    seed_write("cache", (Str){(const char *)header, sizeof header}, pack_bytes(&pack));
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: seed-fuzzers FOLDER\n", stderr);
        return 2;
    }
    folder = argv[1];
    mkdir(folder, 0777);
    message_seeds();
    cache_seeds();
    pack_free(&pack);
    return 0;
}
