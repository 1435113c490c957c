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

constexpr int N1 = 1 << LOG_N1, N2 = LENGTH / N1, TILE = THREADS * POINTS, TILES = LENGTH / TILE;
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
#elif SWAP == 3 || SWAP >= 5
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

INLINE void pass_one(float2 (&v)[POINTS], const Job &job, u32 number, u32 tile) {
    u32 column = threadIdx.x % C1;
    Seat seat = {threadIdx.x / C1, (int)column};
    u32 fold = number % FOLDS;
    first_stage(v, job.pairs, pair_at(job, number / FOLDS), seat.place * N2 + tile * C1 + column, fold);
    transform_rest<N1, C1, false, false>(v, seat, seat, fold * (1.0f / FOLDS));
}

INLINE u32 *chain_counter(const Job &job, u32 number) {
    return job.counters + (1 + number % job.chains) * CHAIN_WORDS;
}

INLINE void tile_swap(float2 (&v)[POINTS], const Job &job, u32 number, u32 tile) {
    u32 step = number / job.chains;
    u32 *swapped = chain_counter(job, number);
    u32 other = threadIdx.x / PIECE;
    float2 *place = job.work + (u64)(number % job.chains) * LENGTH + threadIdx.x % PIECE;
#if SYNC == 0
    while (counter_read(swapped) < step * TILES * WARPS) {
    }
#elif SYNC < 3 && SWAP != 7
    if (threadIdx.x == 0)
        while (counter_read(swapped) < step * TILES) {
        }
    __syncthreads();
#endif
#if SWAP == 6
    {
        u32 a = threadIdx.x * 2;
        const float2 *from = job.work + (u64)(number % job.chains) * LENGTH + a % PIECE + (step % 2 ? a / PIECE * TILE + tile * PIECE : tile * TILE + a / PIECE * PIECE);
        u32 stride = step % 2 ? 2 * THREADS / PIECE * TILE : 2 * THREADS;
        u32 to = (u32)__cvta_generic_to_shared(exchange + a);
#pragma unroll
        for (int i = 0; i < POINTS / 2; i++)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + i * THREADS * 16), "l"(from + i * stride) : "memory");
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
        if (step % 2) {
#pragma unroll
            for (int i = 0; i < POINTS; i++)
                __stcg(place + other * TILE + tile * PIECE + i * (THREADS / PIECE * TILE), v[i]);
        } else {
#pragma unroll
            for (int i = 0; i < POINTS; i++)
                __stcg(place + tile * TILE + other * PIECE + i * THREADS, v[i]);
        }
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            v[i] = exchange[threadIdx.x + i * THREADS];
    }
    if (0)
#endif
#if SWAP == 7
    {
        __shared__ u64 arrived;
        u32 bar = (u32)__cvta_generic_to_shared(&arrived), to = (u32)__cvta_generic_to_shared(exchange);
        const float2 *from = job.work + (u64)(number % job.chains) * LENGTH;
        if (threadIdx.x == 0) {
            asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(bar) : "memory");
            asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(bar), "r"(TILE * 8) : "memory");
            while (counter_read(swapped) < step * TILES) {
            }
            asm volatile("fence.proxy.async;" ::: "memory");
        }
        __syncthreads();
        if (step % 2) {
            for (u32 i = threadIdx.x; i < TILES; i += THREADS)
                asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to + i * PIECE * 8), "l"(from + i * TILE + tile * PIECE), "r"(PIECE * 8), "r"(bar) : "memory");
        } else if (threadIdx.x == 0)
            asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to), "l"(from + tile * TILE), "r"(TILE * 8), "r"(bar) : "memory");
        asm volatile("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W; }" ::"r"(bar) : "memory");
        if (step % 2) {
#pragma unroll
            for (int i = 0; i < POINTS; i++)
                __stcg(place + other * TILE + tile * PIECE + i * (THREADS / PIECE * TILE), v[i]);
        } else {
#pragma unroll
            for (int i = 0; i < POINTS; i++)
                __stcg(place + tile * TILE + other * PIECE + i * THREADS, v[i]);
        }
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            v[i] = exchange[threadIdx.x + i * THREADS];
    }
    if (0)
#endif
#if SWAP == 5
    {
        float2 *to = place + (u64)(step % 2 * job.chains) * LENGTH + tile * TILE + other * PIECE;
        float2 *from = place + (u64)((step + 1) % 2 * job.chains) * LENGTH + other * TILE + tile * PIECE;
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
INLINE int column_base(u32 column) {
    u32 bank = (column & 1) * 8 + (column & 2) * 2 + (column & 4) / 2 + (column & 8) / 8;
    return column * ((spaced(N2) + 31) / 16 * 16) + bank;
}

INLINE void pass_two(float2 (&v)[POINTS], const Job &job, u32 number, u32 tile) {
    u32 before = threadIdx.x % PIECE / C1, after = threadIdx.x % C2;
    Seat seat = {threadIdx.x / PIECE * C1 + threadIdx.x % C1, column_base(before)};
    Seat next = {threadIdx.x / C2, column_base(after)};
    u32 fold = number % FOLDS;
    dft<POINTS, true>(v, ((tile * C2 + before) * FOLDS + fold) * (1.0f / (N1 * FOLDS)));
#if SYNC == 2
    __syncthreads();
    if (threadIdx.x == 0)
        counter_raise(chain_counter(job, number));
#endif
    u32 low = (tile * C2 + after) * FOLDS + fold;
    transform_rest<N2, 1, false, false>(v, seat, next, low * (1.0f / (N1 * FOLDS)));
    sink_samples(job, pair_at(job, number / FOLDS), true, next.place * N1 * FOLDS + low, N / POINTS,
                 (fold * TILES + tile) * WARPS + threadIdx.x / WARP, WARP, v);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) fused(const Job job) {
    __shared__ u32 drawn;
    u32 ticket = threadIdx.x == 0 ? atomicAdd(job.counters, 1u) : 0;
    for (;;) {
        if (threadIdx.x == 0)
            drawn = ticket;
        __syncthreads();
        u32 number = drawn / TILES, tile = drawn % TILES;
        if (number >= job.span.count * FOLDS + job.chains)
            return;
        float2 v[POINTS];
        /* A chain's last task has only pass two to do, and swaps in a repeat that nobody reads. */
        pass_one(v, job, min(number, job.span.count * FOLDS - 1), tile);
        tile_swap(v, job, number, tile);
        if (threadIdx.x == 0)
            ticket = atomicAdd(job.counters, 1u);
        if (number >= job.chains)
            pass_two(v, job, number - job.chains, tile);
#if SYNC == 2
        else {
            __syncthreads();
            if (threadIdx.x == 0)
                counter_raise(chain_counter(job, number));
        }
#endif
    }
}
