/*
 * Weighted norms and edges of equal power. One pass over the templates sums each chunk of bins for
 * every row of weights. The running total of those sums gives the norm and shows the chunk in which
 * each edge lies, so that only this chunk is read again. Double precision holds the square of any
 * float32, and weights such as the inverse of a detector's noise spectrum, which is near 1e46.
 */

/* `Weight` is the type of the weights, or Unit where there are none. */
struct Unit {};

template <typename Weight> INLINE double weight_at(const NormsParams &params, u32 row, u32 k) {
    return __ldg((const Weight *)params.weights + row * params.weights_stride + k);
}

template <> __device__ __forceinline__ double weight_at<Unit>(const NormsParams &, u32, u32) {
    return 1;
}

INLINE Range norm_band(const NormsParams &params, u32 t) {
    u32 to = min(each_get(params.kmax, t), params.length);
    return {min(each_get(params.kmin, t), to), to};
}

INLINE const float2 *norm_template(const NormsParams &params, u32 t) {
    return params.templates.data + t * params.templates.stride;
}

INLINE double warp_sum(double value) {
    for (u32 distance = WARP / 2; distance; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

/* Sums a chunk of the launch's templates from `first` on, for the weights from `row` on. */
template <typename Weight, int ROWS>
INLINE void chunk_sum(const NormsParams &params, u32 chunk, u32 first, u32 row) {
    const float2 *h[NORM_TEMPLATES];
    Range bands[NORM_TEMPLATES];
    u32 from = chunk * NORM_CHUNK, to = from;
#pragma unroll
    for (u32 i = 0; i < NORM_TEMPLATES; i++) {
        u32 t = params.first + min(first + i, params.count - 1);
        h[i] = norm_template(params, t);
        bands[i] = norm_band(params, t);
        to = max(to, min(bands[i].to, from + NORM_CHUNK));
    }
    double sums[NORM_TEMPLATES][ROWS] = {};
#pragma unroll 2
    for (u32 k = from + threadIdx.x % WARP; k < to; k += WARP) {
        float2 bins[NORM_TEMPLATES];
#pragma unroll
        for (u32 i = 0; i < NORM_TEMPLATES; i++)
            bins[i] = k >= bands[i].from && k < bands[i].to ? __ldcs(h[i] + k) : make_float2(0, 0);
        double weights[ROWS];
#pragma unroll
        for (u32 w = 0; w < ROWS; w++)
            weights[w] = weight_at<Weight>(params, min(row + w, params.weights_count - 1), k);
#pragma unroll
        for (u32 i = 0; i < NORM_TEMPLATES; i++) {
            /* An infinite weight does no harm where the template is silent. */
            double power = wide_power(bins[i]);
#pragma unroll
            for (u32 w = 0; w < ROWS; w++)
                if (power != 0)
                    sums[i][w] += power * weights[w];
        }
    }
    double *partials = params.partials + (u64)chunk * params.count * params.weights_count;
#pragma unroll
    for (u32 i = 0; i < NORM_TEMPLATES; i++) {
#pragma unroll
        for (u32 w = 0; w < ROWS; w++) {
            if (first + i >= params.count || row + w >= params.weights_count)
                continue;
            double sum = to > from ? warp_sum(sums[i][w]) : 0;
            if (threadIdx.x % WARP == 0)
                partials[(u64)(first + i) * params.weights_count + row + w] = sum;
        }
    }
}

template <typename Weight>
INLINE void chunk_weigh(const NormsParams &params, u32 chunk, u32 first) {
    for (u32 row = 0; row < params.weights_count; row += NORM_WEIGHTS) {
        u32 left = params.weights_count - row;
        if (left == 1)
            chunk_sum<Weight, 1>(params, chunk, first, row);
        else if (left <= NORM_WEIGHTS / 2)
            chunk_sum<Weight, NORM_WEIGHTS / 2>(params, chunk, first, row);
        else
            chunk_sum<Weight, NORM_WEIGHTS>(params, chunk, first, row);
    }
}

/* The warps of a block mostly share a chunk, and find its weights in the cache. */
extern "C" __global__ void __launch_bounds__(HELPER_THREADS, 2)
    norms_partial(const NormsParams params) {
    u32 warp = blockIdx.x * (HELPER_THREADS / WARP) + threadIdx.x / WARP;
    u32 groups = (params.count - 1) / NORM_TEMPLATES + 1;
    u32 chunk = warp / groups, first = warp % groups * NORM_TEMPLATES;
    if (chunk >= params.chunks)
        return;
    if (!params.weights)
        chunk_sum<Unit, 1>(params, chunk, first, 0);
    else if (params.weights_wide)
        chunk_weigh<double>(params, chunk, first);
    else
        chunk_weigh<float>(params, chunk, first);
}

constexpr u32 WALK_STEP = 16; /* values that a thread loads at once as it walks along a row */

/* A thread for each result. It turns the partial sums into running totals. */
HELPER norms_total(const NormsParams params) {
    u32 number = blockIdx.x * HELPER_THREADS + threadIdx.x;
    u64 results = (u64)params.count * params.weights_count;
    if (number >= results)
        return;
    double total = 0, *partials = params.partials + number;
    for (u32 chunk = 0; chunk < params.chunks; chunk += WALK_STEP) {
        double sums[WALK_STEP];
#pragma unroll
        for (u32 i = 0; i < WALK_STEP; i++)
            sums[i] = chunk + i < params.chunks ? partials[(chunk + i) * results] : 0;
#pragma unroll
        for (u32 i = 0; i < WALK_STEP; i++)
            if (chunk + i < params.chunks)
                partials[(chunk + i) * results] = total += sums[i];
    }
    int exponent = (int)each_get(params.exponent, params.first + number / params.weights_count);
    double norm = ldexp(params.factor * total, 2 * exponent);
    u64 result = (u64)params.first * params.weights_count + number;
    if (params.norm)
        params.norm[result] = norm;
    if (!params.scale)
        return;
    /* A scale that float32 cannot hold becomes NaN, which `correlate` refuses by name. */
    double scale = norm == 0 ? 0 : params.factor / sqrt(norm);
    bool fits = norm == 0 || (scale >= FLOAT_LEAST && scale <= FLOAT_MOST);
    params.scale[result] = fits ? (float)scale : __uint_as_float(RECORD_VOID);
}

/* The first bin of `range` at which the running total passes `target`, or else its last. */
template <typename Weight>
INLINE u32 edge_walk(const NormsParams &params, u32 t, u32 row, Range range, double total,
                     double target) {
    const float2 *h = norm_template(params, t);
    for (u32 k = range.from; k < range.to; k += WALK_STEP) {
        double terms[WALK_STEP];
#pragma unroll
        for (u32 i = 0; i < WALK_STEP; i++) {
            u32 bin = min(k + i, range.to - 1);
            double power = wide_power(__ldg(h + bin)), weight = weight_at<Weight>(params, row, bin);
            terms[i] = power != 0 ? power * weight : 0;
        }
#pragma unroll
        for (u32 i = 0; i < WALK_STEP; i++)
            if ((total += terms[i]) > target)
                return min(k + i, range.to - 1);
    }
    return range.to - 1;
}

/* A thread for each edge of each result. */
HELPER norms_edges(const NormsParams params) {
    u64 thread = (u64)blockIdx.x * HELPER_THREADS + threadIdx.x;
    u64 results = (u64)params.count * params.weights_count, row_length = params.bands_max + 1;
    u32 number = thread / row_length, edge = thread % row_length;
    if (number >= results)
        return;
    u32 t = params.first + number / params.weights_count;
    u32 bands = min(each_get(params.bands, t), params.bands_max);
    Range band = norm_band(params, t);
    const double *totals = params.partials + number;
    double total = totals[(params.chunks - 1) * results];
    u32 found = band.to;
    if (edge < bands && total > 0 && isfinite(total)) {
        double target = edge * total / bands;
        u32 chunk = 0;
        for (u32 last = params.chunks - 1; chunk < last;) {
            u32 middle = (chunk + last) / 2;
            if (totals[middle * results] > target)
                last = middle;
            else
                chunk = middle + 1;
        }
        Range range = {max(band.from, chunk * NORM_CHUNK), min(band.to, (chunk + 1) * NORM_CHUNK)};
        u32 row = number % params.weights_count;
        double before = chunk ? totals[(chunk - 1) * results] : 0;
        found = !params.weights       ? edge_walk<Unit>(params, t, row, range, before, target)
                : params.weights_wide ? edge_walk<double>(params, t, row, range, before, target)
                                      : edge_walk<float>(params, t, row, range, before, target);
    }
    params.edges[(u64)params.first * params.weights_count * row_length + thread] = found;
}
