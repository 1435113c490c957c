/* What the caller is told: errors, logs and kernels' output. */
#include <stdarg.h>
#include <stdio.h>

#include "client/lib/state.h"

enum { OUTPUT_KEPT_MAX = 16 << 20 };

#define CODES_AGREE(NAME, name) _Static_assert((int)KILN_##NAME == (int)ERR_##NAME, #name);
ERROR_CODES(CODES_AGREE)

static kiln_code code_from_wire(ErrorCode code) {
    return code == ERR_CANCELLED ? KILN_CANCELLED : (kiln_code)code;
}

char *str_copy(Str str) {
    return strndup(str.size ? str.data : "", str.size);
}

static void failure_clear(Failure *failure) {
    for (char **name = failure->suspects; name && *name; name++)
        free(*name);
    free((void *)failure->suspects);
    failure->suspects = NULL;
    failure->lost = 0;
    error_clear(&failure->error);
}

kiln_code connection_fail(kiln *k, kiln_code code, const char *format, ...) {
    failure_clear(&k->failure);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(k->failure.error.message, sizeof k->failure.error.message, format, arguments);
    va_end(arguments);
    return code;
}

bool connection_lacks(kiln *k, const void *pointer, const char *name) {
    if (!pointer)
        connection_fail(k, KILN_BAD_ARGUMENT, "%s must not be NULL", name);
    return !pointer;
}

kiln_code report_error(kiln *k, const Error *error) {
    return connection_fail(k, code_from_wire(error->code), "%s", error->message);
}

kiln_code report_no_memory(kiln *k) {
    return connection_fail(k, KILN_OUT_OF_MEMORY, "%s", kiln_error(NULL));
}

static Str value_text(Value value) {
    return value->type == MSGPACK_OBJECT_STR ? (Str){value->via.str.ptr, value->via.str.size}
                                             : (Str){0};
}

unsigned report_losses(Value error) {
    msgpack_object_array lost = map_array(error, "lost");
    static const char *const names[] = {"work", "globals", "pool", "managed"};
    unsigned bits = 0;
    for (uint32_t i = 0; i < lost.size; i++)
        for (unsigned bit = 0; bit < COUNT_OF(names); bit++)
            bits |= (unsigned)str_is(value_text(&lost.ptr[i]), names[bit]) << bit;
    return bits;
}

static char **suspects_decode(msgpack_object_array kernels) {
    char **names = kernels.size ? (char **)calloc(kernels.size + 1, sizeof *names) : NULL;
    for (uint32_t i = 0; names && i < kernels.size; i++)
        if (!(names[i] = str_copy(value_text(&kernels.ptr[i]))))
            break;
    return names;
}

void report_origin(Error *error, Str method) {
    if (!method.size)
        return;
    char *text = error->message;
    if (strncmp(text, method.data, method.size) == 0 && strncmp(text + method.size, ": ", 2) == 0)
        memmove(text, text + method.size + 2, strlen(text + method.size + 2) + 1);
    error_prefix(error, "an earlier %.*s", STR_ARG(method));
}

kiln_code report_wire_error(kiln *k, Value error) {
    kiln_code code = code_from_wire(error_code_parse(map_str(error, "code")));
    Str message = map_str(error, "message");
    connection_fail(k, code, "%.*s", (int)message.size, message.size ? message.data : "");
    report_origin(&k->failure.error, map_str(error, "method"));
    k->failure.lost = report_losses(error);
    k->failure.suspects = suspects_decode(map_array(error, "kernels"));
    if (map_get(error, "log"))
        report_log(k, map_str(error, "log"));
    report_output(k, map_str(error, "output"));
    return code;
}

void report_log(kiln *k, Str log) {
    free(k->build_log);
    k->build_log = log.size ? str_copy(log) : NULL;
}

/* A program that never asks for the output must not grow without bound, so the excess is lost. */
void report_output(kiln *k, Str output) {
    size_t size = min_u64(output.size, OUTPUT_KEPT_MAX - k->output_size);
    char *grown = size ? realloc(k->output, k->output_size + size + 1) : NULL;
    if (!grown)
        return;
    for (size_t i = 0; i < size; i++)
        if (output.data[i])
            grown[k->output_size++] = output.data[i];
    grown[k->output_size] = '\0';
    k->output = grown;
}

void report_free(kiln *k) {
    failure_clear(&k->failure);
    free(k->build_log);
    free(k->output);
    free(k->output_taken);
}

const char *kiln_code_name(kiln_code code) {
    switch (code) {
    case KILN_DISCONNECTED:
        return "disconnected";
    case KILN_CANCELLED:
        return "cancelled";
    case KILN_FORKED:
        return "forked";
    default:
        return error_code_name((ErrorCode)code);
    }
}

const char *kiln_error(const kiln *k) {
    return k ? k->failure.error.message : "out of host memory";
}

unsigned kiln_lost(const kiln *k) {
    return k ? k->failure.lost : 0;
}

const char *const *kiln_suspects(const kiln *k) {
    static const char *const none[] = {NULL};
    return k && k->failure.suspects ? (const char *const *)k->failure.suspects : none;
}

const char *kiln_log(const kiln *k) {
    return k && k->build_log ? k->build_log : "";
}

const char *kiln_output(kiln *k) {
    if (!k)
        return "";
    free(k->output_taken);
    k->output_taken = k->output;
    k->output = NULL;
    k->output_size = 0;
    return k->output_taken ? k->output_taken : "";
}
