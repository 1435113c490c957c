#include "daemon/compiler/source/files.h"

#include <limits.h>

#include "daemon/compiler/base/text.h"

enum { FILES_MAX = 4096, PATHS_MAX = 16384, FOLDERS_MAX = 256 };

static bool path_decode(Value value, bool absolute, char **path, Error *error) {
    Str text;
    if (!value_decode(value, FIELD_STR, &text, error))
        return false;
    *path = process_copy(text);
    if (!text.size || !text_is_one_line(text))
        return fail(error, ERR_BAD_ARGUMENT, "it is empty or contains a line break");
    if (text.size >= PATH_MAX)
        return fail(error, ERR_LIMIT, "it is longer than %d bytes", PATH_MAX - 1);
    return !absolute || **path == '/' ||
           fail(error, ERR_BAD_ARGUMENT, "'%.200s' is not an absolute path", *path);
}

static void file_add(Files *files, const char *path, const char *text, size_t identity) {
    files->given.files[files->given.count++] = (OverlayFile){path, text, (unsigned)identity};
}

static bool headers_decode(msgpack_object_map headers, Files *files, Error *error) {
    for (uint32_t i = 0; i < headers.size; i++) {
        char *name;
        Str text;
        if (!path_decode(&headers.ptr[i].key, false, &name, error))
            return fail_within(error, "the name of header %u", i);
        if (!value_decode(&headers.ptr[i].val, FIELD_STR, &text, error))
            return fail_within(error, "header '%.200s'", name);
        const char *own = process_copy_text(text);
        const OverlayFile *twin = overlay_find(&files->given, name);
        if (twin && strcmp(twin->text, own) != 0)
            return fail(error, ERR_BAD_ARGUMENT, "header '%.200s' is given twice", name);
        overlay_simplify(name);
        file_add(files, name, own, files->given.count + 1);
    }
    if (headers.size)
        words_add(&files->folders, ".");
    return true;
}

static bool entry_decode(Value value, Files *files, Error *error) {
    BuildFile entry;
    if (!build_file_decode(value, &entry, error))
        return false;
    const char *text = process_copy_text(entry.text);
    size_t identity = files->given.count + 1;
    for (uint32_t i = 0; i < entry.paths.size; i++) {
        char *path;
        if (!path_decode(&entry.paths.ptr[i], true, &path, error))
            return fail_within(error, "path %u", i);
        if (entry.has.text)
            file_add(files, path, text, identity);
        else
            words_add(&files->absent, path);
    }
    return true;
}

static bool disk_decode(Value map, const BuildFiles *disk, Files *files, Error *error) {
    char *path = NULL;
    if (disk->has.path && !path_decode(map_get(map, "path"), true, &path, error))
        return fail_within(error, "field 'path'");
    files->path = path;
    for (uint32_t i = 0; i < disk->folders.size; i++) {
        if (!path_decode(&disk->folders.ptr[i], true, &path, error))
            return fail_within(error, "folder %u", i);
        words_add(&files->folders, path);
    }
    for (uint32_t i = 0; i < disk->contents.size; i++)
        if (!entry_decode(&disk->contents.ptr[i], files, error))
            return fail_within(error, "entry %u of 'contents'", i);
    return true;
}

bool files_decode(const BuildInput *input, Words *missing, Files *files, Error *error) {
    msgpack_object_map headers = input->headers ? input->headers->via.map : (msgpack_object_map){0};
    BuildFiles disk = {0};
    if (input->files && !build_files_decode(input->files, &disk, error))
        return fail_within(error, "field 'files'");
    size_t paths = headers.size;
    for (uint32_t i = 0; i < disk.contents.size; i++)
        paths += map_array(&disk.contents.ptr[i], "paths").size;
    if (headers.size + disk.contents.size > FILES_MAX || paths > PATHS_MAX ||
        disk.folders.size > FOLDERS_MAX)
        return fail(
            error, ERR_LIMIT,
            "a source may have %d headers and files, under %d paths, and %d include folders",
            FILES_MAX, PATHS_MAX, FOLDERS_MAX);
    *files = (Files){.given = {process_alloc(paths * sizeof(OverlayFile))},
                     .can_ask = input->has.files,
                     .missing = missing};
    return headers_decode(headers, files, error) &&
           (disk_decode(input->files, &disk, files, error) || fail_within(error, "field 'files'"));
}

void files_miss(const Files *files, const char *path) {
    if (files->can_ask && *path == '/' && !text_begins(str_from(path), OVERLAY_OWN "/") &&
        words_find(&files->absent, path) == files->absent.count &&
        words_find(files->missing, path) == files->missing->count)
        words_add(files->missing, process_copy(str_from(path)));
}
