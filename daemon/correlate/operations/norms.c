#include "daemon/correlate/operations/sources.h"
#include "daemon/correlate/operations/spectra.h"
#include "daemon/correlate/sizes.h"
#include "daemon/runtime/scratch.h"

/* A launch's partial sums. Each stands for NORM_CHUNK bins of work, and so does each edge. */
enum { LAUNCH_PARTIALS = 1 << 22, CPU_LAUNCH_PARTIALS = 1 << 14 };

static bool batch_run(const NormsParams *params, Stream *stream, Error *error) {
    uint64_t warps = divide_up(params->count, NORM_TEMPLATES) * params->chunks;
    uint64_t results = (uint64_t)params->count * params->weights_count;
    return program_run(norms_source, "norms_partial", warps * WARP, params, stream, error) &&
           program_run(norms_source, "norms_total", results, params, stream, error) &&
           (!params->edges ||
            program_run(norms_source, "norms_edges", results * (params->bands_max + 1), params,
                        stream, error));
}

bool norms_run(NormsParams params, Stream *stream, Error *error) {
    uint64_t total = params.templates.count;
    if (!total || !params.weights_count)
        return true;
    params.chunks = (u32)max_u64(divide_up(params.length, NORM_CHUNK), 1);
    uint64_t most = items_within(stream_device(stream)->cpu ? CPU_LAUNCH_PARTIALS : LAUNCH_PARTIALS,
                                 max_u64(params.chunks, params.bands_max) * params.weights_count);
    uint64_t step = divide_up(total, divide_up(total, most));
    CLEANUP(scratch_release) Scratch partials = {0};
    if (!scratch_acquire(&partials, step * params.chunks * params.weights_count * sizeof(double),
                         stream, error))
        return false;
    params.partials = partials.address;
    for (uint64_t first = 0; first < total; first += step) {
        params.first = (u32)first;
        params.count = (u32)min_u64(step, total - first);
        if (!task_step(stream_task(stream), first, total, error) ||
            !batch_run(&params, stream, error))
            return false;
    }
    return true;
}
