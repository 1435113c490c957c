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

/* One handle. They are charged in blocks, so most calls do not reach the supervisor. */
bool charge_take_handle(Error *error);
void charge_return_handle(void);

/*
 * After a failure: if it was `quota` or `out_of_memory`, gives up unused warm state, here and then
 * in other workers, and says whether to try again. `attempt` starts at 0.
 *
 *     for (unsigned attempt = 0; !try(error);)
 *         if (!memory_reclaim(&attempt, error))
 *             return false;
 */
bool memory_reclaim(unsigned *attempt, Error *error);
/* Gives up unused warm state. Unless `urgent`, what needs the gate goes only if it is idle now. */
void memory_trim(bool urgent);
/* Gives up what has been unused for too long or is over its bound. Call it now and then. */
void memory_tidy(void);
