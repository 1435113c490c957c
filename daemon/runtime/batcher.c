#include "daemon/runtime/batcher.h"

#include "daemon/runtime/graph.h"
#include "daemon/runtime/runtime.h"

enum {
    HELD_MAX = 64,
    GRAPH_LENGTH_MIN = 16,
    GRAPH_PARAMETER_BYTES_MAX = 1024,
    GRAPHS_MAX = 16,
    SIGHTINGS_MAX = 16,
    LONE_LAUNCHES_PER_BUILD = 32, /* so that a short process builds none, and none builds often */
    LONE_POLLERS_MAX = 2,         /* with more, the driver's time counts most */
};

struct Batcher {
    Stream *stream;
    unsigned first, count;
    Launch held[HELD_MAX];
    size_t bytes_used;
    void **pointers; /* room for the longest parameter list so far */
    uint32_t pointer_count;

    Graph *graphs[GRAPHS_MAX]; /* the most recently used first */
    uint64_t sightings[SIGHTINGS_MAX];
    unsigned next_sighting;
    unsigned lone_launches; /* of kernels that were seen lately and have no graph */

    alignas(16) char bytes[HELD_MAX * GRAPH_PARAMETER_BYTES_MAX];
};

Batcher *batcher_new(void) {
    Batcher *batcher = malloc(sizeof *batcher);
    if (batcher)
        memset(batcher, 0, offsetof(Batcher, bytes));
    return batcher;
}

void batcher_forget(Batcher *batcher) {
    for (unsigned i = 0; batcher && i < GRAPHS_MAX; i++) {
        graph_free(batcher->graphs[i]);
        batcher->graphs[i] = NULL;
    }
}

void batcher_free(Batcher *batcher) {
    batcher_forget(batcher);
    if (batcher)
        free(batcher->pointers);
    free(batcher);
}

void batcher_drop(Batcher *batcher) {
    if (batcher)
        batcher->bytes_used = batcher->first = batcher->count = 0;
}

bool batcher_is_empty(const Batcher *batcher) {
    return !batcher || !batcher->count;
}

static bool batcher_reserve_pointers(Batcher *batcher, const Kernel *kernel, Error *error) {
    if (kernel->parameter_count <= batcher->pointer_count)
        return true;
    void **pointers = reallocarray(batcher->pointers, kernel->parameter_count, sizeof *pointers);
    if (!pointers)
        return fail_memory(error);
    batcher->pointers = pointers;
    batcher->pointer_count = kernel->parameter_count;
    return true;
}

