/*
 * The fused kernel for longer transforms, N = N1 · N2, as one persistent grid.
 *
 * Pass one transforms C1 columns of N1 bins to a tile, and pass two C2 columns of N2. Between them
 * every tile hands a piece of C1 · C2 points to every other. A task does pass one for one pair,
 * swaps its registers with memory, and does pass two for the pair before it in its chain. It stores
 * exactly where it loads, and the next pair reads the pieces transposed. So a chain needs room for
 * one transform only, the few chains stay in the L2 cache, and tasks wait only for each other's swaps.
 *
 * Tasks are numbered by ticket and wait only for smaller numbers, so any part of the grid can run.
 */

constexpr int N = 1 << LOG_N, N1 = 1 << LOG_N1, N2 = N / N1;
constexpr int THREADS = 1 << LOG_THREADS, TILE = THREADS * POINTS, TILES = N / TILE;
constexpr int C1 = TILE / N1, C2 = TILE / N2, PIECE = C1 * C2, WARPS = THREADS / WARP;
static_assert(PIECE <= THREADS, "both passes must give a thread the same points of each piece");

#ifdef __CUDA_ARCH__
INLINE float2 memory_swap(float2 *place, float2 value) {
#if SWAP == 0
    float2 old = __ldcg(place);
    __stcg(place, value);
#elif SWAP == 1
    float2 old;
    u64 policy;
    asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
    asm volatile("ld.global.cg.L2::cache_hint.v2.f32 {%0, %1}, [%2], %3;" : "=f"(old.x), "=f"(old.y) : "l"(place), "l"(policy) : "memory");
    asm volatile("st.global.cg.L2::cache_hint.v2.f32 [%2], {%0, %1}, %3;" :: "f"(value.x), "f"(value.y), "l"(place), "l"(policy) : "memory");
#elif SWAP == 2
    u64 bits = atomicExch((u64 *)place, (u64)__float_as_uint(value.y) << 32 | __float_as_uint(value.x));
    float2 old = make_float2(__uint_as_float((u32)bits), __uint_as_float(bits >> 32));
#elif SWAP == 3 || SWAP == 5
    float2 old = value;
#elif SWAP == 4
    float2 old = __ldcs(place);
    __stcg(place, value);
#endif
    return old;
}

INLINE u32 counter_read(const u32 *counter) {
    u32 value;
#if ACQUIRE
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
#else
    asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
#endif
    return value;
}

INLINE void counter_raise(u32 *counter) {
    asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}
#else
INLINE float2 memory_swap(float2 *place, float2 value) {
    float2 old = *place;
    *place = value;
    return old;
}

