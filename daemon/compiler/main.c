/* kiln-compiler: serves one build and exits. daemon/common/build.h has its contract. */
#include <cuda.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/common/build.h"
#include "daemon/compiler/base/process.h"
#include "daemon/compiler/build.h"
#include "daemon/compiler/host/build.h"
#include "proto/message.h"

typedef struct {
    const char *target;
    uint64_t memory, seconds;
    bool host, version;
} Arguments;

static bool number_parse(const char *text, uint64_t *number) {
    char *end;
    *number = strtoull(text, &end, 10);
    return end > text && !*end;
}

static bool arguments_parse(int argc, char **argv, Arguments *arguments) {
    static const struct option options[] = {
        {"target", required_argument, NULL, 't'},  {"memory", required_argument, NULL, 'm'},
        {"seconds", required_argument, NULL, 's'}, {"host", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},       {NULL},
    };
    for (int letter; (letter = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (letter == '?' || (letter == 'm' && !number_parse(optarg, &arguments->memory)) ||
            (letter == 's' && !number_parse(optarg, &arguments->seconds)))
            return false;
        if (letter == 't')
            arguments->target = optarg;
        arguments->host |= letter == 'h';
        arguments->version |= letter == 'v';
    }
    return optind == argc && (arguments->version || arguments->target);
}

/* NVIDIA's version numbers leave out the patch level, so the files stand for themselves. */
static uint64_t files_fingerprint(const Toolkit *toolkit) {
    const char *const files[] = {
        "/proc/self/exe",
        process_format("%s/libnvrtc.so.13", toolkit->lib),
        process_format("%s/libnvJitLink.so.13", toolkit->lib),
        process_format("%s/cuda_fp16.h", toolkit->include),
        process_format("%s/cccl/cub/version.cuh", toolkit->include),
    };
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct stat status;
        if (stat(files[i], &status) < 0)
            continue;
        hash = (hash + (uint64_t)status.st_size) * odd;
        hash = (hash + (uint64_t)status.st_mtim.tv_sec) * odd;
        hash = (hash + (uint64_t)status.st_mtim.tv_nsec) * odd;
    }
    return hash;
}

static int version_print(bool host) {
    Toolkit toolkit;
    Error error = {0};
    if (!paths_toolkit(&toolkit, &error)) {
        fprintf(stderr, "kiln-compiler: %s\n", error.message);
        return EXIT_FAILURE;
    }
    printf("kiln-compiler %s, artifacts %d, NVRTC %d, build %016" PRIx64 "%s%s\n", KILN_VERSION,
           ARTIFACT_REVISION, CUDA_VERSION / 1000, files_fingerprint(&toolkit),
           host ? ", host " : "", host ? host_build_version() : "");
    return EXIT_SUCCESS;
}

/* The descriptor is closed, so that no source can include it through /proc. */
static bool request_read(Document *document, Error *error) {
    struct stat status;
    if (fstat(BUILD_REQUEST_FD, &status) < 0)
        return fail_errno(error, "read the request");
    size_t size = (size_t)status.st_size;
    if (size > BUILD_REQUEST_SIZE_MAX)
        return fail(error, ERR_LIMIT, "the request has %zu bytes, more than the limit of %d", size,
                    BUILD_REQUEST_SIZE_MAX);
    char *bytes = process_alloc(size);
    if (pread(BUILD_REQUEST_FD, bytes, size, 0) != (ssize_t)size)
        return fail_errno(error, "read the request");
    close(BUILD_REQUEST_FD);
    return document_parse(document, (Str){bytes, size}, error);
}

int main(int argc, char **argv) {
    Arguments arguments = {0};
    if (!arguments_parse(argc, argv, &arguments)) {
        fputs("kiln-compiler is started by kilnd.\n"
              "usage: kiln-compiler --target sm_NN [--host] [--memory BYTES] [--seconds N]\n"
              "       kiln-compiler --version [--host]\n",
              stderr);
        return 2;
    }
    if (arguments.version)
        return version_print(arguments.host);

    Error error = {0};
    Document request = {0};
    Pack artifact = {0};
    Target device;
    if (process_start(arguments.memory, arguments.seconds,
                      arguments.host ? host_build_readable : NULL, &error) &&
        target_parse(str_from(arguments.target), &device, &error) &&
        request_read(&request, &error) &&
        build_run(&request.root, device, arguments.host, &artifact, &error))
        process_succeed(&artifact);
    process_fail(&error);
}
