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

bool artifact_build(const Pack *job, uint32_t timeout_ms, Artifact **artifact, Error *error) {
    if (job->failed)
        return fail_memory(error);
    if (job->size > BUILD_JOB_SIZE_MAX)
        return fail(error, ERR_LIMIT, "the input is larger than %d bytes", BUILD_JOB_SIZE_MAX);
    CLEANUP(fd_close) int job_fd = memfile_from(pack_bytes(job), error);
    CLEANUP(fd_close) int result_fd = -1;
    CLEANUP(memfile_unmap) Str bytes = {0};
    Packet packet = {.type = PACKET_BUILD, .timeout_ms = timeout_ms};
    if (job_fd < 0 || !uplink_call(&packet, job_fd, &result_fd, error)) {
        failure_read(result_fd, error);
        return false;
    }
    if (!memfile_map(result_fd, BUILD_RESULT_SIZE_MAX, &bytes, error) ||
        !artifact_from(packet.key, bytes, artifact, error))
        return false;
    (*artifact)->cached = packet.flag;
    return true;
}

void job_begin(Pack *job, const char *action, bool load) {
    pack_map(job, NULL);
    pack_text(job, "action", action);
    pack_bool(job, "load", load);
}

void job_begin_source(Pack *job, Str source, bool load) {
    job_begin(job, "compile", load);
    pack_array(job, "inputs");
    pack_map(job, NULL);
    pack_text(job, "kind", "source");
    pack_bin(job, "data", source.data, source.size);
}

bool artifact_compile(Str source, const char *const *options, bool load, Artifact **artifact,
                      Error *error) {
    CLEANUP(pack_free) Pack job = {0};
    job_begin_source(&job, source, load);
    if (options && *options)
        for (pack_array(&job, "options"); *options; options++)
            pack_text(&job, NULL, *options);
    pack_finish(&job);
    return artifact_build(&job, 0, artifact, error);
}
