#include "daemon/supervisor/cache/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/common/memfile.h"
#include "daemon/supervisor/cache/entry.h"
#include "daemon/supervisor/log.h"

enum { KEY_DIGITS = 2 * BUILD_KEY_SIZE, UNFINISHED_AGE_S = 600 };

/* The user's folder or, with a key, its file. Empty if the path would be too long. */
static void disk_path(const CacheDisk *disk, const User *user, const uint8_t *key,
                      char path[PATH_MAX]) {
    const char *root = disk->root;
    path[0] = '\0';
    if (!root || strlen(root) > PATH_MAX / 2)
        return;
    int size = user_is_operator(user) ? sprintf(path, "%s/operator/", root)
                                      : sprintf(path, "%s/%u/", root, user->uid);
    for (size_t i = 0; key && i < BUILD_KEY_SIZE; i++)
        size += sprintf(path + size, "%02x", key[i]);
}

void disk_make_folders(char *path) {
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

int disk_read(const CacheDisk *disk, const User *user, const uint8_t key[BUILD_KEY_SIZE],
              uint64_t *size) {
    char path[PATH_MAX];
    disk_path(disk, user, key, path);
    CLEANUP(fd_close) int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return -1;
    size_t file_size = min_u64((uint64_t)status.st_size, CACHE_HEADER_SIZE + BUILD_RESULT_SIZE_MAX);
    CLEANUP(pointer_free) char *bytes = malloc(file_size + 1);
    if (!bytes)
        return -1;
    Str artifact;
    if (read(file, bytes, file_size) != (ssize_t)file_size ||
        !cache_entry_parse((Str){bytes, file_size}, key, &artifact)) {
        log_line(LEVEL_WARNING, "removing the damaged cache entry %s", path);
        unlink(path);
        return -1;
    }
    futimens(file, NULL);
    *size = artifact.size;
    Error ignored;
    return memfile_from(artifact, &ignored);
}

/* There is no fsync: after a power cut the checksum turns a torn file into a miss. */
bool disk_write(CacheDisk *disk, const User *user, const uint8_t key[BUILD_KEY_SIZE],
                Str artifact) {
    char path[PATH_MAX];
    char unfinished[PATH_MAX + 16];
    disk_path(disk, user, key, path);
    if (!path[0])
        return false;
    disk_make_folders(path);
    snprintf(unfinished, sizeof unfinished, "%s.XXXXXX", path);
    uint8_t header[CACHE_HEADER_SIZE];
    cache_entry_header(key, artifact, header);
    CLEANUP(fd_close) int file = mkostemp(unfinished, O_CLOEXEC);
    bool written = file >= 0 && file_write_at(file, (Str){(char *)header, sizeof header}, 0) &&
                   file_write_at(file, artifact, sizeof header) && rename(unfinished, path) == 0;
    if (!written && !disk->failing)
        log_line(LEVEL_WARNING,
                 "cannot write to the cache in %s: %s; compiles are kept in memory only",
                 disk->root, strerror(errno));
    if (!written && file >= 0)
        unlink(unfinished);
    disk->failing = !written;
    return written;
}

void disk_remove(const CacheDisk *disk, const User *user, const uint8_t key[BUILD_KEY_SIZE]) {
    char path[PATH_MAX];
    disk_path(disk, user, key, path);
    unlink(path);
}

typedef struct {
    uint8_t key[BUILD_KEY_SIZE];
    uint64_t size, used_at;
} Found;

static int found_compare(const void *left, const void *right) {
    uint64_t a = ((const Found *)left)->used_at;
    uint64_t b = ((const Found *)right)->used_at;
    return (a > b) - (a < b);
}

static bool found_read(int folder, const char *name, Found *found) {
    struct stat status;
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS ||
        fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return false;
    if (name[KEY_DIGITS] == '.' && status.st_mtime < time(NULL) - UNFINISHED_AGE_S)
        unlinkat(folder, name, 0);
    found->size = (uint64_t)status.st_size;
    found->used_at = (uint64_t)status.st_mtim.tv_sec * NS_PER_S + (uint64_t)status.st_mtim.tv_nsec;
    return !name[KEY_DIGITS] && OPENSSL_hexstr2buf_ex(found->key, BUILD_KEY_SIZE, NULL, name, '\0');
}

void disk_scan(const CacheDisk *disk, User *user, DiskVisitor *visit, void *context) {
    char path[PATH_MAX];
    disk_path(disk, user, NULL, path);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    size_t capacity = 0;
    while (readdir(folder))
        capacity++;
    rewinddir(folder);
    CLEANUP(pointer_free) Found *found = calloc(capacity + 1, sizeof *found);
    size_t count = 0;
    for (struct dirent *item; found && count < capacity && (item = readdir(folder));)
        count += found_read(dirfd(folder), item->d_name, &found[count]);
    closedir(folder);
    if (count)
        qsort(found, count, sizeof *found, found_compare);
    for (size_t i = 0; i < count; i++)
        visit(context, user, found[i].key, found[i].size);
}
