#include "daemon/runtime/graph.h"

#include "daemon/runtime/graph_pool.h"

typedef struct {
    CUgraphNode handle;
    Launch launch; /* what the node holds now */
} Node;

struct Graph {
    CUgraph graph;
    CUgraphExec exec;
    GraphRoom room;
    Marker marker;
    CUgraphNode marker_node;
    unsigned count;
    Node nodes[]; /* followed by their parameters */
};

void launch_point(const Launch *launch, void **pointers) {
    for (uint32_t i = 0; i < launch->kernel->parameter_count; i++)
        pointers[i] = launch->parameters + launch->kernel->parameters[i].offset;
}

static CUDA_KERNEL_NODE_PARAMS launch_describe(const Launch *launch, void **pointers) {
    launch_point(launch, pointers);
    return (CUDA_KERNEL_NODE_PARAMS){launch->kernel->function, launch->grid[0],  launch->grid[1],
                                     launch->grid[2],          launch->block[0], launch->block[1],
                                     launch->block[2],         launch->shared,   pointers};
}

static void node_store(Node *node, const Launch *launch, char *space) {
    node->launch = *launch;
    node->launch.parameters = memcpy(space, launch->parameters, launch->kernel->parameter_bytes);
}

static bool node_holds(const Node *node, const Launch *launch) {
    const Launch *held = &node->launch;
    return memcmp(held->parameters, launch->parameters, launch->kernel->parameter_bytes) == 0 &&
           memcmp(held->grid, launch->grid, sizeof held->grid) == 0 &&
           memcmp(held->block, launch->block, sizeof held->block) == 0 &&
           held->shared == launch->shared;
}

void graph_free(Graph *graph) {
    if (!graph)
        return;
    if (graph->exec)
        cu.cuGraphExecDestroy(graph->exec);
    if (graph->graph)
        cu.cuGraphDestroy(graph->graph);
    graph_pool_refund(&graph->room);
    free(graph);
}

static CUresult marker_set_write(Graph *graph, Stream *stream) {
    CUstreamBatchMemOpParams write = {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                                                     .address = stream_marker_address(stream),
                                                     .value = stream_fence(stream).batch}};
    CUDA_BATCH_MEM_OP_NODE_PARAMS description = {stream_device(stream)->context, 1, &write};
    if (!cu.cuGraphAddBatchMemOpNode || !cu.cuGraphExecBatchMemOpNodeSetParams)
        return CUDA_ERROR_NOT_SUPPORTED;
    return graph->exec ? cu.cuGraphExecBatchMemOpNodeSetParams(graph->exec, graph->marker_node,
                                                               &description)
                       : cu.cuGraphAddBatchMemOpNode(&graph->marker_node, graph->graph,
                                                     &graph->nodes[graph->count - 1].handle, 1,
                                                     &description);
}

static CUresult marker_set_kernel(Graph *graph, Stream *stream) {
    CUdeviceptr address = stream_marker_address(stream);
    uint32_t value = stream_fence(stream).batch;
    void *pointers[] = {&address, &value};
    CUDA_KERNEL_NODE_PARAMS description = {
        stream_device(stream)->marker, 1, 1, 1, 1, 1, 1, 0, pointers};
    return graph->exec
               ? cu.cuGraphExecKernelNodeSetParams(graph->exec, graph->marker_node, &description)
               : cu.cuGraphAddKernelNode(&graph->marker_node, graph->graph,
                                         &graph->nodes[graph->count - 1].handle, 1, &description);
}

/* Adds the marker's node, or points that of an instantiated graph at the stream's latest batch. */
static CUresult marker_set(Graph *graph, Stream *stream) {
    return (graph->marker == MARKER_KERNEL ? marker_set_kernel : marker_set_write)(graph, stream);
}

static bool graph_build(Graph *graph, const Launch *launches, Stream *stream, void **pointers) {
    char *space = (char *)&graph->nodes[graph->count];
    CUresult result = cu.cuGraphCreate(&graph->graph, 0);
    for (unsigned i = 0; i < graph->count && !result; i++) {
        CUDA_KERNEL_NODE_PARAMS description = launch_describe(&launches[i], pointers);
        result = cu.cuGraphAddKernelNode(&graph->nodes[i].handle, graph->graph,
                                         i ? &graph->nodes[i - 1].handle : NULL, i ? 1 : 0,
                                         &description);
        node_store(&graph->nodes[i], &launches[i], space);
        space += launches[i].kernel->parameter_bytes;
    }
    if (!result && graph->marker)
        result = marker_set(graph, stream);
    return !result && !cu.cuGraphInstantiateWithFlags(&graph->exec, graph->graph, 0);
}

Graph *graph_new(const Launch *launches, unsigned count, Marker marker, Stream *stream,
                 void **pointers) {
    size_t size = sizeof(Graph) + count * sizeof(Node);
    for (unsigned i = 0; i < count; i++)
        size += launches[i].kernel->parameter_bytes;
    Graph *graph = cu.cuGraphCreate ? calloc(1, size) : NULL;
    if (!graph)
        return NULL;
    graph->count = count;
    graph->marker = marker;
    Task *task = stream_task(stream);
    bool built = graph_pool_begin_build(task, &graph->room, count + (marker != MARKER_NONE));
    if (built) {
        built = graph_build(graph, launches, stream, pointers);
        graph_pool_end_build(task, &graph->room, built);
    }
    if (built)
        return graph;
    graph_free(graph);
    return NULL;
}

bool graph_matches(const Graph *graph, const Launch *launches, unsigned count, Marker marker) {
    if (!graph || graph->count != count || graph->marker != marker)
        return false;
    for (unsigned i = 0; i < count; i++)
        if (graph->nodes[i].launch.kernel != launches[i].kernel)
            return false;
    return true;
}

bool graph_launch(Graph *graph, const Launch *launches, Stream *stream, void **pointers,
                  Error *error) {
    task_flush(stream_task(stream));
    for (unsigned i = 0; i < graph->count; i++) {
        Node *node = &graph->nodes[i];
        if (node_holds(node, &launches[i]))
            continue;
        CUDA_KERNEL_NODE_PARAMS description = launch_describe(&launches[i], pointers);
        if (!device_check(
                cu.cuGraphExecKernelNodeSetParams(graph->exec, node->handle, &description),
                "launch it", error))
            return fail_within(error, "kernel '%s'", launches[i].kernel->name);
        node_store(node, &launches[i], node->launch.parameters);
    }
    if (!stream_begin_alone(stream, NULL, 0, error))
        return false;
    stream_extend_deadline(stream, graph->count - 1);
    for (unsigned i = 0; i < graph->count; i++)
        stream_blame(stream, launches[i].kernel->name);
    if (graph->count > 1)
        task_count(stream_task(stream), COUNTER_GRAPH_LAUNCHES);
    if ((graph->marker && !device_check(marker_set(graph, stream), "mark a graph", error)) ||
        !device_check(cu.cuGraphLaunch(graph->exec, stream_handle(stream)), "launch a graph",
                      error))
        return false;
    if (graph->marker)
        stream_note_marker(stream);
    return true;
}
