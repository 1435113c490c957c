#include "daemon/runtime/artifact.h"

#include "daemon/common/memfile.h"
#include "daemon/runtime/uplink.h"

void artifact_free(Artifact *artifact) {
    if (!artifact)
        return;
    document_free(&artifact->document);
    free(artifact);
}

bool artifact_from(const uint8_t key[BUILD_KEY_SIZE], Str bytes, Artifact **artifact,
                   Error *error) {
    Artifact *made = malloc(sizeof *made + bytes.size);
    if (!made)
        return fail_memory(error);
    *made = (Artifact){.bytes = {(char *)(made + 1), bytes.size}};
    memcpy(made->key, key, sizeof made->key);
    if (bytes.size)
        memcpy(made + 1, bytes.data, bytes.size);
    if (document_parse(&made->document, made->bytes, error) &&
        artifact_fields_decode(&made->document.root, &made->fields, error)) {
        *artifact = made;
        return true;
    }
    artifact_free(made);
    error->code = ERR_INTERNAL;
    return fail_within(error, "the compiler's output is malformed");
}

/* The compiler's own account of a failure replaces the supervisor's. */
static void failure_read(int fd, Error *error) {
    CLEANUP(memfile_unmap) Str bytes = {0};
    CLEANUP(document_free) Document document = {0};
    Error ignored;
    if (fd >= 0 && memfile_map(fd, BUILD_RESULT_SIZE_MAX, &bytes, &ignored) &&
        document_parse(&document, bytes, &ignored))
        map_error(&document.root, error);
}

bool artifact_of_build(Task *task, const Pack *build, uint32_t timeout_ms, Artifact **artifact,
                       Error *error) {
    if (build->failed)
        return fail_memory(error);
    if (build->size > BUILD_REQUEST_SIZE_MAX)
        return fail(error, ERR_LIMIT, "the input is larger than %d bytes", BUILD_REQUEST_SIZE_MAX);
    CLEANUP(fd_close) int build_fd = memfile_from(pack_bytes(build), error);
    CLEANUP(fd_close) int result_fd = -1;
    CLEANUP(memfile_unmap) Str bytes = {0};
    Packet packet = {.type = PACKET_BUILD, .client = task->owner, .timeout_ms = timeout_ms};
    if (build_fd < 0 || !uplink_call(task, &packet, build_fd, &result_fd, error)) {
        failure_read(result_fd, error);
        return false;
    }
    if (!memfile_map(result_fd, BUILD_RESULT_SIZE_MAX, &bytes, error) ||
        !artifact_from(packet.key, bytes, artifact, error))
        return false;
    (*artifact)->cached = packet.flag;
    return true;
}

void build_begin(Pack *build, const char *action, bool load) {
    pack_map(build, NULL);
    pack_text(build, "action", action);
    pack_bool(build, "load", load);
}

void build_begin_source(Pack *build, Str source, bool load) {
    build_begin(build, "compile", load);
    pack_array(build, "inputs");
    pack_map(build, NULL);
    pack_text(build, "kind", "source");
    pack_bin(build, "data", source.data, source.size);
}

bool artifact_of_source(Task *task, Str source, const char *const *options, bool load,
                        Artifact **artifact, Error *error) {
    CLEANUP(pack_free) Pack build = {0};
    build_begin_source(&build, source, load);
    if (options && *options)
        for (pack_array(&build, "options"); *options; options++)
            pack_text(&build, NULL, *options);
    while (build.depth > 1)
        pack_end(&build);
    pack_bool(&build, "untyped", true);
    pack_finish(&build);
    return artifact_of_build(task, &build, 0, artifact, error);
}
