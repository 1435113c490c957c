/*
 * The fused kernels for lengths that are products of small primes. A block transforms a tile of
 * columns in shared memory, in place, with one barrier a stage. A short transform is one column.
 * A long one, N = N1 · N2, takes two kernels and crosses device memory as N1 rows of WORK_PITCH.
 */

enum Pass { WHOLE, FIRST, SECOND };

/* `radices` has a byte for each stage. */
INLINE constexpr u32 radix_at(u64 radices, int stage) {
    return radices >> 8 * stage & 0xff;
}

INLINE constexpr u32 length_after(u64 radices, int stages = 8) {
    return radices && stages ? radix_at(radices, 0) * length_after(radices >> 8, stages - 1) : 1;
}

INLINE constexpr u32 radix_last(u64 radices) {
    return radices >> 8 ? radix_last(radices >> 8) : radices;
}

template <Pass PASS_, u64 RADICES_, u32 COLUMNS_, u32 PITCH_, u32 THREADS_> struct Tile {
    static constexpr Pass PASS = PASS_;
    static constexpr u64 RADICES = RADICES_;
    static constexpr u32 COLUMNS = COLUMNS_, PITCH = PITCH_, THREADS = THREADS_;
    static constexpr u32 LENGTH = length_after(RADICES);
    /* The points that a thread loads at once, and that it stores. */
    static constexpr u32 LOADED = radix_at(RADICES, 0), STORED = radix_last(RADICES);

    /* How far apart a stage's points lie. The first stride is odd, to spread over the banks. */
    INLINE constexpr u32 stride(int stage) {
        return LENGTH / length_after(RADICES, stage + 1) | !stage;
    }

    /* Where a butterfly's first point lies. Its low digits are the earlier stages' outputs. */
    template <int STAGE, int DIGIT = 0> INLINE u32 place(u32 butterfly) {
        if constexpr (DIGIT == STAGE) {
            return butterfly;
        } else {
            constexpr u32 RADIX = radix_at(RADICES, DIGIT), STRIDE = stride(DIGIT);
            return butterfly % RADIX * STRIDE + place<STAGE, DIGIT + 1>(butterfly / RADIX);
        }
    }
};

/* One butterfly: points butterfly + i · LENGTH / RADIX of the column's input, or of its output. */
struct Slot {
    u32 number, column, butterfly;
    bool live;
};

INLINE constexpr u32 lanes_for(u32 butterflies) {
    return butterflies > WARP / 2 ? WARP
           : butterflies > 1      ? 2 * lanes_for((butterflies + 1) / 2)
                                  : 1;
}

INLINE constexpr u32 rounded(u32 value, u32 step) {
    return (value + step - 1) / step * step;
}

/* Neighbouring slots take whatever is neighbouring in device memory. */
template <typename T, int STAGE> struct Stage {
    static constexpr u32 RADIX = radix_at(T::RADICES, STAGE);
    static constexpr u32 DONE = length_after(T::RADICES, STAGE);
    static constexpr u32 BUTTERFLIES = T::LENGTH / RADIX, STRIDE = T::stride(STAGE);
    static constexpr bool LAST = DONE * RADIX == T::LENGTH;
    static constexpr bool ACROSS = T::PASS == FIRST || (T::PASS == SECOND && STAGE > 0);
    static constexpr u32 LANES = T::PASS == WHOLE && LAST ? lanes_for(BUTTERFLIES) : 1;
    static constexpr u32 SPAN = rounded(BUTTERFLIES, LANES);
    static constexpr u32 SLOTS = T::COLUMNS * SPAN;

    /* Slots that only fill a warp, or a pair's lanes, repeat one that is live. */
    INLINE Slot slot(u32 number) {
        u32 taken = min(number, SLOTS - 1);
        u32 butterfly = ACROSS ? taken / T::COLUMNS : taken % SPAN;
        return {number, ACROSS ? taken % T::COLUMNS : taken / SPAN, min(butterfly, BUTTERFLIES - 1),
                taken == number && butterfly < BUTTERFLIES};
    }

    INLINE float2 *points(Slot slot) {
        return exchange + slot.column * T::PITCH + T::template place<STAGE>(slot.butterfly);
    }

    /* Point i is turned by i times this before the butterfly. */
    INLINE float turn(Slot slot, u32 top) {
        float shift =
            T::PASS == SECOND ? (top + slot.column) * (1.0f / length_after(RADICES_1)) : 0;
        return (slot.butterfly % DONE + shift) * (2.0f / (DONE * RADIX));
    }
};

/* It is neither the first stage nor the last. */
template <typename T, int STAGE> INLINE void stage_wide(u32 top) {
    using S = Stage<T, STAGE>;
#pragma unroll 1
    for (u32 lane = threadIdx.x; lane < rounded(2 * S::SLOTS, WARP); lane += T::THREADS) {
        Slot slot = S::slot(lane / 2);
        float2 *points = S::points(slot);
        float turn = S::turn(slot, top);
        bool imaginary = lane % 2;
        wide_dft<S::RADIX>(
            imaginary,
            [&](int i) {
                float2 z = times(points[i * S::STRIDE], unit(turn, i));
                return imaginary ? z.y : z.x;
            },
            [&](int i, float part) {
                if (slot.live)
                    ((float *)&points[i * S::STRIDE])[imaginary] = part;
            });
    }
}

