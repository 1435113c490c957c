/* The requests about jobs. The supervisor answers them, within a session or in place of hello. */
#pragma once

#include "proto/fields.h"

// clang-format off
#define CANCEL_FIELDS(F) F(job, U64, OPTIONAL) F(client, U64, OPTIONAL) F(token, STR, OPTIONAL)

#define JOB_REQUESTS(X) \
    X(jobs, JobsRequest, NO_FIELDS) \
    X(cancel, CancelRequest, CANCEL_FIELDS)
// clang-format on
