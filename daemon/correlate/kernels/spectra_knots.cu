/* Makes templates from knots of amplitude and phase. */

#define HELPER extern "C" __global__ void __launch_bounds__(HELPER_THREADS)

constexpr double FLOAT_LEAST = 1.1754943508222875e-38, FLOAT_MOST = 3.4028234663852886e38;

/* A block for each template. */
HELPER knots_check(const KnotsParams params) {
    u32 t = blockIdx.x, from = params.starts[t], to = params.starts[t + 1];
    u32 flaw = from > to || to > params.knot_count ? KNOTS_OUTSIDE : KNOTS_SOUND;
    bool audible = false, faint = false;
    for (u32 i = from + threadIdx.x; !flaw && i < to; i += HELPER_THREADS) {
        Knot knot = params.knots[i];
        double size = fabs(knot.amplitude);
        if (!isfinite(knot.frequency) || !isfinite(size) || !isfinite(knot.phase))
            flaw = KNOTS_NONFINITE;
        else if (i > from && knot.frequency < params.knots[i - 1].frequency)
            flaw = KNOTS_UNSORTED;
        else if (size > FLOAT_MOST)
            flaw = KNOTS_RANGE;
        audible |= size >= FLOAT_LEAST;
        faint |= size > 0;
    }
    if (!__syncthreads_or(audible) && faint && !flaw)
        flaw = KNOTS_RANGE;
    if (flaw)
        atomicMin(params.flaw, (u64)t * KNOTS_FLAWS + flaw);
}

/* The straight lines from one knot to the next, with the phase in whole turns. */
struct Line {
    double from, to;
    double amplitude, amplitude_slope, turns, turns_slope;
};

/* The line through `frequency`, which lies within the `count` knots. */
INLINE Line line_find(const Knot *knots, u32 count, double frequency) {
    constexpr double TURNS_PER_RADIAN = 0.15915494309189535;
    u32 low = 0;
    for (u32 high = count; high - low > 1;) {
        u32 middle = low + (high - low) / 2;
        if (knots[middle].frequency <= frequency)
            low = middle;
        else
            high = middle;
    }
    Knot left = knots[low], right = knots[min(low + 1, count - 1)];
    double inverse = low + 1 < count ? 1 / (right.frequency - left.frequency) : 0;
    return {left.frequency,
            right.frequency,
            left.amplitude,
            (right.amplitude - left.amplitude) * inverse,
            left.phase * TURNS_PER_RADIAN,
            (right.phase - left.phase) * inverse * TURNS_PER_RADIAN};
}

/* A phase of many turns needs double precision, but what is left of one turn does not. */
INLINE float2 line_at(const Line &line, double frequency) {
    double along = frequency - line.from, turns = line.turns + along * line.turns_slope;
    return scaled(unit((float)(turns - rint(turns)), 2),
                  (float)(line.amplitude + along * line.amplitude_slope));
}

/* A warp writes consecutive bins, so that its threads seldom move on to another line. */
HELPER knots_expand(const KnotsParams params) {
    u32 tiles = (params.length - 1) / (HELPER_THREADS * KNOT_POINTS) + 1;
    u32 t = params.first + blockIdx.x / tiles;
    u32 warp = (blockIdx.x % tiles * HELPER_THREADS + threadIdx.x) / WARP;
    u32 k = warp * WARP * KNOT_POINTS + threadIdx.x % WARP;
    const Knot *knots = params.knots + params.starts[t];
    u32 count = params.starts[t + 1] - params.starts[t];
    u32 kmin = each_get(params.kmin, t), kmax = count ? each_get(params.kmax, t) : 0;
    double lowest = count ? knots->frequency : 0, highest = count ? knots[count - 1].frequency : 0;
    float2 *row = params.out + t * params.stride;
    Line line = {lowest, lowest};
    double bin = k;
    for (u32 i = 0; i < KNOT_POINTS && k < params.length; i++, k += WARP, bin += WARP) {
        double frequency = bin * params.spacing;
        float2 h = make_float2(0, 0);
        if (k >= kmin && k < kmax && frequency >= lowest && frequency <= highest) {
            if (frequency >= line.to)
                line = line_find(knots, count, frequency);
            h = line_at(line, frequency);
        }
        row[k] = h;
    }
}
