/* The kernels that copy and pad rows, and `band_sums`. */

#define HELPER extern "C" __global__ void __launch_bounds__(HELPER_THREADS)

/* A helper's threads work in groups of `lanes`, each group on one piece. */
struct Piece {
    u32 number, lane;
};

INLINE Piece piece_of(u32 lanes) {
    u32 thread = blockIdx.x * HELPER_THREADS + threadIdx.x;
    return {thread >> __popc(lanes - 1), thread & (lanes - 1)};
}

HELPER pad_rows(const PadJob job) {
    u64 number = (u64)blockIdx.x * HELPER_THREADS + threadIdx.x;
    u32 row = number / job.n, i = number % job.n;
    if (row >= job.count)
        return;
    u64 at = job.first + row * job.step + i;
    float2 sample = make_float2(0, 0);
    if (i < job.length && at < job.samples)
        sample = job.real ? make_float2(job.data[at], 0) : ((const float2 *)job.data)[at];
    job.rows[number] = scaled(sample, job.scale);
}

HELPER copy_rows(const CopyJob job) {
    u32 number = piece_of(1).number, row = number / job.length, i = number % job.length;
    if (row < job.count)
        job.to[row * job.to_stride + i] = job.from[row * job.from_stride + i];
}

/* This thread's share of a band's sum. The phase j · k mod n is kept exact, in integers. */
INLINE float2 band_share(const Pairs &pairs, Pair pair, u32 j, Range band) {
    const float2 *h = pair_template(pairs, pair), *s = pair_segment(pairs, pair);
    u32 n = pairs.n, phase = (u64)j * (band.from + threadIdx.x) % n,
        advance = (u64)j * HELPER_THREADS % n;
    float2 sum = make_float2(0, 0), lost = sum;
#pragma unroll 4
    for (u32 k = band.from + threadIdx.x; k < band.to; k += HELPER_THREADS) {
        float2 w;
        sincospif((float)(phase > n / 2 ? (int)(phase - n) : (int)phase) * (2.0f / n), &w.y, &w.x);
        float2 term = times(w, conjugate_times(__ldg(h + k), __ldg(s + k)));
        /* Kahan's summation: a band may hold millions of terms that all point one way. */
        term = minus(term, lost);
        float2 grown = plus(sum, term);
        lost = minus(minus(grown, sum), term);
        sum = grown;
        phase += advance;
        phase -= phase >= n ? n : 0;
    }
    return sum;
}

/* A block for each peak and band. */
HELPER band_sums(const SumsJob job) {
    __shared__ float2 shares[HELPER_THREADS];
    const Pairs &pairs = job.pairs;
    Record peak = job.peaks[blockIdx.x / job.bands];
    if (peak.template_index >= pairs.templates.count ||
        peak.segment_index >= pairs.segments.count ||
        (pairs.zip && peak.template_index != peak.segment_index) || peak.index >= pairs.n) {
        float nan = __uint_as_float(RECORD_VOID);
        job.sums[blockIdx.x] = make_float2(nan, nan);
        return;
    }
    Pair pair = pair_of(pairs, peak.template_index, peak.segment_index);
    const u32 *edges =
        job.edges + pair.t * job.template_step + pair.row * job.pair_step + blockIdx.x % job.bands;
    Range band = pair_band(pairs, pair);
    band = {min(max(band.from, edges[0]), pairs.n), min(band.to, edges[1])};
    shares[threadIdx.x] = band_share(pairs, pair, peak.index, band);
    for (u32 half = HELPER_THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) {
            shares[threadIdx.x].x += shares[threadIdx.x + half].x;
            shares[threadIdx.x].y += shares[threadIdx.x + half].y;
        }
    }
    if (threadIdx.x == 0)
        job.sums[blockIdx.x] = scaled(shares[0], pair_scale(pairs, pair));
}