template <typename T, int STAGE, typename Load, typename Store>
INLINE void stage_narrow(u32 top, Load load, Store store) {
    using S = Stage<T, STAGE>;
#pragma unroll 1
    for (u32 number = threadIdx.x; number < rounded(S::SLOTS, S::LAST ? WARP : 1);
         number += T::THREADS) {
        Slot slot = S::slot(number);
        float2 *points = S::points(slot), x[S::RADIX];
        if constexpr (STAGE == 0) {
            load(slot, x);
        } else {
#pragma unroll
            for (u32 i = 0; i < S::RADIX; i++)
                x[i] = points[i * S::STRIDE];
        }
        if constexpr (STAGE > 0 || T::PASS == SECOND) {
            float turn = S::turn(slot, top);
#pragma unroll
            for (u32 i = 1; i < S::RADIX; i++)
                x[i] = times(x[i], unit(turn, i));
        }
        short_dft(x);
        if constexpr (S::LAST) {
            store(slot, x);
        } else {
#pragma unroll
            for (u32 i = 0; i < S::RADIX; i++)
                points[i * S::STRIDE] = x[i];
        }
    }
}

/*
 * Runs the stages from load(slot, x) to store(slot, x), which whole warps call. The second pass's
 * columns are the rows from `top` on, and row r gives its outputs r / N1 of a bin past the usual
 * ones.
 */
template <typename T, int STAGE = 0, typename Load, typename Store>
INLINE void tile_transform(u32 top, Load load, Store store) {
    if constexpr (Stage<T, STAGE>::RADIX > NARROW_RADIX_MAX)
        stage_wide<T, STAGE>(top);
    else
        stage_narrow<T, STAGE>(top, load, store);
    if constexpr (!Stage<T, STAGE>::LAST) {
        __syncthreads();
        tile_transform<T, STAGE + 1>(top, load, store);
    }
}

#define KERNEL(pass) extern "C" __global__ void __launch_bounds__(THREADS_##pass, BLOCKS_##pass)

#if RADICES_2 == 0

KERNEL(1) whole(const PairsParams params) {
    using T = Tile<WHOLE, RADICES_1, COLUMNS_1, PITCH_1, THREADS_1>;
    u32 first = blockIdx.x * T::COLUMNS;
    auto pair = [&](Slot slot) {
        return pair_at(params, min(first + slot.column, params.span.count - 1));
    };
    tile_transform<T>(
        0,
        [&](Slot slot, float2(&x)[T::LOADED]) {
            product_gather(x, params.pairs, pair(slot), slot.butterfly, T::LENGTH / T::LOADED);
        },
        [&](Slot slot, float2(&x)[T::STORED]) {
            u32 step = T::LENGTH / T::STORED, lanes = lanes_for(step);
            sink_samples(params, pair(slot), slot.live && first + slot.column < params.span.count,
                         slot.butterfly, step, slot.butterfly / lanes, lanes, x);
        });
}

#else

constexpr u32 N1 = length_after(RADICES_1), N2 = length_after(RADICES_2), N = N1 * N2;
constexpr u32 WORK_PITCH = rounded(N2, COLUMNS_1);

/* Columns past the last repeat it, and land in the padding of the rows. */
KERNEL(1) first(const PairsParams params) {
    using T = Tile<FIRST, RADICES_1, COLUMNS_1, PITCH_1, THREADS_1>;
    constexpr u32 TILES = WORK_PITCH / T::COLUMNS;
    u32 number = blockIdx.x / TILES, left = blockIdx.x % TILES * T::COLUMNS;
    float2 *work = params.work + (u64)number * N1 * WORK_PITCH + left;
    tile_transform<T>(
        0,
        [&](Slot slot, float2(&x)[T::LOADED]) {
            product_gather(x, params.pairs, pair_at(params, number),
                           slot.butterfly * N2 + min(left + slot.column, N2 - 1), N / T::LOADED);
        },
        [&](Slot slot, float2(&x)[T::STORED]) {
            float2 *to = work + slot.butterfly * WORK_PITCH + slot.column;
#pragma unroll
            for (u32 i = 0; i < T::STORED; i++)
                if (slot.live)
                    __stcg(to + i * (N1 / T::STORED * WORK_PITCH), x[i]);
        });
}

/* It begins with the last pairs, which the L2 cache still holds. */
KERNEL(2) second(const PairsParams params) {
    using T = Tile<SECOND, RADICES_2, COLUMNS_2, PITCH_2, THREADS_2>;
    constexpr u32 TILES = rounded(N1, T::COLUMNS) / T::COLUMNS;
    u32 number = params.span.count - 1 - blockIdx.x / TILES, tile = blockIdx.x % TILES;
    u32 top = tile * T::COLUMNS;
    const float2 *work = params.work + (u64)number * N1 * WORK_PITCH;
    tile_transform<T>(
        top,
        [&](Slot slot, float2(&x)[T::LOADED]) {
            const float2 *from =
                work + min(top + slot.column, N1 - 1) * WORK_PITCH + slot.butterfly;
#pragma unroll
            for (u32 i = 0; i < T::LOADED; i++)
                x[i] = __ldcs(from + i * (N2 / T::LOADED));
        },
        [&](Slot slot, float2(&x)[T::STORED]) {
            sink_samples(params, pair_at(params, number), slot.live && top + slot.column < N1,
                         slot.butterfly * N1 + top + slot.column, N / T::STORED,
                         tile * (params.sink.cells_per_pair / TILES) + slot.number / WARP, WARP, x);
        });
}

#endif
