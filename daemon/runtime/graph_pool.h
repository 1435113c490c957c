/*
 * The driver keeps instantiated graphs in pools that never shrink. An instantiation that makes them
 * grow waits for every running kernel and stalls all the context's threads, as the gate's other
 * calls do. So the pools are stretched when the worker starts. A graph is built at any time while
 * they have held as much before, and beyond that only inside the gate.
 */
#pragma once

#include <pthread.h>

#include "daemon/runtime/task.h"

/* What one graph takes. Start it as {0}. */
typedef struct {
    struct GraphPool *pool;
    unsigned nodes;
    bool gated;
} GraphRoom;

typedef struct GraphPool {
    pthread_mutex_t lock; /* held across a build; it guards the peaks */
    atomic_uint graphs, nodes;
    unsigned graphs_peak, nodes_peak;
} GraphPool;

/* Call it once the device is open, before any work. If it fails, the pools start without room. */
void graph_pool_open(Runtime *runtime);

/* Never waits, and is false if the graph cannot be built just now. Otherwise end the build. */
bool graph_pool_begin_build(Task *task, GraphRoom *room, unsigned nodes);
void graph_pool_end_build(Task *task, const GraphRoom *room, bool built);
/* Call it after the graph has been destroyed, or its build has failed. */
void graph_pool_refund(const GraphRoom *room);
