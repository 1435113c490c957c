/*
 * The client's text is wrapped in a namespace, so that a load and a store from the same source can
 * be linked into one plan. Legacy sources read their parameters from a global struct, which nobody
 * can write once cuFFT has linked it; so after its declaration the name becomes a macro for the
 * block.
 */
#include "daemon/correlate/callback.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "daemon/correlate/kernels/params.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/sources.h"

static const char *const SAMPLE_NAMES[] = {"float2", "double2", "float", "double"};

static bool is_word(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

static bool str_starts(Str text, const char *prefix) {
    size_t size = strlen(prefix);
    return text.size >= size && memcmp(text.data, prefix, size) == 0;
}

/* The length of what `text` opens and `end` closes. A backslash escapes, except in a block comment.
 */
static size_t span_until(Str text, size_t from, const char *end) {
    for (size_t i = from; i < text.size; i++) {
        if (str_starts((Str){text.data + i, text.size - i}, end))
            return i + strlen(end);
        i += text.data[i] == '\\' && end[0] != '*';
    }
    return text.size;
}

/* Cuts off a comment, a directive, a literal, a word or number, or else one character. */
static Str token_next(Str *text) {
    size_t size = 1;
    char first = text->data[0];
    if (str_starts(*text, "/*"))
        size = span_until(*text, 2, "*/");
    else if (str_starts(*text, "//") || first == '#')
        size = span_until(*text, 1, "\n");
    else if (first == '"' || first == '\'')
        size = span_until(*text, 1, first == '"' ? "\"" : "'");
    else if (is_word(first))
        while (size < text->size && (is_word(text->data[size]) ||
                                     (isdigit((unsigned char)first) && text->data[size] == '\'')))
            size++;
    Str token = {text->data, size};
    *text = (Str){text->data + size, text->size - size};
    return token;
}

static bool token_is_include(Str token) {
    size_t i = 1;
    while (i < token.size && isblank((unsigned char)token.data[i]))
        i++;
    return token.data[0] == '#' && str_starts((Str){token.data + i, token.size - i}, "include");
}

static const char *callback_side(const Callback *callback) {
    return callback->stores ? "store" : "load";
}

/* Writes the client's text with its own line numbers. False if `params_global` is not in it. */
static bool client_text_write(const Callback *callback, FILE *out) {
    const char *side = callback_side(callback);
    Str global = callback->params_global;
    bool declared = !global.size;
    unsigned line = 1;
    unsigned depth = 0;
    fprintf(out, "namespace kiln_client_%s {\n#line 1 \"%s\"\n", side, side);
    for (Str rest = callback->source; rest.size;) {
        Str token = token_next(&rest);
        bool outside = !depth && token_is_include(token);
        if (outside)
            fprintf(out, "}\n#line %u \"%s\"\n", line, side);
        fwrite(token.data, 1, token.size, out);
        for (size_t i = 0; i < token.size; i++)
            line += token.data[i] == '\n';
        depth += str_is(token, "{") - str_is(token, "}");
        if (outside) {
            fprintf(out, "\nnamespace kiln_client_%s {\n#line %u \"%s\"\n", side, line, side);
        } else if (!declared && str_equal(token, global)) {
            declared = true;
            fprintf(out, "\n#define %.*s (*(decltype(%.*s) *)KILN_PARAMS)\n#line %u \"%s\"\n",
                    STR_ARG(global), STR_ARG(global), line, side);
        }
    }
    if (global.size)
        fprintf(out, "\nstatic_assert(sizeof %.*s <= KILN_PARAMS_MAX, \"too many parameters\");",
                STR_ARG(global));
    fputs("\n}\n", out);
    return declared;
}

static bool callback_compile(const Callback *callback, bool fragment, Artifact **artifact,
                             Error *error) {
    CLEANUP(pointer_free) char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return fail_memory(error);
    /* Without `params_global` the address is left out, so that the compile cache serves every plan.
     */
    if (fragment)
        fprintf(out, "#define KILN_LTO\n#define KILN_BLOCK %lluull\n",
                callback->params_global.size ? callback->block_address : 0);
    fprintf(out, "%s#define KILN_SAMPLE %s\n#define KILN_FUNCTION kiln_client_%s::%.*s\n%s",
            callback->stores ? "#define KILN_IS_STORE\n" : "", SAMPLE_NAMES[callback->type],
            callback_side(callback), STR_ARG(callback->name), callback_head_source);
    bool declared = client_text_write(callback, out);
    fputs(callback_tail_source, out);
    if (fclose(out))
        return fail_memory(error);
    if (!declared)
        return fail(error, ERR_BAD_ARGUMENT, "params_global '%.*s' is not declared in the source",
                    STR_ARG(callback->params_global));
    const char *const options[] = {fragment ? "-dlto" : NULL, "-rdc=true", NULL};
    return artifact_of_source(callback->task, (Str){text, size}, options, !fragment, artifact,
                              error);
}

static bool name_check(Str name, const char *field, const char *marks, Error *error) {
    bool valid = name.size <= 200;
    for (size_t i = 0; valid && i < name.size; i++)
        valid = is_word(name.data[i]) || strchr(marks, name.data[i]);
    return valid ||
           fail(error, ERR_BAD_ARGUMENT, "%s '%.*s' is not a C++ name", field, STR_ARG(name));
}

static void callback_digest(Callback *callback) {
    uint8_t parts[3 * SHA256_DIGEST_LENGTH + 2] = {callback->stores, (uint8_t)callback->type};
    const Str texts[] = {callback->source, callback->name, callback->params_global};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        SHA256((const uint8_t *)texts[i].data, texts[i].size, parts + 2 + i * SHA256_DIGEST_LENGTH);
    SHA256(parts, sizeof parts, callback->digest);
}

static bool callback_load(Callback *callback, Stream *stream, Error *error) {
    Str key = {(const char *)callback->digest, sizeof callback->digest};
    callback->program = program_take(key, stream);
    Artifact *artifact = NULL;
    return callback->program || (name_check(callback->name, "name", ":<>, ", error) &&
                                 name_check(callback->params_global, "params_global", "", error) &&
                                 callback_compile(callback, false, &artifact, error) &&
                                 program_add(key, artifact, stream, &callback->program, error));
}

bool callback_open(Callback *callback, SampleType type, Stream *stream, Error *error) {
    callback->task = stream_task(stream);
    callback->type = type;
    snprintf(callback->blame, sizeof callback->blame, "%.*s", STR_ARG(callback->name));
    callback_digest(callback);
    Global *block = NULL;
    if (!callback_load(callback, stream, error) ||
        !module_find_global(callback->program->module, str_from("kiln_block"), &block, error))
        return false;
    callback->block_address = block->address;
    return true;
}

void callback_close(Callback *callback, Stream *stream) {
    if (!callback)
        return;
    program_release(callback->program, stream);
    callback->program = NULL;
}

bool callback_aim(Callback *callback, CUdeviceptr data, uint64_t first, uint64_t samples,
                  Stream *stream, Error *error) {
    KilnBlock *block = &callback->block;
    bool params_sent = block->samples;
    block->data = data;
    block->first = first;
    block->samples = samples;
    return stream_upload(stream, callback->block_address, block,
                         params_sent ? offsetof(KilnBlock, params) : sizeof *block, error);
}

bool callback_apply(const Callback *callback, CUdeviceptr rows, Stream *stream, Error *error) {
    ProgramLaunch launch = {.kernel = "kiln_apply",
                            .blame = callback->blame,
                            .blocks = divide_up(callback->block.samples, HELPER_THREADS),
                            .threads = HELPER_THREADS,
                            .parameter = &rows};
    return program_launch(callback->program, launch, stream, error);
}

bool callback_fragment(const Callback *callback, Artifact **fragment, Error *error) {
    return callback_compile(callback, true, fragment, error);
}

const char *callback_symbol(const Callback *callback) {
    return callback->stores ? "kiln_store" : "kiln_load";
}
