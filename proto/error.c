#include "proto/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#define ERROR_NAME(NAME, name) #name,
static const char *const names[] = {"ok", ERROR_CODES(ERROR_NAME) "cancelled"};

void error_set(Error *error, ErrorCode code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->code = code;
}

void error_prefix(Error *error, const char *format, ...) {
    char context[ERROR_MESSAGE_SIZE / 2];
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    memcpy(message, error->message, sizeof message);
    error_set(error, error->code, "%s: %s", context, message);
}

void error_clear(Error *error) {
    free(error->log);
    error->log = NULL;
    error->code = ERR_NONE;
    error->message[0] = '\0';
}

void error_set_errno(Error *error, const char *action) {
    ErrorCode code = ERR_INTERNAL;
    if (errno == EMFILE || errno == ENFILE || errno == EAGAIN || errno == ETOOMANYREFS)
        code = ERR_LIMIT;
    else if (errno == ENOMEM || errno == ENOSPC)
        code = ERR_OUT_OF_MEMORY;
    error_set(error, code, "cannot %s: %s", action, strerror(errno));
}

const char *error_code_name(ErrorCode code) {
    return names[code < ERR_COUNT ? code : ERR_INTERNAL];
}

ErrorCode error_code_parse(Str name) {
    for (ErrorCode code = ERR_PROTOCOL; code < ERR_COUNT; code++)
        if (str_is(name, names[code]))
            return code;
    return ERR_INTERNAL;
}
