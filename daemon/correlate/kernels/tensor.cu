/*
 * The screen for many short templates against many segments, on tensor cores.
 *
 * Each row is converted to half precision once, scaled to a norm of NORM. No partial sum of a pair
 * can then pass NORM², by the Cauchy-Schwarz inequality, so nothing overflows.
 *
 * One warp transforms a pair of N = 256 · TILES points without shared memory. With bin
 * k = 256a + 16b + c and sample j = r + TILES · (u + 16v), butterflies in each thread turn a into
 * r. Every r then has a tile of 16 by 16 points, in which one matrix product turns b into u and
 * another turns c into v. The first product leaves its result just as the second wants its input.
 */

constexpr int TILES = N / TENSOR_TILE;
constexpr float NORM = 128;

/* A lane's part of a tile. Each word has two neighbours along the index that is summed next. */
struct __align__(16) Words {
    Halves at[4];
};

struct Tile {
    Words re, im;
};

/* A tile lies in memory as all lanes' real parts, and then their imaginary parts. */
INLINE Tile tile_load(const u32 *tiles, int tile) {
    const uint4 *from = (const uint4 *)tiles + 2 * WARP * tile + threadIdx.x % WARP;
    uint4 re = __ldg(from), im = __ldg(from + WARP);
    return {{re.x, re.y, re.z, re.w}, {im.x, im.y, im.z, im.w}};
}

/* value(kept, summed) gives the tile's points. `left` is for the left factor of a matrix product.
 */
template <typename Value> INLINE void tile_store(u32 *tiles, u32 tile, bool left, Value value) {
    u32 lane = threadIdx.x % WARP;
    Tile words;
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
        u32 kept = lane / 4 + 8 * (left ? i % 2 : i / 2);
        u32 summed = lane % 4 * 2 + 8 * (left ? i / 2 : i % 2);
        float2 first = value(kept, summed), second = value(kept, summed + 1);
        words.re.at[i] = halves_of(first.x, second.x);
        words.im.at[i] = halves_of(first.y, second.y);
    }
    Words *to = (Words *)tiles + 2 * WARP * tile + lane;
    to[0] = words.re;
    to[WARP] = words.im;
}

/* Adds left · right to `sum`, for the 8 columns of right's words 2 · half and 2 · half + 1. */
INLINE void matrix_add(Words &sum, const Words &left, const Words &right, int half) {
#ifdef __CUDA_ARCH__
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, "
        "{%0,%1};"
        : "+r"(sum.at[2 * half]), "+r"(sum.at[2 * half + 1])
        : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]),
          "r"(right.at[2 * half]), "r"(right.at[2 * half + 1]));
#else
    static __shared__ Words lefts[THREADS], rights[THREADS];
    u32 base = threadIdx.x / WARP * WARP, lane = threadIdx.x % WARP;
    __syncwarp();
    lefts[threadIdx.x] = left;
    rights[threadIdx.x] = right;
    __syncwarp();
    for (u32 row = 0; row < 2; row++) {
        Halves &word = sum.at[2 * half + row];
        float totals[2] = {half_at(word, 0), half_at(word, 1)};
        for (u32 k = 0; k < 16; k++)
            for (u32 column = 0; column < 2; column++)
                totals[column] +=
                    half_at(lefts[base + lane / 4 * 4 + k % 8 / 2].at[k / 8 * 2 + row], k % 2) *
                    half_at(
                        rights[base + (lane % 4 * 2 + column) * 4 + k % 8 / 2].at[2 * half + k / 8],
                        k % 2);
        word = halves_of(totals[0], totals[1]);
    }
#endif
}

/* The complex matrix product. The result is laid out as a left factor. */
INLINE Tile tile_product(const Tile &left, const Tile &right) {
    Tile result = {};
    Words negated;
#pragma unroll
    for (int i = 0; i < 4; i++)
        negated.at[i] = right.im.at[i] ^ 0x80008000;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        matrix_add(result.re, left.re, right.re, half);
        matrix_add(result.im, left.re, right.im, half);
        matrix_add(result.re, left.im, negated, half);
        matrix_add(result.im, left.im, right.re, half);
    }
    return result;
}

