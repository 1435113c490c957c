#include "daemon/compiler/base/overlay.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>

void overlay_simplify(char *path) {
    char *end = path;
    size_t removable = 0; /* how many of the parts so far are not ".." */
    for (const char *at = path; *path != '/' && *at; at += strspn(at, "/")) {
        Str part = {at, strcspn(at, "/")};
        at += part.size;
        if (str_is(part, "..") && removable) {
            removable--;
            while (end > path && *--end != '/')
                continue;
        } else if (!str_is(part, ".")) {
            removable += !str_is(part, "..");
            if (end > path)
                *end++ = '/';
            end = (char *)memmove(end, part.data, part.size) + part.size;
        }
    }
    if (*path != '/')
        *end = '\0';
}

const OverlayFile *overlay_find(const Overlay *overlay, const char *path) {
    char simple[PATH_MAX];
    if (strlen(path) >= sizeof simple)
        return NULL;
    overlay_simplify(memcpy(simple, path, strlen(path) + 1));
    for (size_t i = 0; i < overlay->count; i++)
        if (strcmp(overlay->files[i].path, simple) == 0)
            return &overlay->files[i];
    return NULL;
}

/* NVRTC tells files apart by their inode, and g++ by their size and time. */
void overlay_stat(const OverlayFile *file, struct stat *status) {
    *status = (struct stat){.st_ino = file->identity,
                            .st_mode = file->text ? S_IFREG | S_IRUSR : S_IFDIR | S_IRWXU,
                            .st_nlink = 1,
                            .st_size = (off_t)str_from(file->text).size,
                            .st_mtim = {file->identity}};
}

int overlay_open(const OverlayFile *file) {
    if (!file->text) {
        errno = ENOENT;
        return -1;
    }
    const struct timespec times[] = {{file->identity}, {file->identity}};
    Str text = str_from(file->text);
    CLEANUP(fd_close) int fd = memfd_create("kiln-overlay", MFD_CLOEXEC);
    if (fd < 0 || pwrite(fd, text.data, text.size, 0) != (ssize_t)text.size ||
        futimens(fd, times) < 0)
        return -1;
    return fd_take(&fd);
}
