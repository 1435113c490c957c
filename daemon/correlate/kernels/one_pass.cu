/*
 * The fused kernel for transforms that a block can hold. With FOLDS > 1 a pair is cut into that many
 * shorter transforms, each of which reads the whole product and gives every FOLDS-th sample.
 */

constexpr int TEAM = LENGTH / POINTS, TEAMS = THREADS / TEAM;
constexpr u32 LANES = TEAM < WARP ? TEAM : WARP;

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) fused(const Job job) {
    u32 team = threadIdx.x / TEAM, tasks = job.span.count * FOLDS, round = gridDim.x * TEAMS;
    Seat seat = {threadIdx.x % TEAM, (int)team * spaced(LENGTH)};
#if LOOP
    for (u32 first = blockIdx.x * TEAMS; first < tasks; first += round) {
#else
    round = job.lanes * TEAMS;
    u32 first = blockIdx.x * TEAMS; {
#endif
        u32 task = min(first + team, tasks - 1), fold = task % FOLDS;
        Pair pair = pair_at(job, task / FOLDS);
        float2 v[POINTS];
        first_stage(v, job.pairs, pair, seat.place, fold);
#if PREFETCH
        if (task + round < tasks)
            template_prefetch(job.pairs, pair_at(job, (task + round) / FOLDS), (seat.place + fold * TEAM) * (PREFETCH*4), FOLDS * TEAM * (PREFETCH*4), 1024);
#endif
        transform_rest<LENGTH, 1, TEAM <= WARP, LOOP>(v, seat, seat, fold * (1.0f / FOLDS));
        sink_samples(job, pair, first + team < tasks, seat.place * FOLDS + fold, TEAM * FOLDS,
                     (fold * TEAM + seat.place) / LANES, LANES, v);
    }
}