/* The product point by point. */
INLINE Tile tile_times(const Tile &a, const Tile &b) {
    Tile result;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        result.re.at[i] = halves_fma(halves_negated(a.im.at[i]), b.im.at[i],
                                     halves_times(a.re.at[i], b.re.at[i]));
        result.im.at[i] = halves_fma(a.im.at[i], b.re.at[i], halves_times(a.re.at[i], b.im.at[i]));
    }
    return result;
}

/* Tiles 2r and 2r + 1 are the first matrix and the twiddle factors for r; the last is the second
 * matrix. */
INLINE void factors_store(u32 *factors, u32 tile) {
    u32 r = tile / 2;
    bool last = tile == 2 * TILES;
    tile_store(factors, tile, !last, [&](u32 kept, u32 summed) {
        u32 turns =
            last ? kept * summed * (N / 16) : summed * (r + TILES * kept) * (tile % 2 ? 1 : 16);
        float2 w;
        sincospif(turns % N * (2.0f / N), &w.y, &w.x);
        return scaled(w, last ? 1 / NORM : 1);
    });
}

/* Converts a row, and conjugates a template. A norm that float32 could not work with becomes NaN.
 */
INLINE void row_store(const PairsParams &params, u32 row) {
    const Screen &screen = params.screen;
    bool is_template = row < screen.templates;
    Pair pair = pair_at(params, is_template ? row * screen.segments : row - screen.templates);
    Range band =
        is_template ? pair_band(params.pairs, pair) : Range{screen.first_bin, screen.end_bin};
    const float2 *bins =
        is_template ? pair_template(params.pairs, pair) : pair_segment(params.pairs, pair);
    auto bin = [&](u32 k) {
        return k >= band.from && k < band.to ? __ldg(bins + k) : make_float2(0, 0);
    };
    __shared__ double energies[THREADS / WARP];
    double energy = 0;
#pragma unroll
    for (u32 k = 0; k < LIVE_POINTS * TENSOR_TILE; k += THREADS)
        energy += product_wide(bin(k + threadIdx.x), bin(k + threadIdx.x)).x;
    for (u32 distance = WARP / 2; distance; distance /= 2)
        energy += __shfl_xor_sync(ALL_LANES, energy, distance);
    energies[threadIdx.x / WARP] = energy;
    __syncthreads();
    energy = 0;
    for (double share : energies)
        energy += share;
    bool sound = energy == 0 || (energy > 0x1p-100 && energy < 0x1p100);
    float norm = sound ? sqrtf((float)energy) : not_a_number();
    float factor = norm > 0 ? NORM / norm : 0;
    screen.norms[row] = norm;
    for (u32 a = threadIdx.x / WARP; a < LIVE_POINTS; a += THREADS / WARP) {
        tile_store(screen.rows, row * LIVE_POINTS + a, false, [&](u32 c, u32 b) {
            float2 value = scaled(bin(TENSOR_TILE * a + 16 * b + c), factor);
            return make_float2(value.x, is_template ? -value.y : value.y);
        });
    }
}

/* A block for each template, then for each segment, and then for each tile of factors. */
extern "C" __global__ void __launch_bounds__(THREADS) tensor_rows(const PairsParams params) {
    const Screen &screen = params.screen;
    u32 row = blockIdx.x, rows = screen.templates + screen.segments;
    if (row == 0)
        *screen.counts = {};
    if (row < rows)
        row_store(params, row);
    else if (threadIdx.x < WARP)
        factors_store(screen.factors, row - rows);
}

/*
 * The largest power among this lane's samples of the pair. `zero` is zero, but the compiler cannot
 * know that. The branches on it, which are never taken, keep the compiler from starting on later
 * tiles so early that it runs out of registers.
 */