INLINE u32 counter_read(const u32 *counter) {
    return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

INLINE void counter_raise(u32 *counter) {
    __atomic_fetch_add(counter, 1, __ATOMIC_RELEASE);
}
#endif

INLINE void pass_one(float2 (&v)[POINTS], const Job &job, u32 number, u32 tile, float2 *exchange) {
    u32 column = threadIdx.x % C1;
    Seat seat = {threadIdx.x / C1, exchange + column};
    product_dft<N / POINTS>(v, job.pairs, pair_at(job, number), seat.place * N2 + tile * C1 + column);
    transform_rest<N1, C1, false>(v, seat, seat, 0);
}

INLINE u32 *chain_counter(const Job &job, u32 number) {
    return job.counters + (1 + number % job.chains) * CHAIN_WORDS;
}

INLINE void tile_swap(float2 (&v)[POINTS], const Job &job, u32 number, u32 tile) {
    u32 step = number / job.chains;
    u32 *swapped = chain_counter(job, number);
    u32 other = threadIdx.x / PIECE;
    float2 *place = job.work + (u64)(number % job.chains) * N + threadIdx.x % PIECE;
#if SYNC == 0
    while (counter_read(swapped) < step * TILES * WARPS) {
    }
#elif SYNC < 3
    if (threadIdx.x == 0)
        while (counter_read(swapped) < step * TILES) {
        }
    __syncthreads();
#endif
#if SWAP == 5
    {
        float2 *to = place + (u64)(step % 2 * job.chains) * N + tile * TILE + other * PIECE;
        float2 *from = place + (u64)((step + 1) % 2 * job.chains) * N + other * TILE + tile * PIECE;
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            __stcg(to + i * THREADS, v[i]);
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            v[i] = __ldcs(from + i * (THREADS / PIECE * TILE));
    }
    if (0)
#endif
    if (step % 2) {
        place += other * TILE + tile * PIECE;
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            v[i] = memory_swap(place + i * (THREADS / PIECE * TILE), v[i]);
    } else {
        place += tile * TILE + other * PIECE;
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            v[i] = memory_swap(place + i * THREADS, v[i]);
    }
#if SYNC == 0
    __syncwarp();
    if (threadIdx.x % WARP == 0)
        counter_raise(swapped);
#elif SYNC == 1
    __syncthreads();
    if (threadIdx.x == 0)
        counter_raise(swapped);
#endif
}

/* Columns begin in banks that suit both of pass two's seatings: bit-reversed. */
INLINE float2 *column_shared(float2 *exchange, u32 column) {
    u32 bank = (column & 1) * 8 + (column & 2) * 2 + (column & 4) / 2 + (column & 8) / 8;
    return exchange + column * ((spaced(N2) + 31) / 16 * 16) + bank;
}

INLINE void pass_two(float2 (&v)[POINTS], const Job &job, u32 number, u32 tile, float2 *exchange) {
    u32 before = threadIdx.x % PIECE / C1, after = threadIdx.x % C2;
    Seat seat = {threadIdx.x / PIECE * C1 + threadIdx.x % C1, column_shared(exchange, before)};
    Seat next = {threadIdx.x / C2, column_shared(exchange, after)};
    dft<POINTS, true>(v, (tile * C2 + before) * (1.0f / N1));
#if SYNC == 2
    __syncthreads();
    if (threadIdx.x == 0)
        counter_raise(chain_counter(job, number));
#endif
    transform_rest<N2, 1, false>(v, seat, next, (tile * C2 + after) * (1.0f / N1));
    sink_samples(job, pair_at(job, number), true, next.place * N1 + tile * C2 + after, N / POINTS,
                 tile * WARPS + threadIdx.x / WARP, WARP, v);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) fused(const Job job) {
    extern __shared__ float2 exchange[];
    __shared__ u32 drawn;
    u32 ticket = threadIdx.x == 0 ? atomicAdd(job.counters, 1u) : 0;
    for (;;) {
        if (threadIdx.x == 0)
            drawn = ticket;
        __syncthreads();
        u32 number = drawn / TILES, tile = drawn % TILES;
        if (number >= job.span.count + job.chains)
            return;
        float2 v[POINTS];
        if (number < job.span.count) {
            pass_one(v, job, number, tile, exchange);
        } else {
#pragma unroll
            for (int i = 0; i < POINTS; i++)
                v[i] = make_float2(0, 0);
            __syncthreads();
        }
        tile_swap(v, job, number, tile);
        if (threadIdx.x == 0)
            ticket = atomicAdd(job.counters, 1u);
#if PREFETCH
        if (number + job.lanes < job.span.count) {
            Pair ahead = pair_at(job, number + job.lanes);
            u32 share = (pair_band(job.pairs, ahead).to / TILES + 15) / 16 * 16;
            if (threadIdx.x * PREFETCH * 4 < share)
            template_prefetch(job.pairs, ahead, tile * share + threadIdx.x * PREFETCH * 4, THREADS * PREFETCH * 4, (share + THREADS * PREFETCH * 4 - 1) / (THREADS * PREFETCH * 4));
        }
#endif
        if (number >= job.chains)
            pass_two(v, job, number - job.chains, tile, exchange);
#if SYNC == 2
        else {
            __syncthreads();
            if (threadIdx.x == 0)
                counter_raise(chain_counter(job, number));
        }
#endif
    }
}
