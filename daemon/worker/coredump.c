/*
 * GPU core dumps. The driver writes them only from a context that was created for it, and such a
 * context breaks if they are switched off. So they are on or off for a worker's whole life.
 */
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "daemon/worker/attributes.h"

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

static bool setting_write(int key, AttributeValue *value, Error *error) {
    size_t size = key == CU_COREDUMP_FILE ? strlen(value->text) + 1 : setting_size(key);
    return attribute_set_check(cu.cuCoredumpSetAttribute(key, value, &size), error);
}

bool coredump_get(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                  Error *error) {
    (void)subject;
    if (!coredump_offered(error))
        return false;
    size_t size = attribute->type == VALUE_TEXT ? sizeof value->text : setting_size(attribute->key);
    return attribute_read_check(cu.cuCoredumpGetAttribute(attribute->key, value, &size), error);
}

/* By default the driver aborts after a dump, and the fault would be reported as a crash. */
static bool abort_skip(Error *error) {
    const Attribute flags = {.key = CU_COREDUMP_GENERATION_FLAGS, .type = VALUE_INT};
    AttributeValue value = {.u64 = 0};
    if (!coredump_get(NULL, &flags, &value, error))
        return false;
    value.integer |= CU_COREDUMP_SKIP_ABORT;
    return setting_write(flags.key, &value, error);
}

bool coredump_set(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                  Error *error) {
    (void)subject;
    if (attribute->key == CU_COREDUMP_ENABLE_ON_EXCEPTION)
        return !value->integer == !device.dump_file ||
               fail(error, ERR_DENIED,
                    "the driver settles it when a context is made; connect %s `coredump`",
                    value->integer ? "with" : "without");
    return coredump_offered(error) && setting_write(attribute->key, value, error) &&
           abort_skip(error);
}

/* A worker dumps at most once, and process ids come round again. */
const char *coredump_prepare(const char *folder, Error *error) {
    static AttributeValue file;
    uint64_t tag;
    CLEANUP(fd_close) int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        error_set_errno(error,
                        "open the IPv4 socket without which the driver hangs in a core dump");
    else if (access(folder, W_OK | X_OK) < 0)
        error_set_errno(error, "write to the operator's coredump_dir");
    else if (getrandom(&tag, sizeof tag, 0) != sizeof tag)
        error_set_errno(error, "name the core dump");
    else if (snprintf(file.text, sizeof file.text, "%s/kiln-%d-%016" PRIx64 ".nvcudmp", folder,
                      getpid(), tag) >= (int)sizeof file.text)
        error_set(error, ERR_LIMIT, "the operator's coredump_dir is too long for the driver");
    else
        return file.text;
    return NULL;
}

bool coredump_enable(Error *error) {
    AttributeValue file;
    snprintf(file.text, sizeof file.text, "%s", device.dump_file);
    return coredump_offered(error) && setting_write(CU_COREDUMP_FILE, &file, error) &&
           setting_write(CU_COREDUMP_ENABLE_ON_EXCEPTION, &(AttributeValue){.u64 = 1}, error) &&
           abort_skip(error);
}
