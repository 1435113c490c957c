/* Sums by band at the peaks, and sums of power over segments. */

constexpr u32 SUM_POINTS = 8; /* bins that a thread loads at once, HELPER_THREADS apart */

/* exp(2πi · jk / n) at bins `step` apart. The phase jk mod n is kept exact, in integers. */
struct Rotor {
    u32 phase, advance, n;
};

INLINE Rotor rotor_start(u32 j, u32 k, u32 step, u32 n) {
    return {(u32)((u64)j * k % n), (u32)((u64)j * step % n), n};
}

INLINE float2 rotor_next(Rotor &rotor) {
    u32 n = rotor.n, phase = rotor.phase;
    float2 w;
    sincospif((float)(phase > n / 2 ? (int)(phase - n) : (int)phase) * (2.0f / n), &w.y, &w.x);
    phase += rotor.advance;
    rotor.phase = phase - (phase >= n ? n : 0);
    return w;
}

/* This thread's share of a band's sum. */
INLINE double2 band_share(const Pairs &pairs, Pair pair, u32 j, Range band) {
    const float2 *h = pair_template(pairs, pair), *s = pair_segment(pairs, pair);
    double2 sum = make_double2(0, 0);
    if (band.from + threadIdx.x >= band.to)
        return sum;
    float2 turns[SUM_POINTS];
    Rotor rotor = rotor_start(j, 0, HELPER_THREADS, pairs.n);
#pragma unroll
    for (u32 i = 0; i < SUM_POINTS; i++)
        turns[i] = rotor_next(rotor);
    rotor = rotor_start(j, band.from + threadIdx.x, HELPER_THREADS * SUM_POINTS, pairs.n);
    for (u32 k = band.from + threadIdx.x; k < band.to; k += HELPER_THREADS * SUM_POINTS) {
        float2 a[SUM_POINTS], b[SUM_POINTS], part = make_float2(0, 0);
#pragma unroll
        for (u32 i = 0; i < SUM_POINTS; i++) {
            a[i] = __ldg(h + min(k + i * HELPER_THREADS, band.to - 1));
            b[i] = __ldg(s + min(k + i * HELPER_THREADS, band.to - 1));
        }
#pragma unroll
        for (u32 i = 0; i < SUM_POINTS; i++)
            if (k + i * HELPER_THREADS < band.to)
                part = plus(part, times(turns[i], conjugate_times(a[i], b[i])));
        /* A band may hold millions of terms that all point one way, too many for a float32 sum. */
        part = times(rotor_next(rotor), part);
        sum = make_double2(sum.x + part.x, sum.y + part.y);
    }
    return sum;
}

/* The same in double precision, whose range holds every product. It notes bins that are no number.
 */
INLINE double2 band_share_wide(const Pairs &pairs, Pair pair, u32 j, Range band, u32 &outcome) {
    const float2 *h = pair_template(pairs, pair), *s = pair_segment(pairs, pair);
    Rotor rotor = rotor_start(j, band.from + threadIdx.x, HELPER_THREADS, pairs.n);
    double2 sum = make_double2(0, 0);
    for (u32 k = band.from + threadIdx.x; k < band.to; k += HELPER_THREADS) {
        float2 a = __ldg(h + k), b = __ldg(s + k), w = rotor_next(rotor);
        outcome |= isfinite(a.x) && isfinite(a.y) ? 0 : SUM_BAD_TEMPLATE;
        outcome |= isfinite(b.x) && isfinite(b.y) ? 0 : SUM_BAD_SEGMENT;
        double re = (double)a.x * b.x + (double)a.y * b.y;
        double im = (double)a.x * b.y - (double)a.y * b.x;
        sum = make_double2(sum.x + re * w.x - im * w.y, sum.y + re * w.y + im * w.x);
    }
    return sum;
}

/* Every thread of the block gets the sum of their shares. */
INLINE double2 shares_sum(double2 share) {
    __shared__ double2 shares[HELPER_THREADS];
    __syncthreads();
    shares[threadIdx.x] = share;
    for (u32 half = HELPER_THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) {
            shares[threadIdx.x].x += shares[threadIdx.x + half].x;
            shares[threadIdx.x].y += shares[threadIdx.x + half].y;
        }
    }
    __syncthreads();
    return shares[0];
}

/* A sum within these bounds has lost nothing that matters to the range of float32. */
constexpr double TRUSTED_LEAST = 0x1p-70, TRUSTED_MOST = 0x1p120;

/* A block for each peak and band. */
HELPER band_sums(const SumsParams params) {
    const Pairs &pairs = params.pairs;
    Record peak = params.peaks[blockIdx.x / params.bands];
    if (peak.template_index >= pairs.templates.count ||
        peak.segment_index >= pairs.segments.count ||
        (pairs.zip && peak.template_index != peak.segment_index) || peak.index >= pairs.n) {
        float nan = __uint_as_float(RECORD_VOID);
        params.sums[blockIdx.x] = make_float2(nan, nan);
        return;
    }
    Pair pair = pair_of(pairs, peak.template_index, peak.segment_index);
    const u32 *edges = params.edges + pair.t * params.template_step + pair.row * params.pair_step +
                       blockIdx.x % params.bands;
    Range band = pair_band(pairs, pair);
    band = {min(max(band.from, edges[0]), pairs.n), min(band.to, edges[1])};
    u32 outcome = 0;
    double2 sum = make_double2(0, 0);
    if (band.from < band.to) {
        sum = shares_sum(band_share(pairs, pair, peak.index, band));
        double size = fabs(sum.x) + fabs(sum.y);
        if (!(size >= TRUSTED_LEAST && size <= TRUSTED_MOST))
            sum = shares_sum(band_share_wide(pairs, pair, peak.index, band, outcome));
    }
    if (threadIdx.x == 0) {
        double scale = __uint_as_float(each_get(pairs.scale, pair.row));
        int exponent = (int)each_get(pairs.exponent, pair.row);
        double re = ldexp(sum.x * scale, exponent), im = ldexp(sum.y * scale, exponent);
        double size = fmax(fabs(re), fabs(im));
        if (!isfinite(scale))
            outcome |= SUM_BAD_SCALE;
        else if (isfinite(sum.x + sum.y) && scale != 0 && (sum.x != 0 || sum.y != 0))
            outcome |= size > FLOAT_MOST    ? SUM_TOO_LARGE
                       : size < FLOAT_LEAST ? SUM_TOO_SMALL
                                            : SUM_ORDINARY;
        params.sums[blockIdx.x] = make_float2((float)re, (float)im);
    }
    if (outcome)
        atomicOr(params.outcomes + blockIdx.x / params.bands, outcome);
}

/* A thread for each sample of the window in each row. */
HELPER power_add(const PowerParams params) {
    u32 number = blockIdx.x * HELPER_THREADS + threadIdx.x, length = params.to - params.from;
    u32 row = number / length, j = params.from + number % length;
    if (row >= params.count)
        return;
    float *root = params.rows + (u64)row * params.n + j;
    double sum = params.fresh ? 0 : (double)*root * *root;
    const float2 *z = params.z + (u64)row * params.segments * params.n + j;
#pragma unroll 4
    for (u32 s = 0; s < params.segments; s++) {
        double power = wide_power(__ldcs(z + (u64)s * params.n));
        if (isfinite(power))
            sum += power;
        else if (j == params.from)
            atomicAdd(params.skipped, 1ull);
    }
    *root = (float)sqrt(sum);
}
