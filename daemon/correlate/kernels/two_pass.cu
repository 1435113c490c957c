/*
 * The fused kernel for longer transforms, N = N1 · N2, as one persistent grid.
 *
 * Pass one transforms C1 columns of N1 bins to a tile, and pass two C2 columns of N2. Between them
 * every tile hands a piece of C1 · C2 points to every other. A task does pass one for one pair,
 * swaps its registers with memory, and does pass two for the pair before it in its chain. It stores
 * exactly where it loads, and the next pair reads the pieces transposed. So a chain needs room for
 * one transform only, the few chains stay in the L2 cache, and tasks wait only for each other's
 * swaps.
 *
 * Tasks are numbered by ticket and wait only for smaller numbers, so any part of the grid can run.
 */

constexpr int N1 = 1 << LOG_N1, N2 = N / N1, TILE = THREADS * POINTS, TILES = N / TILE;
constexpr int C1 = TILE / N1, C2 = TILE / N2, PIECE = C1 * C2, WARPS = THREADS / WARP;
static_assert(FOLDS == 1 && PIECE <= THREADS, "a thread takes one point of each of its pieces");

#ifdef __CUDA_ARCH__
INLINE u32 counter_read(const u32 *counter) {
    u32 value;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
    return value;
}

INLINE void counter_raise(u32 *counter) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}
#else
INLINE u32 counter_read(const u32 *counter) {
    return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

INLINE void counter_raise(u32 *counter) {
    __atomic_fetch_add(counter, 1, __ATOMIC_RELEASE);
}
#endif

/* Copies two points to shared memory; they are there after fetch_wait. */
INLINE void fetch_two(float2 *to, const float2 *from) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((u32)__cvta_generic_to_shared(to)),
        "l"(from)
        : "memory");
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

/* Pair `number` of the launch is step number / chains of chain number % chains. */
struct Task {
    u32 number, tile, step;
    u32 *swaps; /* how many of the chain's tasks have swapped */
    float2 *intermediate;
};

INLINE Task task_of(const PairsParams &params, u32 ticket) {
    u32 number = ticket / TILES, chain = number % params.chains;
    return {number, ticket % TILES, number / params.chains,
            params.counters + (1 + chain) * CHAIN_WORDS, params.work + (u64)chain * N};
}

/* Calls visit(i, address) for the tile's points first + i · STEP, in this step's orientation. */
template <int STEP, typename Visit>
INLINE void tile_visit(const Task &task, u32 first, Visit visit) {
    if (task.step % 2) {
        float2 *points =
            task.intermediate + first / PIECE * TILE + task.tile * PIECE + first % PIECE;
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

/* Starts to bring in the tile, once the step before has put all of it there. */
INLINE void tile_fetch(const Task &task) {
    if (threadIdx.x == 0)
        while (counter_read(task.swaps) < task.step * TILES) {
        }
    __syncthreads();
    float2 *staged = exchange + 2 * threadIdx.x;
    tile_visit<2 * THREADS>(task, 2 * threadIdx.x, [&](int i, float2 *from) {
        fetch_two(staged + i * 2 * THREADS, from);
    });
}

/*
 * The tile comes in through shared memory before the registers go out, because the L2 cache is slow
 * to write a line that it is still fetching.
 */
INLINE void tile_swap(float2 (&v)[POINTS], const Task &task) {
    fetch_wait();
    __syncthreads();
    tile_visit<THREADS>(task, threadIdx.x, [&](int i, float2 *to) { __stcg(to, v[i]); });
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        v[i] = exchange[threadIdx.x + i * THREADS];
}

INLINE void pass_one(float2 (&v)[POINTS], const PairsParams &params, const Task &task) {
    /* A chain's last task has only pass two to do, and swaps in a repeat that nobody reads. */
    auto subject = mode_subject(params, min(task.number, params.span.count - 1));
    u32 column = threadIdx.x % C1;
    Seat seat = {threadIdx.x / C1, (int)column};
    mode_begin(v, params, subject, seat.place * N2 + task.tile * C1 + column, 0);
    transform_rest<N1, C1, false>(v, seat, seat, 0);
}

/* Where a column begins. Bit-reversed banks avoid conflicts before and after the first exchange. */
INLINE int column_base(u32 column) {
    u32 bank = (column & 1) * 8 + (column & 2) * 2 + (column & 4) / 2 + (column & 8) / 8;
    return column * ((spaced(N2) + 31) / 16 * 16) + bank;
}

/*
 * A thread starts with the points that the swap gave it. In the first exchange it changes columns,
 * so that neighbouring lanes end with neighbouring samples.
 */
INLINE void pass_two(float2 (&v)[POINTS], const PairsParams &params, const Task &task) {
    u32 before = threadIdx.x % PIECE / C1, after = threadIdx.x % C2, first = task.tile * C2;
    Seat seat = {threadIdx.x / PIECE * C1 + threadIdx.x % C1, column_base(before)};
    Seat next = {threadIdx.x / C2, column_base(after)};
    dft<POINTS, true>(v, (first + before) * (1.0f / N1));
    transform_rest<N2, 1, false>(v, seat, next, (first + after) * (1.0f / N1));
    mode_end(v, params, mode_subject(params, task.number - params.chains), true,
             next.place * N1 + first + after, task.tile * WARPS + threadIdx.x / WARP, WARP);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    fused(const __grid_constant__ PairsParams params) {
    __shared__ u32 drawn;
    bool leads = threadIdx.x == 0;
    if (leads)
        drawn = atomicAdd(params.counters, 1u);
    for (;;) {
        __syncthreads();
        Task task = task_of(params, drawn);
        if (task.number >= params.span.count + params.chains)
            return;
        float2 v[POINTS];
        pass_one(v, params, task);
        tile_fetch(task);
        /* Drawn here, the next ticket arrives while the tile does. */
        u32 ticket = leads ? atomicAdd(params.counters, 1u) : 0;
        tile_swap(v, task);
        __syncthreads();
        if (leads) {
            drawn = ticket;
            counter_raise(task.swaps);
        }
        if (task.step > 0)
            pass_two(v, params, task);
    }
}
