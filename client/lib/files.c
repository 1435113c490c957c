#include "client/lib/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* Guessing stops well short of the daemon's limits, since a guess may never be needed. */
enum { GUESSED_PATHS_MAX = 2048, GUESSED_BYTES_MAX = 16 << 20, FILE_SIZE_MAX = 64 << 20 };

typedef struct {
    char **items;
    size_t count;
} Paths;

typedef struct File {
    struct File *next;
    dev_t device;
    ino_t inode;
    Paths paths;
    char text[];
} File;

struct Files {
    char *path;
    Paths folders, absent;
    File *first;
    size_t path_count, bytes;
};

static void paths_free(Paths *paths) {
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
    free((void *)paths->items);
}

static bool paths_have(const Paths *paths, const char *path) {
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i], path) == 0)
            return true;
    return false;
}

/* Adds a copy, unless the path is there already. */
static bool paths_add(Paths *paths, const char *path, Error *error) {
    if (paths_have(paths, path))
        return true;
    char **items = (char **)reallocarray((void *)paths->items, paths->count + 1, sizeof *items);
    if (items)
        paths->items = items;
    if (!items || !(items[paths->count] = strdup(path)))
        return fail_memory(error);
    paths->count++;
    return true;
}

/* Paths go as bin, since they need not be UTF-8. */
static void paths_pack(const Paths *paths, const char *key, Pack *pack) {
    pack_array(pack, key);
    for (size_t i = 0; i < paths->count; i++)
        pack_bin(pack, NULL, paths->items[i], strlen(paths->items[i]));
    pack_end(pack);
}

/* As a preprocessor joins them, without resolving anything. NULL means that memory ran out. */
static char *path_join(Str folder, Str name) {
    char *path;
    if (name.size && *name.data == '/')
        return strndup(name.data, name.size);
    int size =
        asprintf(&path, "%.*s/%.*s", (int)folder.size, folder.data, (int)name.size, name.data);
    return size < 0 ? NULL : path;
}

static char *path_absolute(const char *path, Error *error) {
    Str name = str_from(path);
    while (name.size > 1 && name.data[name.size - 1] == '/')
        name.size--;
    CLEANUP(pointer_free) char *here = *path == '/' ? strdup("") : getcwd(NULL, 0);
    char *joined = here ? path_join(str_from(here), name) : NULL;
    if (!joined)
        error_set_errno(error, "find the working directory");
    return joined;
}

static bool file_read(const char *path, const struct stat *status, File **read, Error *error) {
    size_t size = (size_t)status->st_size;
    if (size > FILE_SIZE_MAX)
        return fail(error, ERR_LIMIT, "%s is larger than %d bytes", path, FILE_SIZE_MAX);
    CLEANUP(pointer_free) File *file = calloc(1, sizeof *file + size + 1);
    if (!file)
        return fail_memory(error);
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : pread(fd, file->text, size, 0);
    if (got < 0)
        return fail(error, ERR_BAD_ARGUMENT, "cannot read %s: %s", path, strerror(errno));
    if (strlen(file->text) != (size_t)got)
        return fail(error, ERR_BAD_ARGUMENT, "%s holds NUL bytes; save it as UTF-8 text", path);
    file->device = status->st_dev;
    file->inode = status->st_ino;
    *read = file;
    file = NULL;
    return true;
}

/* Takes in the file at `path`, if there is one. `*fresh` is its text if it is new to the set. */
static bool files_take(Files *files, const char *path, bool *exists, const char **fresh,
                       Error *error) {
    struct stat status;
    *fresh = NULL;
    *exists = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    if (!*exists)
        return true;
    File **place = &files->first;
    while (*place && ((*place)->device != status.st_dev || (*place)->inode != status.st_ino))
        place = &(*place)->next;
    if (!*place) {
        if (!file_read(path, &status, place, error))
            return false;
        *fresh = (*place)->text;
        files->bytes += (size_t)status.st_size;
    }
    files->path_count += !paths_have(&(*place)->paths, path);
    return paths_add(&(*place)->paths, path, error);
}