INLINE u32 pair_loudest(const u32 *h, const u32 *s, const u32 *factors, u32 zero) {
    float2 points[4][TILES];
#pragma unroll
    for (int a = 0; a < LIVE_POINTS; a++) {
        Tile product = tile_times(tile_load(h, a), tile_load(s, a));
#pragma unroll
        for (int i = 0; i < 4; i++)
            points[i][a] = twins_point(product.re.at[i], product.im.at[i]);
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        dft<TILES, false, LIVE_POINTS>(points[i], 0);
#ifdef __CUDA_ARCH__
#pragma unroll
    for (int i = 0; i < 4 * TILES; i++)
        asm volatile("" : "+f"(points[i % 4][i / 4].x), "+f"(points[i % 4][i / 4].y));
#endif
    if (TILES > 8 && zero == 1)
        return 0;
    Tile second = tile_load(factors, 2 * TILES);
    Halves largest = 0;
#pragma unroll
    for (int r = 0; r < TILES; r++) {
        if (TILES > 8 && r > 0 && r % 2 == 0 && zero == r)
            return largest;
        Tile tile;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            tile.re.at[i] = __float_as_uint(points[i][r].x);
            tile.im.at[i] = __float_as_uint(points[i][r].y);
        }
        tile = tile_product(tile_load(factors, 2 * r), tile);
        tile = tile_product(tile_times(tile, tile_load(factors, 2 * r + 1)), second);
#pragma unroll
        for (int i = 0; i < 4; i++)
            largest = halves_max(largest, twins_power(twins_point(tile.re.at[i], tile.im.at[i])));
    }
    return max(largest & 0xffff, largest >> 16);
}

/*
 * The bits of the least power that is a hit. They are zero, which every pair reaches, if the
 * threshold lies too far below the norms for half precision, or if something is not finite.
 */
INLINE u32 pair_bound(const PairsParams &params, u32 t, u32 s) {
    const Screen &screen = params.screen;
    Pair pair =
        pair_of(params.pairs, params.span.first_template + t, params.span.first_segment + s);
    float threshold = pair_threshold(params.sink, pair);
    float most = fabsf(pair_scale(params.pairs, pair)) *
                 (screen.norms[t] * screen.norms[screen.templates + s]);
    float height = threshold / most * NORM;
    bool sound = threshold >= screen.least && height >= 0x1p-5f;
    float share = screen.hit_power / (SCREEN_HEIGHT * SCREEN_HEIGHT);
    return sound ? halves_of(height * height * share, 0) : 0;
}

/*
 * Each warp takes one template through TENSOR_RUN segments, the same for the whole block, so that
 * most rows come from the L1 cache. It lists the pairs with a hit for the float32 kernel.
 */
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    tensor_screen(const PairsParams params) {
    constexpr u32 ROW_WORDS = LIVE_POINTS * TENSOR_TILE;
    const Screen &screen = params.screen;
    u32 runs = (screen.segments + TENSOR_RUN - 1) / TENSOR_RUN,
        block = screen.first_block + blockIdx.x;
    u32 t = block / runs * (THREADS / WARP) + threadIdx.x / WARP, first = block % runs * TENSOR_RUN;
    if (t >= screen.templates)
        return;
    u32 count = min(screen.segments - first, (u32)TENSOR_RUN), lane = threadIdx.x % WARP;
    u32 bound = lane < count ? pair_bound(params, t, first + lane) : ~0u, loudest = 0;
#pragma unroll 1
    for (u32 i = 0; i < count; i++) {
        /* A power has 16 bits. Rows whose place seems to vary are not kept in registers. */
        u32 zero = loudest >> 16;
        const u32 *h = screen.rows + t * ROW_WORDS + 4 * zero;
        const u32 *s = screen.rows + (screen.templates + first + i) * ROW_WORDS;
        u32 power = lanes_max(pair_loudest(h, s, screen.factors + 4 * zero, zero), WARP);
        loudest = lane == i ? power : loudest;
    }
    if (loudest >= bound)
        screen.redo[atomicAdd(&screen.counts->redo, 1u)] = t * screen.segments + first + lane;
}
