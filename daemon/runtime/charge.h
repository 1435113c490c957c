/* A share of the user's quota. It lives inside the resource and is refunded when that dies. */
#pragma once

#include "daemon/common/resource.h"
#include "proto/error.h"

/* Start it as {0}. */
typedef struct {
    Resource resource;
    uint64_t amount;
} Charge;

/* Sets the amount. Growing asks the supervisor, and gives up unused warm state before it fails. */
bool charge_set(Charge *charge, Resource resource, uint64_t amount, Error *error);
void charge_refund(Charge *charge);

/*
 * After a failure: if it was `quota` or `out_of_memory`, gives up unused warm state, here and then
 * in other workers, and says whether to try again. `attempt` starts at 0.
 *
 *     for (unsigned attempt = 0; !try(error);)
 *         if (!memory_reclaim(&attempt, error))
 *             return false;
 */
bool memory_reclaim(unsigned *attempt, Error *error);
