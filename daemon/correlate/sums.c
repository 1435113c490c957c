#include "daemon/correlate/correlate.h"
#include "daemon/correlate/sizes.h"

enum { LAUNCH_BINS = 1 << 28, CPU_LAUNCH_BINS = 1 << 22 };

bool sums_run(SumsJob job, uint64_t count, Stream *stream, Error *error) {
    uint64_t threads = (uint64_t)job.bands * HELPER_THREADS;
    uint64_t step = items_within(device.cpu ? CPU_LAUNCH_BINS : LAUNCH_BINS, job.pairs.n + threads);
    for (uint64_t done = 0; done < count; done += step) {
        if (!helper_launch("band_sums", min_u64(step, count - done) * threads, &job, stream, error))
            return false;
        job.peaks += step * sizeof(Record);
        job.sums += step * job.bands * COMPLEX_SIZE;
    }
    return true;
}
