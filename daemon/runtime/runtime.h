/*
 * The runtime: one context on one device, with all that its tasks share.
 *
 * The worker's locks are taken in this order, and a thread never takes an earlier one while it
 * holds a later one:
 *
 *     Worker.warmup_lock   while the operator's scratch memory exists
 *     GraphPool.lock       across building a graph; it is only ever tried
 *     the gate             across a driver call that needs an idle context
 *     Slabs.mapping        across mapping or unmapping a slab that the supervisor already has
 *     Roster.lock          the worker's clients
 *     Output.lock, Gate.lock, Slabs.lock, WarmSet.lock, Streams.lock, Uplink.lock, Pollers.lock
 *
 * Those of the last line each guard a list or a value. They are held briefly, and never two at a
 * time.
 */
#pragma once

#include "daemon/runtime/ending.h"
#include "daemon/runtime/gate.h"
#include "daemon/runtime/graph_pool.h"
#include "daemon/runtime/poller.h"
#include "daemon/runtime/slab.h"
#include "daemon/runtime/stack.h"
#include "daemon/runtime/uplink.h"
#include "daemon/runtime/warm.h"

struct Runtime {
    alignas(64) atomic_uint launching; /* threads that are in the driver for a lone launch */
    alignas(64) Pollers pollers;
    Device device; /* constant once it is open */
    Ending ending;
    atomic_bool condemned; /* a kernel has to be stopped, so the worker ends once it is empty */
    Uplink uplink;
    Gate gate;
    GraphPool graphs;
    Streams streams;
    Slabs slabs;
    WarmSet warm;
    Stacks stacks;
    _Atomic uint64_t managed_bytes; /* promised; the driver counts only what has been touched */
    _Atomic uint64_t spare_handles; /* charged and not in use */
    uint64_t last_spare_handles;    /* their number at the last tidying */
};

/* Prepares everything but the device. The runtime lasts as long as the process. */
bool runtime_init(Runtime *runtime, Board *board, Error *error);
