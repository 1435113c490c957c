#include "daemon/worker/handlers/transfers.h"

#include <inttypes.h>

static bool data_check_size(uint64_t size, Error *error) {
    return size <= DATA_SIZE_MAX ||
           fail(error, ERR_LIMIT, "%" PRIu64 " bytes are more than the %d that one message carries",
                size, DATA_SIZE_MAX);
}

bool client_download(Client *client, Extent span, Stream *stream, Pack *result, Error *error) {
    if (!data_check_size(span.size, error) ||
        !charge_host(&client->task, &client->reply_charge, span.size, error))
        return false;
    void *data = pack_bin_space(result, "data", span.size);
    if (!data)
        return fail_memory(error);
    if (!stream_download(stream, data, span.start, span.size, error))
        return false;
    client_pack_output(client, result);
    return true;
}

bool handle_read(Client *client, const ReadRequest *request, Pack *result, Error *error) {
    Extent span;
    Stream *stream = NULL;
    return client_span(client, request->buffer, request->offset, true, request->size, &span,
                       error) &&
           client_stream(client, request->has.stream, request->stream, &stream, error) &&
           client_set_timeout(client, request->has.timeout_ms, request->timeout_ms, error) &&
           (request->has.stream || client_wait(client, stream, error)) &&
           (!request->has.timeout_ms || stream_wait(stream, error)) &&
           client_download(client, span, stream, result, error);
}

/* A write that may time out first waits its turn, so that it happens whole or not at all. */
bool handle_write(Client *client, const WriteRequest *request, Pack *result, Error *error) {
    (void)result;
    CUdeviceptr address = 0;
    Stream *stream = NULL;
    return data_check_size(request->data.size, error) &&
           client_range(client, request->buffer, request->offset, request->data.size, &address,
                        error) &&
           client_stream(client, request->has.stream, request->stream, &stream, error) &&
           client_await_turn(client, stream, request->has.timeout_ms, request->timeout_ms, error) &&
           stream_upload(stream, address, request->data.data, request->data.size, error);
}

bool transfer_prepare_copy(Client *client, const CopyRequest *request, Transfer *transfer,
                           Error *error) {
    CUdeviceptr to = 0;
    CUdeviceptr from = 0;
    if (!client_place(client, request->to, request->size, &to, error))
        return fail_within(error, "to");
    if (!client_place(client, request->from, request->size, &from, error))
        return fail_within(error, "from");
    *transfer = (Transfer){{to, request->size}, from};
    return to >= from + request->size || from >= to + request->size ||
           fail(error, ERR_BAD_ARGUMENT, "'to' and 'from' overlap");
}

bool transfer_prepare_fill(Client *client, const FillRequest *request, Transfer *transfer,
                           Error *error) {
    Str pattern = request->has.pattern ? request->pattern : (Str){"", 1};
    if (pattern.size != 1 && pattern.size != 2 && pattern.size != 4)
        return fail(error, ERR_BAD_ARGUMENT, "pattern: expected 1, 2 or 4 bytes, got %zu",
                    pattern.size);
    *transfer = (Transfer){.pattern_size = pattern.size};
    memcpy(transfer->pattern, pattern.data, pattern.size);
    if (!client_span(client, request->buffer, request->offset, request->has.size, request->size,
                     &transfer->to, error))
        return false;
    return (transfer->to.start | transfer->to.size) % pattern.size == 0 ||
           fail(error, ERR_BAD_ARGUMENT,
                "offset and size must be multiples of the pattern's %zu bytes", pattern.size);
}

bool transfer_queue(const Transfer *transfer, Stream *stream, Error *error) {
    Extent to = transfer->to;
    if (transfer->pattern_size)
        return stream_fill(stream, to.start, to.size,
                           (Str){transfer->pattern, transfer->pattern_size}, error);
    return stream_copy(stream, to.start, transfer->from, to.size, error);
}

bool handle_copy(Client *client, const CopyRequest *request, Pack *result, Error *error) {
    (void)result;
    Transfer transfer;
    Stream *stream = NULL;
    return transfer_prepare_copy(client, request, &transfer, error) &&
           client_stream(client, request->has.stream, request->stream, &stream, error) &&
           transfer_queue(&transfer, stream, error);
}

bool handle_fill(Client *client, const FillRequest *request, Pack *result, Error *error) {
    (void)result;
    Transfer transfer;
    Stream *stream = NULL;
    return transfer_prepare_fill(client, request, &transfer, error) &&
           client_stream(client, request->has.stream, request->stream, &stream, error) &&
           transfer_queue(&transfer, stream, error);
}