static CUresult launch_extended(const Launch *launch, CUstream stream, void **pointers) {
    CUlaunchAttribute attributes[2];
    CUlaunchConfig config = {
        launch->grid[0],  launch->grid[1], launch->grid[2], launch->block[0], launch->block[1],
        launch->block[2], launch->shared,  stream,          attributes,       0};
    if (launch->cooperative)
        attributes[config.numAttrs++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    if (launch->cluster[0])
        attributes[config.numAttrs++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            .value.clusterDim = {launch->cluster[0], launch->cluster[1], launch->cluster[2]}};
    return cu.cuLaunchKernelEx(&config, launch->kernel->function, pointers, NULL);
}

static bool launch_is_plain(const Launch *launch) {
    return !launch->cooperative && !launch->cluster[0];
}

static bool launch_issue(const Launch *launch, Stream *stream, uint32_t timeout_ms, void **pointers,
                         Error *error) {
    const Kernel *kernel = launch->kernel;
    if (!(timeout_ms ? stream_begin_alone(stream, kernel->name, timeout_ms, error)
                     : stream_begin(stream, kernel->name, error)))
        return false;
    launch_point(launch, pointers);
    CUresult result =
        launch_is_plain(launch)
            ? cu.cuLaunchKernel(kernel->function, launch->grid[0], launch->grid[1], launch->grid[2],
                                launch->block[0], launch->block[1], launch->block[2],
                                launch->shared, stream_handle(stream), pointers, NULL)
            : launch_extended(launch, stream_handle(stream), pointers);
    return device_check(result, "launch it", error) ||
           fail_within(error, "kernel '%s'", kernel->name);
}

/* The longest start of the window that is a whole number of periods, so the next is in phase. */
static unsigned sequence_trim(const Launch *launches, unsigned window) {
    for (unsigned period = 1; period < window - GRAPH_LENGTH_MIN / 2; period++) {
        unsigned i = period;
        while (i < window && launches[i].kernel == launches[i - period].kernel)
            i++;
        if (i == window)
            return window / period * period;
    }
    return window;
}

/* Whether this sequence was seen lately. Building a graph pays only from then on. */
static bool batcher_sight(Batcher *batcher, const Launch *launches, unsigned count) {
    uint64_t hash = count;
    for (unsigned i = 0; i < count; i++)
        hash = (hash ^ (uintptr_t)launches[i].kernel) * 0x100000001b3;
    for (unsigned i = 0; i < SIGHTINGS_MAX; i++)
        if (batcher->sightings[i] == hash)
            return true;
    batcher->sightings[batcher->next_sighting++ % SIGHTINGS_MAX] = hash;
    return false;
}

static bool lone_graph_is_due(Batcher *batcher, const Launch *launch) {
    return batcher_sight(batcher, launch, 1) &&
           ++batcher->lone_launches % LONE_LAUNCHES_PER_BUILD == 0;
}

/* NULL if the launches should go one by one. */
static Graph *batcher_graph(Batcher *batcher, const Launch *launches, unsigned count, Marker marker,
                            bool recorded) {
    unsigned at = 0;
    while (at < GRAPHS_MAX && !graph_matches(batcher->graphs[at], launches, count, marker))
        at++;
    if (at == GRAPHS_MAX) {
        if (count == 1 && !lone_graph_is_due(batcher, launches))
            return NULL;
        Graph *built = recorded || batcher_sight(batcher, launches, count)
                           ? graph_new(launches, count, marker, batcher->stream, batcher->pointers)
                           : NULL;
        if (!built)
            return NULL;
        task_count(stream_task(batcher->stream),
                   count > 1 ? COUNTER_GRAPH_BUILDS : COUNTER_LONE_GRAPHS);
        graph_free(batcher->graphs[--at]);
        batcher->graphs[at] = built;
    }
    Graph *graph = batcher->graphs[at];
    memmove(&batcher->graphs[1], &batcher->graphs[0], at * sizeof(Graph *));
    batcher->graphs[0] = graph;
    return graph;
}

/* Issues the oldest held launches. After a failure the later ones are dropped. */
static bool batcher_advance(Batcher *batcher, bool recorded, Error *error) {
    const Launch *launches = &batcher->held[batcher->first];
    unsigned count = batcher->count;
    Graph *graph = NULL;
    if (recorded && count > 1) {
        graph = batcher_graph(batcher, launches, count, MARKER_NONE, true);
    } else if (count >= GRAPH_LENGTH_MIN) {
        /* Windows come in few sizes, so that timing does not make endless variants. */
        count = sequence_trim(launches, 1U << (31 - __builtin_clz(count)));
        graph = batcher_graph(batcher, launches, count, MARKER_NONE, false);
    }
    bool issued =
        !graph || graph_launch(graph, launches, batcher->stream, batcher->pointers, error);
    for (unsigned i = 0; !graph && issued && i < count; i++)
        issued = launch_issue(&launches[i], batcher->stream, 0, batcher->pointers, error);
    batcher->first += count;
    batcher->count = issued ? batcher->count - count : 0;
    if (!batcher->count)
        batcher->bytes_used = batcher->first = 0;
    return issued;
}

bool batcher_flush(Batcher *batcher, bool recorded, Error *error) {
    while (!batcher_is_empty(batcher))
        if (!batcher_advance(batcher, recorded, error))
            return false;
    return true;
}

/* Moves what is still held to the front. */
static void batcher_compact(Batcher *batcher) {
    if (!batcher->first)
        return;
    size_t shift = (size_t)(batcher->held[batcher->first].parameters - batcher->bytes);
    memmove(batcher->held, &batcher->held[batcher->first], batcher->count * sizeof(Launch));
    memmove(batcher->bytes, batcher->bytes + shift, batcher->bytes_used -= shift);
    for (unsigned i = 0; i < batcher->count; i++)
        batcher->held[i].parameters -= shift;
    batcher->first = 0;
}

bool batcher_issue(Batcher *batcher, const Launch *launch, Stream *stream, uint32_t timeout_ms,
                   Error *error) {
    return batcher_flush(batcher, false, error) &&
           batcher_reserve_pointers(batcher, launch->kernel, error) &&
           launch_issue(launch, stream, timeout_ms, batcher->pointers, error);
}

static bool launch_fits_graph(const Launch *launch) {
    return launch_is_plain(launch) && launch->kernel->parameter_bytes <= GRAPH_PARAMETER_BYTES_MAX;
}

static bool lone_issue(Batcher *batcher, const Launch *launch, Marker marker, Error *error) {
    Stream *stream = batcher->stream;
    Graph *graph = marker && launch_fits_graph(launch)
                       ? batcher_graph(batcher, launch, 1, marker, false)
                       : NULL;
    bool issued = graph ? graph_launch(graph, launch, stream, batcher->pointers, error)
                        : launch_issue(launch, stream, 0, batcher->pointers, error);
    task_flush(stream_task(stream));
    return issued;
}

bool batcher_issue_alone(Batcher *batcher, const Launch *launch, Stream *stream, Error *error) {
    if (!batcher_reserve_pointers(batcher, launch->kernel, error))
        return false;
    batcher->stream = stream;
    Task *task = stream_task(stream);
    const Device *device = task_device(task);
    atomic_uint *launching = &task->runtime->launching;
    pace_note(&task->pace, task->started, atomic_fetch_add(launching, 1));
    /*
     * A kernel that writes the marker may find no room behind another client's that fills the
     * device. That costs a rapid client little, since its next launch would wait there too.
     */
    Marker marker = MARKER_NONE;
    if (atomic_load_explicit(&device->board->pollers, memory_order_relaxed) <= LONE_POLLERS_MAX)
        marker = MARKER_WRITE;
    else if (device->marker && pace_is_rapid(&task->pace, task->started))
        marker = MARKER_KERNEL;
    bool issued = lone_issue(batcher, launch, marker, error);
    atomic_fetch_sub(launching, 1);
    pace_skip(&task->pace, now_ns() - task->started);
    return issued;
}

bool batcher_add(Batcher *batcher, const Launch *launch, Stream *stream, Error *error) {
    size_t size = launch->kernel->parameter_bytes;
    if (!launch_fits_graph(launch))
        return batcher_issue(batcher, launch, stream, 0, error);
    if ((stream != batcher->stream && !batcher_flush(batcher, false, error)) ||
        !batcher_reserve_pointers(batcher, launch->kernel, error))
        return false;
    batcher->stream = stream;
    Launch *copy = &batcher->held[batcher->count++];
    *copy = *launch;
    copy->parameters = memcpy(batcher->bytes + batcher->bytes_used, launch->parameters, size);
    batcher->bytes_used += round_up(size, 16);
    if (batcher->count < HELD_MAX)
        return true;
    bool issued = batcher_advance(batcher, false, error);
    batcher_compact(batcher);
    return issued;
}