/* The name in a plain #include line, and whether it is in quotes. */
static Str include_parse(const char *line, bool *quoted) {
    static const char keyword[] = "include";
    line += strspn(line, " \t\xef\xbb\xbf");
    if (*line++ != '#')
        return (Str){0};
    line += strspn(line, " \t");
    if (strncmp(line, keyword, sizeof keyword - 1) != 0)
        return (Str){0};
    line += sizeof keyword - 1;
    line += strspn(line, " \t");
    *quoted = *line == '"';
    return *quoted || *line == '<' ? (Str){line + 1, strcspn(line + 1, "\">\n")} : (Str){0};
}

static void files_guess(Files *files, const char *includer, Str text);

/* Whether the search for a name ends in this folder. */
static bool folder_try(Files *files, Str folder, Str name) {
    CLEANUP(pointer_free) char *path = path_join(folder, name);
    bool exists = false;
    const char *fresh = NULL;
    Error ignored = {0};
    if (path && files_take(files, path, &exists, &fresh, &ignored) && fresh)
        files_guess(files, path, str_from(fresh));
    return exists;
}

/*
 * Takes in the files that a text's #include lines seem to name. This only saves rounds: the
 * preprocessor ignores a file that it does not need, and asks for one that was missed here.
 */
static void files_guess(Files *files, const char *includer, Str text) {
    Str beside = {includer, includer ? (size_t)(strrchr(includer, '/') - includer) : 0};
    for (const char *line = text.data; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        bool quoted = false;
        Str name = include_parse(line, &quoted);
        if (!name.size || files->path_count >= GUESSED_PATHS_MAX ||
            files->bytes > GUESSED_BYTES_MAX)
            continue;
        bool found = ((quoted && includer) || *name.data == '/') && folder_try(files, beside, name);
        for (size_t i = 0; !found && i < files->folders.count; i++)
            found = folder_try(files, str_from(files->folders.items[i]), name);
    }
}

/* A toolkit's own folder is left out, as g++ leaves out a system's. The daemon has its toolkit. */
static bool folder_add(Files *files, const char *folder, Error *error) {
    CLEANUP(pointer_free) char *path = path_absolute(folder, error);
    if (!path)
        return false;
    CLEANUP(pointer_free) char *mark = path_join(str_from(path), str_from("crt/host_defines.h"));
    if (!mark)
        return fail_memory(error);
    return access(mark, F_OK) == 0 || paths_add(&files->folders, path, error);
}

bool files_open(Str source, const char *path, const char *const *folders, Files **files,
                Error *error) {
    CLEANUP(pointer_free) char *text = strndup(source.data, source.size);
    if (!(*files = calloc(1, sizeof **files)) || !text)
        return fail_memory(error);
    if (path && !((*files)->path = path_absolute(path, error)))
        return false;
    for (; folders && *folders; folders++)
        if (!folder_add(*files, *folders, error))
            return false;
    files_guess(*files, (*files)->path, str_from(text));
    return true;
}

void files_free(Files *files) {
    if (!files)
        return;
    while (files->first) {
        File *file = files->first;
        files->first = file->next;
        paths_free(&file->paths);
        free(file);
    }
    paths_free(&files->folders);
    paths_free(&files->absent);
    free(files->path);
    free(files);
}

void files_pack(const Files *files, Pack *pack) {
    if (!files)
        return;
    pack_map(pack, "files");
    if (files->path)
        pack_bin(pack, "path", files->path, strlen(files->path));
    paths_pack(&files->folders, "folders", pack);
    pack_array(pack, "contents");
    for (const File *file = files->first; file; file = file->next) {
        pack_map(pack, NULL);
        paths_pack(&file->paths, "paths", pack);
        pack_bin(pack, "text", file->text, strlen(file->text));
        pack_end(pack);
    }
    pack_map(pack, NULL);
    paths_pack(&files->absent, "paths", pack);
    pack_end(pack);
    pack_end(pack);
    pack_end(pack);
}

bool files_answer(Files *files, msgpack_object_array missing, bool *found, Error *error) {
    for (uint32_t i = 0; i < missing.size; i++) {
        Str name;
        if (!value_decode(&missing.ptr[i], FIELD_STR, &name, error))
            return false;
        CLEANUP(pointer_free) char *path = strndup(name.data, name.size);
        bool exists = false;
        const char *fresh = NULL;
        if (!path)
            return fail_memory(error);
        if (!files_take(files, path, &exists, &fresh, error) ||
            (!exists && !paths_add(&files->absent, path, error)))
            return false;
        if (fresh)
            files_guess(files, path, str_from(fresh));
        *found |= exists;
    }
    return true;
}
