/* Graphs of kernels, run in the order in which they were added: that meets every dependency. */
#include "daemon/device/cpu/cpu.h"

/* Also an instantiated graph. A node's handle is its index plus one, and so serves for both. */
struct CUgraph_st {
    Launch **nodes;
    size_t count;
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
        task_free(&graph->nodes[i]->task);
    free(graph->nodes);
    free(graph);
    return fault_result();
}

/* Takes over the launch. NULL stands for a failed allocation. */
static CUresult graph_append(CUgraph graph, Launch *launch) {
    Launch **nodes = launch ? reallocarray(graph->nodes, graph->count + 1, sizeof(Launch *)) : NULL;
    if (!nodes) {
        task_free((Task *)launch);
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

static CUresult graph_instantiate(CUgraphExec *instance, CUgraph graph, unsigned long long flags) {
    CUgraph copy = NULL;
    CUresult result = graph_create(&copy, 0);
    for (size_t i = 0; !result && i < graph->count; i++)
        result = graph_append(copy, launch_clone(graph->nodes[i]));
    if (!result)
        *instance = (CUgraphExec)copy;
    else if (copy)
        graph_destroy(copy);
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
    task_free(&graph->nodes[index]->task);
    graph->nodes[index] = launch;
    return fault_result();
}

static CUresult instance_launch(CUgraphExec instance, CUstream stream) {
    CUgraph graph = (CUgraph)instance;
    CUresult result = fault_result();
    for (size_t i = 0; !result && i < graph->count; i++)
        result = stream_submit(stream, (Task *)launch_clone(graph->nodes[i]));
    return result;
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
    driver->cuGraphLaunch = instance_launch;
}
