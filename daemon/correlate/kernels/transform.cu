/*
 * Inverse FFTs in registers, POINTS to a thread, decimated in time and self-sorting.
 *
 * A transform here may have a `shift`: it gives its outputs at j + shift, a fraction of a bin past
 * the usual ones. Every stage of a long transform is such a short one, and the shift goes into the
 * butterflies' own factors. So there is no twiddle pass and no table, and a butterfly is six FMAs.
 */

constexpr int N = 1 << LOG_N, FOLDS = 1 << LOG_FOLDS, LENGTH = N / FOLDS;
constexpr int POINTS = 1 << LOG_POINTS, THREADS = 1 << LOG_THREADS;

/* exp(iπ · step / 32) for step in [0, 16]. */
INLINE float2 unit_step(int step) {
    constexpr float COSINES[] = {
        1.0f,         0.995184727f, 0.980785280f, 0.956940336f, 0.923879533f, 0.881921264f,
        0.831469612f, 0.773010453f, 0.707106781f, 0.634393284f, 0.555570233f, 0.471396737f,
        0.382683432f, 0.290284677f, 0.195090322f, 0.098017140f, 0.0f};
    return make_float2(COSINES[step], COSINES[16 - step]);
}

/* The screen brings a butterfly of its own, for points that hold two pairs in half precision. */
#ifndef TWINS
INLINE float twice_minus(float a, float b) {
#ifdef __CUDA_ARCH__
    return fmaf(2, a, -b);
#else
    return 2 * a - b;
#endif
}

/* a ± w · b, or a ± i · w · b if `turned`. w is known to be 1 if `plain`. */
INLINE void butterfly(float2 a, float2 b, float2 w, bool turned, bool plain, float2 &sum,
                      float2 &difference) {
    b = turned ? times_i(b) : b;
    if (plain) {
        sum = plus(a, b);
        difference = minus(a, b);
    } else {
        sum = make_float2(a.x + w.x * b.x - w.y * b.y, a.y + w.x * b.y + w.y * b.x);
        difference = make_float2(twice_minus(a.x, sum.x), twice_minus(a.y, sum.y));
    }
}
#endif

/* Doubles transforms of length DONE, and goes on up to RADIX. Inputs from LIVE on are zero. */
template <int RADIX, bool SHIFTED, int LIVE = RADIX, int DONE = 1>
INLINE void dft(float2 (&x)[RADIX], float shift) {
    if constexpr (DONE < RADIX) {
        float2 y[RADIX];
        float2 base = SHIFTED ? unit(shift * (1.0f / DONE)) : make_float2(1, 0);
#pragma unroll
        for (int j = 0; j < (DONE + 1) / 2; j++) {
            float2 step = unit_step(j * 32 / DONE);
            float2 w = !SHIFTED ? step : j ? times(base, step) : base;
#pragma unroll
            for (int i = j; i < RADIX / 2; i += (DONE + 1) / 2) {
                int to = 2 * i - i % DONE;
                float2 b = x[i + RADIX / 2];
                if (i + RADIX / 2 >= LIVE)
                    y[to] = y[to + DONE] = x[i];
                else
                    butterfly(x[i], b, w, i % DONE != j, !SHIFTED && j == 0, y[to], y[to + DONE]);
            }
        }
        dft<RADIX, SHIFTED, (LIVE < RADIX / 2 ? 2 * LIVE : RADIX), 2 * DONE>(y, shift);
#pragma unroll
        for (int i = 0; i < RADIX; i++)
            x[i] = y[i];
    }
}

/*
 * A thread's part in one transform of SIZE points: it holds those at place + i · SIZE / POINTS,
 * before and after. Between stages, point p of the transform lies at exchange[base + spaced(p) ·
 * STEP].
 */
struct Seat {
    u32 place;
    int base;
};

/* Leaves a gap after every POINTS, which keeps both sides of an exchange free of bank conflicts. */
INLINE constexpr int spaced(u32 point) {
    return point + point / POINTS;
}

/* Where the first output of butterfly `b` goes; its others follow DONE apart. */
template <int DONE, int RADIX> INLINE constexpr u32 output_of(u32 b) {
    return b / DONE * DONE * RADIX + b % DONE;
}

template <bool ONE_WARP> INLINE void barrier() {
    if (ONE_WARP)
        __syncwarp();
    else
        __syncthreads();
}

/*
 * All stages after the first, which the caller has done as one dft of POINTS. The thread takes the
 * seat `next` in the first exchange. ONE_WARP promises that no transform spans two warps. Nobody
 * may still be reading `exchange`.
 */
