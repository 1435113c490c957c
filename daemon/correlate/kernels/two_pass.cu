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
INLINE u32 counter_read(const u32 *counter) {
    u32 value;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
    return value;
}

INLINE void counter_raise(u32 *counter) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}

INLINE void store_past_l1(float2 *to, float2 value) {
    __stcg(to, value);
}
#else
INLINE u32 counter_read(const u32 *counter) {
    return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

INLINE void counter_raise(u32 *counter) {
    __atomic_fetch_add(counter, 1, __ATOMIC_RELEASE);
}

INLINE void store_past_l1(float2 *to, float2 value) {
    *to = value;
}
#endif

/* Copies two points to shared memory; they are there after fetch_wait. */
INLINE void fetch_two(float2 *to, const float2 *from) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((u32)__cvta_generic_to_shared(to)), "l"(from) : "memory");
#else
    const volatile float2 *fresh = from;
    to[0] = make_float2(fresh[0].x, fresh[0].y);
    to[1] = make_float2(fresh[1].x, fresh[1].y);
#endif
}

INLINE void fetch_wait() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/* Transform `number` of the launch is step number / chains of chain number % chains. */
struct Task {
    u32 number, tile, step;
    u32 *swaps; /* how many of the chain's tasks have swapped */
    float2 *intermediate;
};

INLINE Task task_of(const Job &job, u32 ticket) {
    u32 number = ticket / TILES, chain = number % job.chains;
    return {number, ticket % TILES, number / job.chains, job.counters + (1 + chain) * CHAIN_WORDS,
            job.work + (u64)chain * LENGTH};
}

/* Calls visit(i, address) for the tile's points first + i · STEP, in this step's orientation. */
template <int STEP, typename Visit> INLINE void tile_visit(const Task &task, u32 first, Visit visit) {
    if (task.step % 2) {
        float2 *points = task.intermediate + first / PIECE * TILE + task.tile * PIECE + first % PIECE;
#pragma unroll
        for (int i = 0; i < TILE / STEP; i++)
            visit(i, points + i * (STEP / PIECE * TILE));
    } else {
        float2 *points = task.intermediate + task.tile * TILE + first;
#pragma unroll
        for (int i = 0; i < TILE / STEP; i++)
            visit(i, points + i * STEP);
    }
}

INLINE void tile_fetch(const Task &task) {
    if (threadIdx.x == 0)
        while (counter_read(task.swaps) < task.step * TILES) {
        }
    __syncthreads();
    float2 *staged = exchange + 2 * threadIdx.x;
    tile_visit<2 * THREADS>(task, 2 * threadIdx.x, [&](int i, float2 *from) { fetch_two(staged + i * 2 * THREADS, from); });
}

/* The stores wait for the loads: the L2 cache is slow to write a line that it is still fetching. */
INLINE void tile_swap(float2 (&v)[POINTS], const Task &task) {
    fetch_wait();
    __syncthreads();
    tile_visit<THREADS>(task, threadIdx.x, [&](int i, float2 *to) { store_past_l1(to, v[i]); });
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        v[i] = exchange[threadIdx.x + i * THREADS];
}

INLINE void task_signal(const Task &task) {
    __syncthreads();
    if (threadIdx.x == SIGNALLER)
        counter_raise(task.swaps);
}

INLINE void pass_one(float2 (&v)[POINTS], const Job &job, const Task &task) {
    /* A chain's last task has only pass two to do, and swaps in a repeat that nobody reads. */
    u32 number = min(task.number, job.span.count * FOLDS - 1);
    u32 column = threadIdx.x % C1, fold = number % FOLDS;
    Seat seat = {threadIdx.x / C1, (int)column};
    first_stage(v, job.pairs, pair_at(job, number / FOLDS), seat.place * N2 + task.tile * C1 + column, fold);
    transform_rest<N1, C1, false, false>(v, seat, seat, fold * (1.0f / FOLDS), [&] { if (EARLY == 1) tile_fetch(task); });
}

/* Columns begin in banks that suit both of pass two's seatings: bit-reversed. */
INLINE int column_base(u32 column) {
    u32 bank = (column & 1) * 8 + (column & 2) * 2 + (column & 4) / 2 + (column & 8) / 8;
    return column * ((spaced(N2) + 31) / 16 * 16) + bank;
}

template <typename Hook>
INLINE void pass_two(float2 (&v)[POINTS], const Job &job, const Task &task, Hook hook) {
    u32 number = task.number - job.chains, fold = number % FOLDS, tile = task.tile;
    u32 before = threadIdx.x % PIECE / C1, after = threadIdx.x % C2;
    Seat seat = {threadIdx.x / PIECE * C1 + threadIdx.x % C1, column_base(before)};
    Seat next = {threadIdx.x / C2, column_base(after)};
    dft<POINTS, true>(v, ((tile * C2 + before) * FOLDS + fold) * (1.0f / (N1 * FOLDS)));
    if (SYNC == 2)
        task_signal(task);
    u32 low = (tile * C2 + after) * FOLDS + fold;
    transform_rest<N2, 1, false, false>(v, seat, next, low * (1.0f / (N1 * FOLDS)), hook);
    sink_samples(job, pair_at(job, number / FOLDS), true, next.place * N1 * FOLDS + low, N / POINTS,
                 (fold * TILES + tile) * WARPS + threadIdx.x / WARP, WARP, v);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) fused(const Job job) {
    __shared__ u32 drawn;
    if (threadIdx.x == 0)
        drawn = atomicAdd(job.counters, 1u);
    for (;;) {
        __syncthreads();
        Task task = task_of(job, drawn);
        if (task.number >= job.span.count * FOLDS + job.chains)
            return;
        float2 v[POINTS];
        if (EARLY == 2)
            tile_fetch(task);
        pass_one(v, job, task);
        if (EARLY == 0)
            tile_fetch(task);
        u32 ticket = threadIdx.x == 0 ? atomicAdd(job.counters, 1u) : 0;
        tile_swap(v, task);
        if (threadIdx.x == 0)
            drawn = ticket;
        if (SYNC == 1 || task.number < job.chains)
            task_signal(task);
        if (task.number >= job.chains)
            pass_two(v, job, task, [&] {
#if PREFETCH
                u32 number = drawn / TILES;
                if (number < job.span.count) {
                    Pair pair = pair_at(job, number);
                    u32 k = threadIdx.x * N2 + drawn % TILES * C1;
                    u64 policy;
                    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
                    if (k + C1 < pair_band(job.pairs, pair).to)
                        asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"((u64)(pair_template(job.pairs, pair) + k) & ~15ull), "r"(C1 * 8 + 16), "l"(policy));
                }
#endif
            });
    }
}
