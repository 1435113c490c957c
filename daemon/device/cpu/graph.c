/* Graphs of kernels, run in the order in which they were added: that meets every dependency. */
#include "daemon/device/cpu/cpu.h"

/* Also an instantiated graph. A node's handle is its index plus one, and so serves for both. */
struct CUgraph_st {
    Launch **nodes;
    size_t count;
    CUdeviceptr marker; /* where `value` is written after the last kernel, or 0 */
    uint32_t value;
};

static CUresult graph_create(CUgraph *graph, unsigned flags) {
    CUresult result = fault_result();
    if (result)
        return result;
    *graph = calloc(1, sizeof **graph);
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult graph_destroy(CUgraph graph) {
    for (size_t i = 0; i < graph->count; i++)
        command_free(&graph->nodes[i]->command);
    free(graph->nodes);
    free(graph);
    return fault_result();
}

/* Takes over the launch. NULL stands for a failed allocation. */
static CUresult graph_append(CUgraph graph, Launch *launch) {
    Launch **nodes = launch ? reallocarray(graph->nodes, graph->count + 1, sizeof(Launch *)) : NULL;
    if (!nodes) {
        command_free((Command *)launch);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    graph->nodes = nodes;
    nodes[graph->count++] = launch;
    return fault_result();
}

static CUresult graph_add(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                          size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS *parameters) {
    Launch *launch = NULL;
    CUresult result = launch_create(parameters, &launch);
    *node = pointer_from(graph->count + 1);
    return result ? result : graph_append(graph, launch);
}

/* The only memory operation that a graph takes is one write at its end. */
static CUresult marker_set(CUgraphExec instance, CUgraphNode node,
                           const CUDA_BATCH_MEM_OP_NODE_PARAMS *parameters) {
    CUgraph graph = (CUgraph)instance;
    if (parameters->count != 1 ||
        parameters->paramArray->operation != CU_STREAM_MEM_OP_WRITE_VALUE_32)
        return CUDA_ERROR_NOT_SUPPORTED;
    graph->marker = parameters->paramArray->writeValue.address;
    graph->value = parameters->paramArray->writeValue.value;
    return fault_result();
}

static CUresult marker_add(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                           size_t dependency_count,
                           const CUDA_BATCH_MEM_OP_NODE_PARAMS *parameters) {
    *node = pointer_from(UINTPTR_MAX);
    return marker_set((CUgraphExec)graph, *node, parameters);
}

typedef struct {
    Command command;
    CUdeviceptr address;
    uint32_t value;
} MarkerCommand;

static void marker_run(Command *command) {
    const MarkerCommand *marker = (MarkerCommand *)command;
    __atomic_store_n((uint32_t *)pointer_from(marker->address), marker->value, __ATOMIC_SEQ_CST);
}

static CUresult graph_instantiate(CUgraphExec *instance, CUgraph graph, unsigned long long flags) {
    CUgraph copy = NULL;
    CUresult result = graph_create(&copy, 0);
    for (size_t i = 0; !result && i < graph->count; i++)
        result = graph_append(copy, launch_clone(graph->nodes[i]));
    if (!result) {
        copy->marker = graph->marker;
        copy->value = graph->value;
        *instance = (CUgraphExec)copy;
    } else if (copy) {
        graph_destroy(copy);
    }
    return result;
}

static CUresult instance_set(CUgraphExec instance, CUgraphNode node,
                             const CUDA_KERNEL_NODE_PARAMS *parameters) {
    CUgraph graph = (CUgraph)instance;
    size_t index = (uintptr_t)node - 1;
    Launch *launch = NULL;
    CUresult result =
        index < graph->count ? launch_create(parameters, &launch) : CUDA_ERROR_INVALID_VALUE;
    if (result)
        return result;
    command_free(&graph->nodes[index]->command);
    graph->nodes[index] = launch;
    return fault_result();
}

static CUresult instance_launch(CUgraphExec instance, CUstream stream) {
    CUgraph graph = (CUgraph)instance;
    CUresult result = fault_result();
    for (size_t i = 0; !result && i < graph->count; i++)
        result = stream_submit(stream, (Command *)launch_clone(graph->nodes[i]));
    MarkerCommand marker = {{marker_run}, graph->marker, graph->value};
    return result || !graph->marker
               ? result
               : stream_submit(stream, command_clone(&marker.command, sizeof marker));
}

static CUresult instance_destroy(CUgraphExec instance) {
    return graph_destroy((CUgraph)instance);
}

void graph_fill(Driver *driver) {
    driver->cuGraphCreate = graph_create;
    driver->cuGraphDestroy = graph_destroy;
    driver->cuGraphAddKernelNode = graph_add;
    driver->cuGraphInstantiateWithFlags = graph_instantiate;
    driver->cuGraphExecKernelNodeSetParams = instance_set;
    driver->cuGraphExecDestroy = instance_destroy;
    driver->cuGraphAddBatchMemOpNode = marker_add;
    driver->cuGraphExecBatchMemOpNodeSetParams = marker_set;
    driver->cuGraphLaunch = instance_launch;
}
