/*
 * The text that the host compiler sees. Its main file has the prelude and the table, and between
 * them includes the options' macros and the source. Those two are in the overlay, with every file
 * that the source may include.
 */
#include "daemon/compiler/host/parts.h"

#include <limits.h>

#include "daemon/compiler/base/text.h"
#include "daemon/compiler/host/preload.h"

#define EMBED(file) \
    ".ascii \"#line 1 \\\"kiln/" file "\\\"\\n\"\n.incbin \"" KILN_PRELUDE_DIR "/" file "\"\n"
// clang-format off
#define EMBED_HEADER(name) \
    __asm__(".pushsection .rodata\n" #name "_text:\n" EMBED("include/" #name ".hpp") \
            ".byte 0\n.popsection"); \
    extern const char name##_text[] __attribute__((visibility("hidden")))

__asm__(".pushsection .rodata\n"
        "prelude_text:\n"
        EMBED("abi.h") EMBED("language.hpp") EMBED("threads.hpp") EMBED("math.hpp")
        EMBED("intrinsics.hpp")
        ".byte 0\n"
        ".popsection");
EMBED_HEADER(cmath);
EMBED_HEADER(complex);
EMBED_HEADER(cooperative_groups);
// clang-format on
extern const char prelude_text[] __attribute__((visibility("hidden")));

/* These come before the system's and the toolkit's headers of the same names. */
static const struct {
    const char *path, *text;
} own_headers[] = {
    {OVERLAY_OWN "/cmath", cmath_text},
    {OVERLAY_OWN "/complex", complex_text},
    {OVERLAY_OWN "/cooperative_groups.h", cooperative_groups_text},
    {OVERLAY_OWN "/cooperative_groups/memcpy_async.h", "#include <cooperative_groups.h>\n"},
    {OVERLAY_OWN "/cooperative_groups/reduce.h", "#include <cooperative_groups.h>\n"},
    {OVERLAY_OWN "/cooperative_groups/scan.h", "#include <cooperative_groups.h>\n"},
};

/* __CUDACC__ must stay undefined for the toolkit's headers, but hold for the client's text. */
static void line_write(FILE *out, Str line, bool directive) {
    for (; directive && line.size; line = text_from(line, 1)) {
        if (text_begins(line, "_CUDACC__") || text_begins(line, "_CUDACC_RTC__"))
            fputs("_KILN", out);
        fputc(*line.data, out);
    }
    fwrite(line.data, 1, line.size, out);
    fputc('\n', out);
}

/* Writes a client's text, which messages will call `name`. */
static void text_write(FILE *out, const char *name, Str text) {
    fputs("#line 1 \"", out);
    for (; *name; name++)
        fprintf(out, "\\%03o", (unsigned char)*name);
    fputs("\"\n", out);
    for (bool continued = false; text.size;) {
        Str line = text_split(&text, '\n');
        bool directive = continued || line.data[strspn(line.data, " \t")] == '#';
        line_write(out, line, directive);
        text_take_end(&line, "\r");
        continued = directive && text_take_end(&line, "\\");
    }
    fputc('\n', out);
}

/* The source's path in the overlay. It is beside the client's files, and clashes with none. */
static const char *source_path(const HostInput *input) {
    return *input->file == '/' ? process_format("%s.source", input->file) : "/kiln/source";
}

static void include_write(FILE *out, const char *name) {
    bool quoted = !strchr(name, '"');
    fprintf(out, "#include %c%s%c\n", quoted ? '"' : '<', name, quoted ? '"' : '>');
}

/* Macros follow the prelude, which a -DH=64 would otherwise break. */
static void options_write(FILE *out, const HostInput *input) {
    for (size_t i = 0; i < input->option_count; i++) {
        Str option = str_from(input->options[i]);
        if (text_take(&option, "-D")) {
            bool valued = text_contains(option, "=");
            Str name = text_split(&option, '=');
            fprintf(out, "#define %.*s %s\n\n", (int)name.size, name.data,
                    valued ? option.data : "1");
        } else if (text_take(&option, "-U")) {
            fprintf(out, "#undef %s\n", option.data);
        }
    }
    /* NVRTC has `assert` built in. The client's own assert.h could be a stub without it. */
    fputs("#include \"/usr/include/assert.h\"\n", out);
    for (size_t i = 0; i < input->option_count; i++) {
        Str name = str_from(input->options[i]);
        if (text_take(&name, "--pre-include="))
            include_write(out, name.data);
    }
}

/* Begins an entry as preload.h describes it. The text and a NUL follow. */
static void entry_begin(FILE *out, const char *path, unsigned identity, bool is_folder) {
    char *simple = process_copy(str_from(path));
    overlay_simplify(simple);
    fprintf(out, "%s%c%u%s%c", simple, 0, identity, is_folder ? "/" : "", 0);
}

static void overlay_write(FILE *out, const HostInput *input) {
    const Overlay *given = input->overlay;
    unsigned identity = INT_MAX;
    entry_begin(out, PRELOAD_FIRST_FILE, identity--, false);
    options_write(out, input);
    fputc('\0', out);
    entry_begin(out, source_path(input), identity--, false);
    text_write(out, input->file, input->source);
    fputc('\0', out);
    for (size_t i = 0; i < given->count; i++) {
        /* g++ compares the texts of a file's paths, so all of them bear the first one's name. */
        const OverlayFile *file = &given->files[i];
        entry_begin(out, file->path, file->identity, false);
        text_write(out, given->files[file->identity - 1].path, str_from(file->text));
        fputc('\0', out);
    }
    for (size_t i = 0; i < COUNT_OF(own_headers); i++) {
        entry_begin(out, own_headers[i].path, identity--, false);
        fprintf(out, "%s%c", own_headers[i].text, 0);
    }
    for (size_t i = 0; i <= input->folders.count; i++) {
        entry_begin(out, i < input->folders.count ? input->folders.items[i] : OVERLAY_OWN,
                    identity--, true);
        fputc('\0', out);
    }
}

static FILE *file_open(int fd, Error *error) {
    CLEANUP(fd_close) int copy = dup(fd);
    FILE *out = copy < 0 ? NULL : fdopen(copy, "w");
    if (out)
        fd_take(&copy);
    else
        error_set_errno(error, "write source for the host compiler");
    return out;
}

static bool file_close(FILE *out, Error *error) {
    bool failed = ferror(out);
    return (fclose(out) == 0 && !failed) || fail_errno(error, "write source for the host compiler");
}

bool host_source_write(const HostInput *input, const PtxModule *module, int source_fd,
                       int overlay_fd, Error *error) {
    FILE *out = file_open(overlay_fd, error);
    if (!out)
        return false;
    overlay_write(out, input);
    if (!file_close(out, error) || !(out = file_open(source_fd, error)))
        return false;
    fputs(prelude_text, out);
    fputs("#line 1 \"kiln/table\"\n", out);
    include_write(out, PRELOAD_FIRST_FILE);
    include_write(out, source_path(input));
    bool written = host_table_write(input, module, out, error);
    return file_close(out, error) && written;
}
