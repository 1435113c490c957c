/*
 * The fused kernel for transforms that a block can hold. With FOLDS > 1 a pair is cut into that
 * many shorter transforms, each of which reads the whole product and gives every FOLDS-th sample.
 */

/* A team of threads does one transform. */
constexpr int TEAM = LENGTH / POINTS, TEAMS = THREADS / TEAM;
constexpr u32 LANES = TEAM < WARP ? TEAM : WARP;

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    fused(const __grid_constant__ PairsParams params) {
    u32 team = threadIdx.x / TEAM, tasks = params.span.count * FOLDS;
    bool live = blockIdx.x * TEAMS + team < tasks;
    u32 task = live ? blockIdx.x * TEAMS + team : 0, fold = task % FOLDS;
    auto subject = mode_subject(params, task / FOLDS);
    Seat seat = {threadIdx.x % TEAM, (int)team * spaced(LENGTH)};
    float2 v[POINTS];
    mode_begin(v, params, subject, seat.place, fold);
    transform_rest<LENGTH, 1, TEAM <= WARP>(v, seat, seat, fold * (1.0f / FOLDS));
#ifndef TWINS
    if constexpr (MODE == MODE_BOTH) {
        mode_turn(v, params, seat.place);
        barrier<TEAM <= WARP>();
        transform_rest<LENGTH, 1, TEAM <= WARP>(v, seat, seat, 0);
    }
#endif
    mode_end(v, params, subject, live, seat.place * FOLDS + fold,
             (fold * TEAM + seat.place) / LANES, LANES);
}
