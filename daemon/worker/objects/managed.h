/* `managed` memory. */
#pragma once

#include "daemon/worker/client.h"

bool managed_alloc(Stream *stream, Buffer *buffer, Error *error);
