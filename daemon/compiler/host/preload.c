/* A library for LD_PRELOAD that shows a client's files to g++; base/overlay.h says why. */
#include "daemon/compiler/host/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "daemon/compiler/base/overlay.h"

#define EXPORTED_AS(name) __asm__(name) __attribute__((visibility("default")))
int preload_open(const char *path, int flags, ...) EXPORTED_AS("open");
int preload_stat(const char *path, struct stat *status) EXPORTED_AS("stat");

static Overlay overlay;
static bool files_shown;

static const char *string_take(const char **at) {
    const char *string = *at;
    *at += strlen(string) + 1;
    return string;
}

__attribute__((constructor)) static void overlay_load(void) {
    const char *number = getenv(PRELOAD_VARIABLE);
    int fd = number ? (int)strtol(number, NULL, 10) : -1;
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    const char *at = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (at == MAP_FAILED)
        abort();
    for (const char *end = at + size; at < end;) {
        if (!(overlay.files = reallocarray(overlay.files, overlay.count + 1, sizeof(OverlayFile))))
            abort();
        char *mark;
        const char *path = string_take(&at);
        unsigned identity = (unsigned)strtoul(string_take(&at), &mark, 10);
        const char *text = string_take(&at);
        overlay.files[overlay.count++] = (OverlayFile){path, *mark == '/' ? NULL : text, identity};
    }
}

int preload_open(const char *path, int flags, ...) {
    files_shown |= strcmp(path, PRELOAD_FIRST_FILE) == 0;
    const OverlayFile *file = files_shown ? overlay_find(&overlay, path) : NULL;
    if (file)
        return overlay_open(file);
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    int fd = openat(AT_FDCWD, path, flags, mode);
    /* The client's folders may be closed to this process, which must not end g++'s search. */
    if (fd < 0 && errno == EACCES)
        errno = ENOENT;
    return fd;
}

/* g++ looks at each include folder as it starts, and drops those that do not exist. */
int preload_stat(const char *path, struct stat *status) {
    const OverlayFile *file = overlay_find(&overlay, path);
    if (!file)
        return fstatat(AT_FDCWD, path, status, 0);
    overlay_stat(file, status);
    return 0;
}
