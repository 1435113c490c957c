/* Errors as they travel on the wire. A function that can fail returns false and fills an Error. */
#pragma once

#include "proto/base.h"

/* The order is part of the C ABI (kiln_code): append only. */
#define ERROR_CODES(X)                \
    X(PROTOCOL, protocol)             \
    X(UNKNOWN_METHOD, unknown_method) \
    X(BAD_ARGUMENT, bad_argument)     \
    X(BAD_HANDLE, bad_handle)         \
    X(COMPILE_FAILED, compile_failed) \
    X(OUT_OF_MEMORY, out_of_memory)   \
    X(QUOTA, quota)                   \
    X(LIMIT, limit)                   \
    X(TIMEOUT, timeout)               \
    X(DEVICE_FAULT, device_fault)     \
    X(INTERRUPTED, interrupted)       \
    X(UNSUPPORTED, unsupported)       \
    X(NO_DEVICE, no_device)           \
    X(DENIED, denied)                 \
    X(INTERNAL, internal)

#define ERROR_ENUMERATOR(NAME, name) ERR_##NAME,
/* ERR_CANCELLED stands apart, because the C ABI already has KILN_CANCELLED under another number. */
typedef enum { ERR_NONE, ERROR_CODES(ERROR_ENUMERATOR) ERR_CANCELLED, ERR_COUNT } ErrorCode;

enum { ERROR_MESSAGE_SIZE = 1024 };

/* Start it as {0}. Only a failed build sets `log`, which error_clear frees. */
typedef struct {
    ErrorCode code;
    char *log;
    char message[ERROR_MESSAGE_SIZE];
} Error;

void error_set(Error *error, ErrorCode code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Puts context in front of the message: "<context>: <message>". */
void error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_clear(Error *error);

/* Each is false, for `return fail(...)`. */
#define fail(error, code, ...) (error_set(error, code, __VA_ARGS__), false)
#define fail_within(error, ...) (error_prefix(error, __VA_ARGS__), false)
#define fail_memory(error) fail(error, ERR_OUT_OF_MEMORY, "out of host memory")

/* Reports errno after `action`: `limit` or `out_of_memory` for exhaustion, else `internal`. */
void error_set_errno(Error *error, const char *action);
#define fail_errno(error, action) (error_set_errno(error, action), false)

const char *error_code_name(ErrorCode code);
/* A name from a later release gives ERR_INTERNAL. */
ErrorCode error_code_parse(Str name);
