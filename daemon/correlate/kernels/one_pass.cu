/*
 * The fused kernel for transforms that a block can hold. With FOLDS > 1 a pair is cut into that many
 * shorter transforms, each of which reads the whole product and gives every FOLDS-th sample.
 */

constexpr int TEAM = LENGTH / POINTS, TEAMS = THREADS / TEAM;
constexpr u32 LANES = TEAM < WARP ? TEAM : WARP;

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) fused(const Job job) {
    u32 team = threadIdx.x / TEAM, tasks = job.span.count * FOLDS, round = gridDim.x * TEAMS;
    Seat seat = {threadIdx.x % TEAM, (int)team * spaced(LENGTH)};
#if STAGE
    float2 *staged = exchange + TEAMS * spaced(LENGTH) + threadIdx.x;
    auto stage = [&](u32 task) {
        Pair pair = pair_at(job, min(task, tasks - 1));
        Range range = pair_band(job.pairs, pair);
        const float2 *h = settled(pair_template(job.pairs, pair) + seat.place);
#pragma unroll
        for (int i = 0; i <= POINTS / 2; i++)
            if (i < POINTS / 2 || seat.place + i * BIN_STEP < range.to)
            asm volatile("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"((u32)__cvta_generic_to_shared(staged + i * THREADS)), "l"(h + i * BIN_STEP) : "memory");
    };
    stage(blockIdx.x * TEAMS + team);
#endif
#if LOOP
    for (u32 first = blockIdx.x * TEAMS; first < tasks; first += round) {
#else
    round = job.lanes * TEAMS;
    u32 first = blockIdx.x * TEAMS; {
#endif
        u32 task = min(first + team, tasks - 1), fold = task % FOLDS;
        Pair pair = pair_at(job, task / FOLDS);
        float2 v[POINTS];
#if STAGE
        {
            Range range = pair_band(job.pairs, pair);
            const float2 *s = settled(pair_segment(job.pairs, pair) + seat.place);
            bool last = seat.place + POINTS / 2 * BIN_STEP < range.to;
#pragma unroll
            for (int i = 0; i <= POINTS / 2; i++)
                v[i] = i < POINTS / 2 || last ? load_shared(s + i * BIN_STEP) : make_float2(0, 0);
            asm volatile("cp.async.wait_all;" ::: "memory");
#pragma unroll
            for (int i = 0; i <= POINTS / 2; i++)
                v[i] = i < POINTS / 2 || last ? conjugate_times(staged[i * THREADS], v[i]) : make_float2(0, 0);
            if (STAGE == 1)
                stage(task + round);
            scale_and_dft<POINTS / 2 + 1>(v, pair_scale(job.pairs, pair), 0);
            if (STAGE == 2)
                stage(task + round);
        }
#else
        first_stage(v, job.pairs, pair, seat.place, fold);
#endif
#if PREFETCH
        if (task + round < tasks)
            template_prefetch(job.pairs, pair_at(job, (task + round) / FOLDS), (seat.place + fold * TEAM) * (PREFETCH*4), FOLDS * TEAM * (PREFETCH*4), 1024);
#endif
#if SPLIT
        constexpr int CT = TEAM / POINTS;
        if (LOOP)
            __syncthreads();
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            exchange[seat.base + spaced(seat.place) + i * spaced(TEAM)] = v[i];
        __syncthreads();
        u32 column = seat.place / CT;
        Seat inner = {seat.place % CT, seat.base + (int)column * spaced(TEAM)};
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            v[i] = exchange[inner.base + inner.place + spaced(i * CT)];
        float shift = (column * FOLDS + fold) * (1.0f / (POINTS * FOLDS));
        dft<POINTS, true>(v, shift);
        transform_rest<TEAM, 1, true>(v, inner, inner, shift, [] {});
        u32 place = column + inner.place * POINTS;
#else
        transform_rest<LENGTH, 1, TEAM <= WARP, LOOP>(v, seat, seat, fold * (1.0f / FOLDS), [] {});
        u32 place = seat.place;
#endif
        sink_samples(job, pair, first + team < tasks, place * FOLDS + fold, TEAM * FOLDS,
                     (fold * TEAM + seat.place) / LANES, LANES, v);
    }
}
