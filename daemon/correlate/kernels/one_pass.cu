/*
 * The fused kernel for transforms that a block can hold. With FOLDS > 1 a pair is cut into that many
 * shorter transforms, each of which reads the whole product and gives every FOLDS-th sample.
 */

constexpr int N = 1 << LOG_N, FOLDS = 1 << LOG_FOLDS, LENGTH = N / FOLDS;
constexpr int THREADS = 1 << LOG_THREADS, TEAM = LENGTH / POINTS, TEAMS = THREADS / TEAM;
constexpr u32 LANES = TEAM < WARP ? TEAM : WARP;

/* The first stage of the transform that gives the samples fold + j · FOLDS. */
INLINE void folded_dft(float2 (&v)[POINTS], const Pairs &pairs, Pair pair, u32 place, u32 fold) {
    Range range = pair_band(pairs, pair);
    const float2 *h = settled(pair_template(pairs, pair) + place);
    const float2 *s = settled(pair_segment(pairs, pair) + place);
    product_load<TEAM, 0, POINTS>(v, h, s, mask_within<POINTS>(place, TEAM, range));
    for (u32 part = 1; part < FOLDS; part++) {
        u32 first = place + part * LENGTH;
        Mask band = mask_within<POINTS>(first, TEAM, range);
        if (!band)
            continue;
        float2 w;
        sincospif(2.0f * (part * fold) / FOLDS, &w.y, &w.x);
#pragma unroll
        for (int i = 0; i < POINTS; i++) {
            u32 k = part * LENGTH + i * TEAM;
            if (band >> i & 1) {
                float2 term = times(w, conjugate_times(load_once(h + k), load_shared(s + k)));
                v[i] = make_float2(v[i].x + term.x, v[i].y + term.y);
            }
        }
    }
    scale_and_dft<POINTS, true>(v, pair_scale(pairs, pair), fold * (1.0f / FOLDS));
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) fused(const Job job) {
    extern __shared__ float2 exchange[];
    u32 team = threadIdx.x / TEAM, tasks = job.span.count * FOLDS, round = gridDim.x * TEAMS;
    Seat seat = {threadIdx.x % TEAM, exchange + team * spaced(LENGTH)};
#if LOOP
    for (u32 first = blockIdx.x * TEAMS; first < tasks; first += round) {
#else
    round = job.lanes * TEAMS;
    u32 first = blockIdx.x * TEAMS; {
#endif
        u32 task = min(first + team, tasks - 1), fold = task % FOLDS;
        Pair pair = pair_at(job, task / FOLDS);
        float2 v[POINTS];
        if constexpr (FOLDS == 1)
            product_dft<TEAM>(v, job.pairs, pair, seat.place);
        else
            folded_dft(v, job.pairs, pair, seat.place, fold);
#if PREFETCH
        if (task + round < tasks)
            template_prefetch(job.pairs, pair_at(job, (task + round) / FOLDS), (seat.place + fold * TEAM) * (PREFETCH*4), FOLDS * TEAM * (PREFETCH*4), 1024);
#endif
        transform_rest<LENGTH, 1, TEAM <= WARP>(v, seat, seat, fold * (1.0f / FOLDS));
        sink_samples(job, pair, first + team < tasks, seat.place * FOLDS + fold, TEAM * FOLDS,
                     (fold * TEAM + seat.place) / LANES, LANES, v);
    }
}
