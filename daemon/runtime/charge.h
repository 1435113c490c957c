/* A share of the user's quota. It lives inside the resource and is refunded when that dies. */
#pragma once

#include "daemon/common/resource.h"
#include "daemon/runtime/task.h"

/* Start it as {0}. */
typedef struct {
    Resource resource;
    uint64_t amount;
    Runtime *runtime;
} Charge;

/* Sets the amount. Growing asks the supervisor, and gives up unused warm state before it fails. */
bool charge_resize(Task *task, Charge *charge, Resource resource, uint64_t amount, Error *error);
/*
 * The same for `bytes` of the worker's own memory. Up to 2 MiB are free, so that ordinary requests
 * never ask the supervisor; the quota on connections bounds the sum of such small amounts.
 */
bool charge_host(Task *task, Charge *charge, uint64_t bytes, Error *error);
/* Lowers the amount to at most `amount`. */
void charge_shrink(Charge *charge, uint64_t amount);
void charge_refund(Charge *charge);

/* One handle. They are charged in blocks, so most calls do not reach the supervisor. */
bool charge_take_handle(Task *task, Error *error);
/* Charges for `count` handles at once, ahead of as many calls of charge_take_handle. */
bool charge_reserve_handles(Task *task, uint64_t count, Error *error);
void charge_return_handle(Task *task);
/* Refunds the handles that are charged and not in use. */
void charge_refund_spare_handles(Runtime *runtime);
