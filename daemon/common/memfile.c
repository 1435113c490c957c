#include "daemon/common/memfile.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { SEALS_ALL = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE };

int memfile_create(const char *name, uint64_t size, Error *error) {
    CLEANUP(fd_close) int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
        return fd_take(&fd);
    error_set_errno(error, "create shared memory");
    return -1;
}

int memfile_from(Str bytes, Error *error) {
    CLEANUP(fd_close) int fd = memfile_create("kiln-data", 0, error);
    if (fd < 0 || (file_write_at(fd, bytes, 0) && fcntl(fd, F_ADD_SEALS, SEALS_ALL) == 0))
        return fd_take(&fd);
    error_set_errno(error, "fill shared memory");
    return -1;
}

bool memfile_map(int fd, size_t size_max, Str *bytes, Error *error) {
    struct stat status;
    if (fcntl(fd, F_ADD_SEALS, SEALS_ALL) < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "seal shared memory");
    size_t size = (size_t)status.st_size;
    if (size > size_max)
        return fail(error, ERR_LIMIT, "%zu bytes are more than the limit of %zu", size, size_max);
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (data == MAP_FAILED)
        return fail_errno(error, "map shared memory");
    *bytes = (Str){data, size};
    return true;
}

void memfile_unmap(Str *bytes) {
    if (bytes->size)
        munmap((void *)bytes->data, bytes->size);
    *bytes = (Str){0};
}

bool file_write_at(int fd, Str bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = pwrite(fd, bytes.data + done, bytes.size - done, (off_t)(offset + done));
        if (size < 0 && errno != EINTR)
            return false;
        done += size > 0 ? (size_t)size : 0;
    }
    return true;
}
