#include "daemon/runtime/graph_pool.h"

#include <malloc.h>

#include "daemon/runtime/runtime.h"

enum { RESERVE_GRAPHS = 256, RESERVE_NODES_EACH = 16 };

/* A graph takes the room of one node more than it has. */
static unsigned nodes_taken(unsigned nodes) {
    return nodes + 1;
}

/* Instantiates the reserve's graphs, all at once, and destroys them without a launch. */
static CUresult pools_stretch(CUfunction marker) {
    CUdeviceptr address = 0;
    uint32_t value = 0;
    void *pointers[] = {&address, &value};
    CUDA_KERNEL_NODE_PARAMS description = {marker, 1, 1, 1, 1, 1, 1, 0, pointers};
    CUgraph graph = NULL;
    CUgraphNode nodes[RESERVE_NODES_EACH];
    CUgraphExec instances[RESERVE_GRAPHS] = {0};
    CUresult result = cu.cuGraphCreate(&graph, 0);
    for (unsigned i = 0; i < RESERVE_NODES_EACH && !result; i++)
        result = cu.cuGraphAddKernelNode(&nodes[i], graph, i ? &nodes[i - 1] : NULL, i ? 1 : 0,
                                         &description);
    for (unsigned i = 0; i < RESERVE_GRAPHS && !result; i++)
        result = cu.cuGraphInstantiateWithFlags(&instances[i], graph, 0);
    for (unsigned i = 0; i < RESERVE_GRAPHS && instances[i]; i++)
        cu.cuGraphExecDestroy(instances[i]);
    if (graph)
        cu.cuGraphDestroy(graph);
    malloc_trim(0); /* they took over 30 MiB of the heap */
    return result;
}

void graph_pool_open(Runtime *runtime) {
    const Device *device = &runtime->device;
    if (device->cpu || (device->marker && cu.cuGraphCreate && !pools_stretch(device->marker))) {
        runtime->graphs.graphs_peak = RESERVE_GRAPHS;
        runtime->graphs.nodes_peak = RESERVE_GRAPHS * nodes_taken(RESERVE_NODES_EACH);
    }
}

bool graph_pool_begin_build(Task *task, GraphRoom *room, unsigned nodes) {
    GraphPool *pool = &task->runtime->graphs;
    if (pthread_mutex_trylock(&pool->lock))
        return false;
    nodes = nodes_taken(nodes);
    bool grows = pool->graphs >= pool->graphs_peak || pool->nodes + nodes > pool->nodes_peak;
    if (grows && !gate_try_acquire(task, false)) {
        pthread_mutex_unlock(&pool->lock);
        return false;
    }
    *room = (GraphRoom){pool, nodes, grows};
    pool->graphs++;
    pool->nodes += nodes;
    return true;
}

void graph_pool_end_build(Task *task, const GraphRoom *room, bool built) {
    GraphPool *pool = room->pool;
    if (built) {
        pool->graphs_peak = (unsigned)max_u64(pool->graphs_peak, pool->graphs);
        pool->nodes_peak = (unsigned)max_u64(pool->nodes_peak, pool->nodes);
    }
    if (room->gated)
        gate_release(task);
    pthread_mutex_unlock(&pool->lock);
}

void graph_pool_refund(const GraphRoom *room) {
    if (!room->pool)
        return;
    room->pool->graphs--;
    room->pool->nodes -= room->nodes;
}
