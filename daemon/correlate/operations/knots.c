#include "daemon/correlate/operations/sources.h"
#include "daemon/correlate/operations/spectra.h"
#include "daemon/correlate/sizes.h"
#include "daemon/runtime/scratch.h"

enum { LAUNCH_BINS = 1 << 29, CPU_LAUNCH_BINS = 1 << 24 };

static bool knots_check(KnotsParams *params, Stream *stream, Error *error) {
    static const char *const FLAWS[] = {
        [KNOTS_OUTSIDE] = "its starts fall, or reach past the last knot",
        [KNOTS_NONFINITE] = "a knot holds a NaN or an infinity",
        [KNOTS_UNSORTED] = "the frequencies of its knots do not rise",
        [KNOTS_RANGE] = "its amplitudes do not fit float32"};
    CLEANUP(scratch_release) Scratch scratch = {0};
    uint64_t flaw = 0;
    if (!scratch_acquire(&scratch, sizeof flaw, stream, error))
        return false;
    params->flaw = scratch.address;
    if (!stream_fill(stream, params->flaw, sizeof flaw, (Str){"\xff", 1}, error) ||
        !program_run(knots_source, "knots_check", (uint64_t)params->count * HELPER_THREADS, params,
                     stream, error) ||
        !stream_download(stream, &flaw, params->flaw, sizeof flaw, error))
        return false;
    return flaw == UINT64_MAX || fail(error, ERR_BAD_ARGUMENT, "template %u: %s",
                                      (u32)(flaw / KNOTS_FLAWS), FLAWS[flaw % KNOTS_FLAWS]);
}

bool knots_run(KnotsParams params, Stream *stream, Error *error) {
    if (!params.count || !params.length)
        return true;
    if (!knots_check(&params, stream, error))
        return false;
    uint64_t threads = round_up(divide_up(params.length, KNOT_POINTS), HELPER_THREADS);
    uint64_t step = items_within(stream_device(stream)->cpu ? CPU_LAUNCH_BINS : LAUNCH_BINS,
                                 threads * KNOT_POINTS);
    for (uint64_t first = 0; first < params.count; first += step) {
        params.first = (u32)first;
        if (!task_step(stream_task(stream), first, params.count, error) ||
            !program_run(knots_source, "knots_expand",
                         min_u64(step, params.count - first) * threads, &params, stream, error))
            return false;
    }
    return true;
}
