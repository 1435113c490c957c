/*
 * What a request's handler is given and may call. A handler runs on its client's thread, adds its
 * result to the open map `result`, and returns false with an Error to fail. The dispatcher puts the
 * method's name in front of the message.
 */
#pragma once

#include "daemon/worker/objects/buffer.h"
#include "daemon/worker/objects/module.h"
#include "daemon/worker/objects/stream.h"
#include "proto/requests.h"

#define HANDLER_PROTOTYPE(method, Type, LIST) \
    bool handle_##method(Client *client, const Type *request, Pack *result, Error *error);
REQUESTS(HANDLER_PROTOTYPE)

/* One launch argument, decoded. `data` points to `scalar` or into the request. */
typedef struct {
    const void *data;
    size_t size;
    uint64_t scalar;
} Argument;

bool argument_decode(Client *client, Value value, Argument *argument, Error *error);

/* Makes what a correlate of length `n` needs, for the operator's warm list. */
bool signal_warm(uint64_t n, Stream *stream, Error *error);