template <int SIZE, int STEP, bool ONE_WARP, int DONE = 1, int RADIX = POINTS>
INLINE void transform_rest(float2 (&v)[POINTS], Seat seat, Seat next, float shift) {
    constexpr int TEAM = SIZE / POINTS, GROWN = DONE * RADIX, LEFT = SIZE / GROWN;
    if constexpr (LEFT > 1) {
        constexpr int BUTTERFLIES = POINTS / RADIX;
        int to = seat.base + spaced(output_of<DONE, RADIX>(seat.place)) * STEP;
        if (DONE > 1)
            barrier<ONE_WARP>();
#pragma unroll
        for (int i = 0; i < POINTS; i++) {
            u32 point = output_of<DONE, RADIX>(i % BUTTERFLIES * TEAM) + i / BUTTERFLIES * DONE;
            exchange[to + spaced(point) * STEP] = v[i];
        }
        barrier<ONE_WARP>();
        int from = next.base + spaced(next.place) * STEP;
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            v[i] = exchange[from + spaced(i * TEAM) * STEP];

        /* A short stage goes in the middle, where a thread's butterflies share their factors. */
        constexpr int NEXT_RADIX = LEFT > POINTS * POINTS ? POINTS
                                   : LEFT > POINTS        ? LEFT / POINTS
                                                          : LEFT;
        constexpr int NEXT_BUTTERFLIES = POINTS / NEXT_RADIX;
#pragma unroll
        for (int b = 0; b < NEXT_BUTTERFLIES; b++) {
            float2 x[NEXT_RADIX];
#pragma unroll
            for (int r = 0; r < NEXT_RADIX; r++)
                x[r] = v[b + r * NEXT_BUTTERFLIES];
            u32 j = (next.place + b * TEAM % GROWN) % GROWN;
            dft<NEXT_RADIX, true>(x, (j + shift) * (1.0f / GROWN));
#pragma unroll
            for (int r = 0; r < NEXT_RADIX; r++)
                v[b + r * NEXT_BUTTERFLIES] = x[r];
        }
        transform_rest<SIZE, STEP, ONE_WARP, GROWN, NEXT_RADIX>(v, next, next, shift);
    }
}

constexpr int BIN_STEP = LENGTH / POINTS, ONE_SIDED = POINTS / 2 + 1;
constexpr bool LONG_SEGMENT = LOG_N >= 22;

/* `Source` is Factors, or another type that product_at takes. */
template <int FROM, int TO, typename Source>
INLINE void product_load(float2 (&v)[POINTS], Source factors, Mask band) {
#pragma unroll
    for (int i = FROM; i < TO; i++)
        v[i] = product_at<LONG_SEGMENT>(factors, i * BIN_STEP, band >> i & 1);
}

/* Adds the bins past LENGTH onto those below, as the samples fold + j · FOLDS see them. */
template <typename Source>
INLINE void product_fold(float2 (&v)[POINTS], Source factors, u32 first, Range range, u32 fold) {
    for (u32 part = 1; part < FOLDS; part++) {
        Mask band = mask_within<POINTS>(first + part * LENGTH, BIN_STEP, range);
        if (!band)
            continue;
        float2 w;
        sincospif(2.0f * (part * fold) / FOLDS, &w.y, &w.x);
#pragma unroll
        for (int i = 0; i < POINTS; i++) {
            float2 term = times(
                w, product_at<LONG_SEGMENT>(factors, part * LENGTH + i * BIN_STEP, band >> i & 1));
            v[i] = plus(v[i], term);
        }
    }
}

template <int LIVE> INLINE void scale_and_dft(float2 (&v)[POINTS], float scale, float shift) {
    scale_first<LIVE>(v, scale);
    dft<POINTS, (FOLDS > 1), LIVE>(v, shift);
}

/*
 * The first stage, over the scaled product at bins first + i · BIN_STEP. A one-sided spectrum, with
 * its bin at n / 2, skips the other loads and the butterflies on them.
 */
template <typename Source>
INLINE void first_stage(float2 (&v)[POINTS], Source factors, Range range, float scale, u32 first,
                        u32 fold) {
    bool one_sided = FOLDS == 1 && range.to <= ONE_SIDED * BIN_STEP;
    if (one_sided && range.from <= BIN_STEP && range.to >= N / 2) {
        /* The usual band leaves out a few bins at its ends, and the other loads need no guard. */
        constexpr Mask MIDDLE = (1u << POINTS / 2) - 2;
        Mask ends = (first >= range.from) | (first + N / 2 < range.to) << POINTS / 2;
        product_load<0, ONE_SIDED>(v, factors, ends | MIDDLE);
        return scale_and_dft<ONE_SIDED>(v, scale, 0);
    }
    Mask band = mask_within<POINTS>(first, BIN_STEP, range);
    product_load<0, ONE_SIDED>(v, factors, band);
    if (one_sided)
        return scale_and_dft<ONE_SIDED>(v, scale, 0);
    product_load<ONE_SIDED, POINTS>(v, factors, band);
    product_fold(v, factors, first, range, fold);
    scale_and_dft<POINTS>(v, scale, fold * (1.0f / FOLDS));
}
