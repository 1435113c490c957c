#include "proto/requests.h"

#define REQUEST_NAME(method, Type, LIST) {#method, sizeof #method - 1},
static const Str names[] = {REQUESTS(REQUEST_NAME)};

const char *method_name(Method method) {
    return names[method].data;
}

bool method_parse(Str name, Method *method, Error *error) {
    for (*method = 0; *method < METHOD_COUNT; ++*method)
        if (str_equal(name, names[*method]))
            return true;
    if (str_is(name, "hello"))
        return fail(error, ERR_PROTOCOL, "hello comes once, as a connection's first request");
    return fail(error, ERR_UNKNOWN_METHOD, "there is no method '%.*s'", STR_ARG(name));
}

#define REQUEST_CASE(name, Type, LIST) \
    case METHOD_##name:                \
        return name##_request_decode(fields, &request->name, error);

bool request_decode(Method method, Value fields, Request *request, Error *error) {
    switch (method) {
        REQUESTS(REQUEST_CASE)
    default:
        return fail(error, ERR_INTERNAL, "method %d has no decoder", method);
    }
}
