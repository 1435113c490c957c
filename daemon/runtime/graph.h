/* A CUDA graph for one sequence of kernels, whose shapes and arguments change between launches. */
#pragma once

#include "daemon/runtime/batcher.h"

typedef struct Graph Graph;

/* Throughout, `pointers` is room for any of the kernels' parameter lists. */
void launch_point(const Launch *launch, void **pointers);

/* How a graph writes its stream's marker. */
typedef enum {
    MARKER_NONE,
    MARKER_WRITE,  /* by a memory operation, which finishes soonest */
    MARKER_KERNEL, /* by Device.marker, which takes the least of the driver's time */
} Marker;

/* NULL if the device has no graphs or this one cannot be built, perhaps only for now. */
Graph *graph_new(const Launch *launches, unsigned count, Marker marker, Stream *stream,
                 void **pointers);
/* Both accept NULL. A graph may be freed while it runs. */
void graph_free(Graph *graph);
bool graph_matches(const Graph *graph, const Launch *launches, unsigned count, Marker marker);
/* The launches must match. */
bool graph_launch(Graph *graph, const Launch *launches, Stream *stream, void **pointers,
                  Error *error);
