/*
 * The text that the host compiler sees: the prelude, the options' macros, the source and the table.
 * The client's headers are memfds, so each #include of one is rewritten to name its descriptor.
 */
#include "daemon/compiler/host/parts.h"

#include "daemon/compiler/base/text.h"

#define EMBED(file) \
    ".ascii \"#line 1 \\\"kiln/" file "\\\"\\n\"\n.incbin \"" KILN_PRELUDE_DIR "/" file "\"\n"
// clang-format off
__asm__(".pushsection .rodata\n"
        "prelude_text:\n"
        EMBED("abi.h") EMBED("language.hpp") EMBED("threads.hpp") EMBED("math.hpp")
        EMBED("intrinsics.hpp")
        ".byte 0\n"
        ".popsection");
// clang-format on
extern const char prelude_text[] __attribute__((visibility("hidden")));

typedef struct {
    const HostInput *input;
    const int *header_fds;
    FILE *out;
} Writer;

Str host_prelude(void) {
    return str_from(prelude_text);
}

/* The descriptor of the header that `file` means by `name`, or -1 if it is not the client's. */
static int header_find(const Writer *writer, Str file, Str name) {
    const char *slash = file.size ? memrchr(file.data, '/', file.size) : NULL;
    size_t folder = slash ? (size_t)(slash + 1 - file.data) : 0;
    int beside = -1;
    for (size_t i = 0; i < writer->input->header_count; i++) {
        Str known = writer->input->headers[i].name;
        if (str_equal(known, name))
            return writer->header_fds[i];
        if (folder && known.size > folder && memcmp(known.data, file.data, folder) == 0 &&
            str_equal((Str){known.data + folder, known.size - folder}, name))
            beside = writer->header_fds[i];
    }
    return beside;
}

static bool token_take(Str *text, const char *token) {
    while (text_take(text, " ") || text_take(text, "\t"))
        continue;
    return text_take(text, token);
}

/* __CUDACC__ must stay undefined for the toolkit's headers, but hold for the client's text. */
static void directive_write(FILE *out, Str line) {
    for (; line.size; line = text_from(line, 1)) {
        if (text_begins(line, "_CUDACC__") || text_begins(line, "_CUDACC_RTC__"))
            fputs("_KILN", out);
        fputc(*line.data, out);
    }
}

static void line_write(const Writer *writer, Str file, Str line) {
    Str rest = line;
    bool directive = token_take(&rest, "#");
    bool include = directive && token_take(&rest, "include");
    int fd = -1;
    if (include && token_take(&rest, "\""))
        fd = header_find(writer, file, text_split(&rest, '"'));
    else if (include && token_take(&rest, "<"))
        fd = header_find(writer, file, text_split(&rest, '>'));
    if (fd >= 0)
        fprintf(writer->out, "#include \"/proc/self/fd/%d\"%.*s", fd, (int)rest.size, rest.data);
    else if (directive)
        directive_write(writer->out, line);
    else
        fwrite(line.data, 1, line.size, writer->out);
    fputc('\n', writer->out);
}

static void file_write(const Writer *writer, Str name, Str text) {
    fputs("#line 1 \"", writer->out);
    for (size_t i = 0; i < name.size; i++)
        fprintf(writer->out, "\\%03o", (unsigned char)name.data[i]);
    fputs("\"\n", writer->out);
    for (text = text_without_bom(text); text.size;)
        line_write(writer, name, text_split(&text, '\n'));
    fputc('\n', writer->out);
}

/* Macros follow the prelude, which a -DH=64 would otherwise break. */
static void macros_write(const Writer *writer) {
    for (size_t i = 0; i < writer->input->option_count; i++) {
        Str option = str_from(writer->input->options[i]);
        if (text_take(&option, "-D")) {
            bool valued = text_contains(option, "=");
            Str name = text_split(&option, '=');
            fprintf(writer->out, "#define %.*s %s\n\n", (int)name.size, name.data,
                    valued ? option.data : "1");
        } else if (text_take(&option, "-U")) {
            fprintf(writer->out, "#undef %s\n", option.data);
        }
    }
}

static void pre_includes_write(const Writer *writer) {
    for (size_t i = 0; i < writer->input->option_count; i++) {
        Str name = str_from(writer->input->options[i]);
        if (!text_take(&name, "--pre-include="))
            continue;
        int fd = header_find(writer, (Str){0}, name);
        if (fd >= 0)
            fprintf(writer->out, "#include \"/proc/self/fd/%d\"\n", fd);
        else
            fprintf(writer->out, "#include <%s>\n", name.data);
    }
}

static bool writer_open(Writer *writer, int fd, Error *error) {
    CLEANUP(fd_close) int copy = dup(fd);
    if (copy < 0 || !(writer->out = fdopen(copy, "w")))
        return fail_errno(error, "write source for the host compiler");
    fd_take(&copy);
    return true;
}

static bool writer_close(Writer *writer, Error *error) {
    bool failed = ferror(writer->out);
    return (fclose(writer->out) == 0 && !failed) ||
           fail_errno(error, "write source for the host compiler");
}

bool host_source_write(const HostInput *input, const PtxModule *module, int fd,
                       const int *header_fds, Error *error) {
    Writer writer = {input, header_fds};
    for (size_t i = 0; i < input->header_count; i++) {
        if (!writer_open(&writer, header_fds[i], error))
            return false;
        file_write(&writer, input->headers[i].name, input->headers[i].text);
        if (!writer_close(&writer, error))
            return false;
    }
    if (!writer_open(&writer, fd, error))
        return false;
    fputs(prelude_text, writer.out);
    fputs("#line 1 \"options\"\n", writer.out);
    macros_write(&writer);
    fputs("#include <assert.h>\n", writer.out);
    pre_includes_write(&writer);
    file_write(&writer, input->file, input->source);
    fputs("#line 1 \"kiln/table\"\n", writer.out);
    bool written = host_table_write(input, module, writer.out, error);
    return writer_close(&writer, error) && written;
}
