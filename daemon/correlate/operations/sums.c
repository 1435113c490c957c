#include "daemon/correlate/operations/sources.h"
#include "daemon/correlate/operations/spectra.h"
#include "daemon/correlate/sizes.h"
#include "daemon/runtime/scratch.h"

enum { LAUNCH_BINS = 1 << 30, CPU_LAUNCH_BINS = 1 << 22 };

static bool outcome_is_sound(uint32_t outcome, bool skip_nonfinite) {
    if (outcome & (SUM_BAD_TEMPLATE | SUM_BAD_SEGMENT | SUM_BAD_SCALE))
        return skip_nonfinite;
    /* A faint band beside an ordinary one is merely zero. */
    return !(outcome & SUM_TOO_LARGE) && outcome != SUM_TOO_SMALL;
}

static bool outcome_refuse(uint32_t outcome, const Record *peak, Error *error) {
    if (outcome & (SUM_BAD_TEMPLATE | SUM_BAD_SEGMENT))
        return fail(error, ERR_BAD_ARGUMENT,
                    "%s %u holds a NaN or an infinity; with nonfinite 'skip' its sums are NaN",
                    outcome & SUM_BAD_TEMPLATE ? "template" : "segment",
                    outcome & SUM_BAD_TEMPLATE ? peak->template_index : peak->segment_index);
    return fail(error, ERR_BAD_ARGUMENT, "template %u with segment %u: %s", peak->template_index,
                peak->segment_index,
                outcome & SUM_BAD_SCALE ? "the scale is not finite"
                : outcome & SUM_TOO_LARGE
                    ? "the sums are too large for float32; give a smaller scale"
                    : "the sums are too small for float32; give a larger scale");
}

static bool batch_run(const SumsParams *params, uint64_t count, uint32_t *outcomes,
                      bool skip_nonfinite, Stream *stream, Error *error) {
    size_t size = count * sizeof *outcomes;
    if (!stream_fill(stream, params->outcomes, size, (Str){"", 1}, error) ||
        !program_run(sums_source, "band_sums", count * params->bands * HELPER_THREADS, params,
                     stream, error) ||
        !stream_download(stream, outcomes, params->outcomes, size, error))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        Record peak;
        if (!outcome_is_sound(outcomes[i], skip_nonfinite))
            return stream_download(stream, &peak, params->peaks + i * sizeof peak, sizeof peak,
                                   error) &&
                   outcome_refuse(outcomes[i], &peak, error);
    }
    return true;
}

bool band_sums_run(SumsParams params, uint64_t count, bool skip_nonfinite, Stream *stream,
                   Error *error) {
    if (!count)
        return true;
    uint64_t work = params.pairs.n + (uint64_t)params.bands * HELPER_THREADS;
    uint64_t step = min_u64(
        items_within(stream_device(stream)->cpu ? CPU_LAUNCH_BINS : LAUNCH_BINS, work), count);
    CLEANUP(pointer_free) uint32_t *outcomes = malloc(step * sizeof *outcomes);
    CLEANUP(scratch_release) Scratch scratch = {0};
    if (!outcomes)
        return fail_memory(error);
    if (!scratch_acquire(&scratch, step * sizeof *outcomes, stream, error))
        return false;
    params.outcomes = scratch.address;
    for (uint64_t done = 0; done < count; done += step) {
        if (!task_step(stream_task(stream), done, count, error) ||
            !batch_run(&params, min_u64(step, count - done), outcomes, skip_nonfinite, stream,
                       error))
            return false;
        params.peaks += step * sizeof(Record);
        params.sums += step * params.bands * COMPLEX_SIZE;
    }
    return true;
}
