/* Copies and fills, checked once so that a graph can repeat them. */
#pragma once

#include "daemon/worker/handlers.h"

typedef struct {
    Extent to;
    CUdeviceptr from;
    char pattern[4];
    size_t pattern_size; /* 0 for a copy */
} Transfer;

bool transfer_prepare_copy(Client *client, const CopyRequest *request, Transfer *transfer,
                           Error *error);
bool transfer_prepare_fill(Client *client, const FillRequest *request, Transfer *transfer,
                           Error *error);
bool transfer_queue(const Transfer *transfer, Stream *stream, Error *error);

/* Adds `data`, read after the stream's earlier work, and any `output` to a result. */
bool client_download(Client *client, Extent span, Stream *stream, Pack *result, Error *error);
