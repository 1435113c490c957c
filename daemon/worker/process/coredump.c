#include "daemon/worker/process/coredump.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>

enum { PATH_SIZE = 1024 }; /* the most that the driver takes */

/* cuda.h gives no width for the flags, but the driver tells each attribute's. */
static size_t setting_size(int key) {
    size_t size = 0;
    if (cu.cuCoredumpGetAttribute(key, NULL, &size) == CUDA_SUCCESS && size &&
        size <= sizeof(uint64_t))
        return size;
    return key == CU_COREDUMP_GENERATION_FLAGS ? sizeof(int) : sizeof(bool);
}

static bool coredump_offered(Error *error) {
    return device_require(cu.cuCoredumpGetAttribute && cu.cuCoredumpSetAttribute, "core dumps",
                          error);
}

static bool setting_write(int key, void *value, Error *error) {
    size_t size = key == CU_COREDUMP_FILE ? strlen(value) + 1 : setting_size(key);
    CUresult result = cu.cuCoredumpSetAttribute(key, value, &size);
    if (result == CUDA_ERROR_NOT_PERMITTED)
        return fail(error, ERR_BAD_ARGUMENT, "the driver does not permit changing it now");
    return device_check(result, "set it to that value", error);
}

bool coredump_read(CUcoredumpSettings key, void *value, size_t size, Error *error) {
    if (!coredump_offered(error))
        return false;
    if (key != CU_COREDUMP_FILE && key != CU_COREDUMP_PIPE)
        size = setting_size(key);
    return device_check(cu.cuCoredumpGetAttribute(key, value, &size), "read it", error);
}

/* By default the driver aborts after a dump, and the fault would be reported as a crash. */
static bool abort_skip(Error *error) {
    uint64_t flags = 0;
    if (!coredump_read(CU_COREDUMP_GENERATION_FLAGS, &flags, sizeof flags, error))
        return false;
    flags |= CU_COREDUMP_SKIP_ABORT;
    return setting_write(CU_COREDUMP_GENERATION_FLAGS, &flags, error);
}

bool coredump_write(CUcoredumpSettings key, void *value, Error *error) {
    return coredump_offered(error) && setting_write(key, value, error) && abort_skip(error);
}

/* A worker dumps at most once, and process ids come round again. */
char *coredump_prepare(const char *folder, Error *error) {
    char file[PATH_SIZE];
    char *copy = NULL;
    uint64_t tag;
    CLEANUP(fd_close) int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        error_set_errno(error,
                        "open the IPv4 socket without which the driver hangs in a core dump");
    else if (access(folder, W_OK | X_OK) < 0)
        error_set_errno(error, "write to the operator's coredump_dir");
    else if (getrandom(&tag, sizeof tag, 0) != sizeof tag)
        error_set_errno(error, "name the core dump");
    else if (snprintf(file, sizeof file, "%s/kiln-%d-%016" PRIx64 ".nvcudmp", folder, getpid(),
                      tag) >= (int)sizeof file)
        error_set(error, ERR_LIMIT, "the operator's coredump_dir is too long for the driver");
    else if (!(copy = strdup(file)))
        (void)fail_memory(error);
    return copy;
}

bool coredump_enable(const char *file, Error *error) {
    return coredump_offered(error) && setting_write(CU_COREDUMP_FILE, (char *)file, error) &&
           coredump_write(CU_COREDUMP_ENABLE_ON_EXCEPTION, &(uint64_t){1}, error);
}
