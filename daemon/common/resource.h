/* What is counted for each user. */
#pragma once

#define RESOURCES(X)                  \
    X(DEVICE_MEMORY, device_memory)   \
    X(PINNED_MEMORY, pinned_memory)   \
    X(MANAGED_MEMORY, managed_memory) \
    X(WORKERS, workers)               \
    X(CONNECTIONS, connections)       \
    X(HANDLES, handles)               \
    X(SLABS, slabs)                   \
    X(COMPILES, compiles)             \
    X(CACHE_BYTES, cache_bytes)       \
    X(HOST_MEMORY, host_memory)

#define RESOURCE_ENUMERATOR(NAME, name) RESOURCE_##NAME,
typedef enum { RESOURCES(RESOURCE_ENUMERATOR) RESOURCE_COUNT } Resource;

#define COUNTERS(X)                             \
    X(MODULE_LOADS, module_loads)               \
    X(MODULE_HITS, module_hits)                 \
    X(PLAN_BUILDS, plan_builds)                 \
    X(PLAN_HITS, plan_hits)                     \
    X(GRAPH_BUILDS, graph_builds)               \
    X(GRAPH_LAUNCHES, graph_launches)           \
    X(LONE_GRAPHS, lone_graphs)                 \
    X(GATE_HOLDS, gate_holds)                   \
    X(MOVES, moves)                             \
    X(RINGS, rings)                             \
    X(FUSED_CORRELATES, fused_correlates)       \
    X(SCREENED_CORRELATES, screened_correlates) \
    X(LIBRARY_CORRELATES, library_correlates)

#define COUNTER_ENUMERATOR(NAME, name) COUNTER_##NAME,
typedef enum { COUNTERS(COUNTER_ENUMERATOR) COUNTER_COUNT } Counter;
