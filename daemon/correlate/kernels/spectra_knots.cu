/* Makes templates from knots of amplitude and phase. */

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

/* The first bin whose frequency is at least `frequency`, or with `above` more than it. */
INLINE u32 bin_at(const KnotsParams &params, double frequency, bool above) {
    double bin = fmin(fmax(floor(frequency / params.spacing) - 1, 0.0), (double)params.length);
    while (bin < params.length &&
           (bin * params.spacing < frequency || (above && bin * params.spacing == frequency)))
        bin++;
    return (u32)bin;
}

/* The last of the `count` knots that is not above `frequency`. */
INLINE u32 knot_find(const Knot *knots, u32 count, double frequency) {
    u32 low = 0;
    for (u32 high = count; high - low > 1;) {
        u32 middle = low + (high - low) / 2;
        if (knots[middle].frequency <= frequency)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* What is left of a phase after its whole turns, in units of 2^-64 turns. Such sums wrap exactly.
 */
INLINE u64 turn_fraction(double radians) {
    double turns = radians * 0.15915494309189535;
    return (u64)(long long)((turns - rint(turns)) * 0x1p63) * 2;
}

/* Writes the bins from k up to `end`, WARP apart, between two knots. Gives the next such bin. */
INLINE u32 line_write(float2 *row, u32 k, u32 end, double spacing, Knot left, Knot right) {
    double inverse = right.frequency > left.frequency ? 1 / (right.frequency - left.frequency) : 0;
    double along = (k * spacing - left.frequency) * inverse,
           step = fmin(WARP * spacing * inverse, 1.0);
    u64 phase = turn_fraction(left.phase + along * (right.phase - left.phase));
    u64 advance = turn_fraction(step * (right.phase - left.phase));
    /* Halves, as the difference of two amplitudes need not fit float32. */
    float half = (float)((left.amplitude + along * (right.amplitude - left.amplitude)) / 2);
    float rise = (float)(step * (right.amplitude - left.amplitude) / 2), steps = 0;
#pragma unroll 4
    for (; k < end; k += WARP, phase += advance, steps++)
        row[k] = scaled(unit((int)(phase >> 32) * 0x1p-31f), 2 * fmaf(rise, steps, half));
    return k;
}

/* A warp writes consecutive bins, so that its threads seldom move on to another pair of knots. */
HELPER knots_expand(const KnotsParams params) {
    u32 tiles = (params.length - 1) / (HELPER_THREADS * KNOT_POINTS) + 1;
    u32 t = params.first + blockIdx.x / tiles;
    u32 first = (blockIdx.x % tiles * HELPER_THREADS + threadIdx.x) / WARP * WARP * KNOT_POINTS;
    u32 k = first + threadIdx.x % WARP, end = min(first + WARP * KNOT_POINTS, params.length);
    const Knot *knots = params.knots + params.starts[t];
    u32 count = params.starts[t + 1] - params.starts[t], from = end, to = end;
    if (count && first < end) {
        from = min(max(each_get(params.kmin, t), bin_at(params, knots->frequency, false)), end);
        to = min(min(each_get(params.kmax, t), bin_at(params, knots[count - 1].frequency, true)),
                 end);
    }
    float2 *row = params.out + t * params.stride;
    for (; k < from; k += WARP)
        row[k] = make_float2(0, 0);
    while (k < to) {
        u32 left = knot_find(knots, count, k * params.spacing), right = min(left + 1, count - 1);
        u32 next = right > left ? min(bin_at(params, knots[right].frequency, false), to) : to;
        k = line_write(row, k, max(next, k + 1), params.spacing, knots[left], knots[right]);
    }
    for (; k < end; k += WARP)
        row[k] = make_float2(0, 0);
}
