/*
 * Correlates, normalises and stacks real channels without leaving the registers. A thread block
 * takes two templates and one block of lags through all the channels. A template's delay on each
 * channel is part of its spectrum, so every channel's samples arrive in the threads that hold their
 * sums. Only a thread's first LIVE_POINTS points lie within the hop.
 */

constexpr int TEAM = N / POINTS;

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) stack(const SeriesParams params) {
    static_assert(TEAM == THREADS, "a thread block does one transform");
    u32 pairs = (params.count + 1) / 2, channels = params.signal.count, place = threadIdx.x;
    u32 tile = params.first_tile + blockIdx.x / (TILE_BLOCKS * pairs);
    u32 b = tile * TILE_BLOCKS + blockIdx.x % TILE_BLOCKS;
    u32 pair = blockIdx.x / TILE_BLOCKS % pairs;
    if (b >= params.blocks)
        return;
    bool lone = 2 * pair + 1 == params.count;
    const Trace *traces = params.traces + (params.first + 2 * pair) * channels;
    Seat seat = {place, 0};
    float2 sums[LIVE_POINTS] = {};
    for (u32 c = 0; c < channels; c++) {
        u64 block = (u64)c * params.blocks + b;
        const float2 *h = params.template_spectra + ((u64)pair * channels + c) * N + place;
        /* A real block's spectrum is stored up to N / 2, and mirrors its conjugate beyond. */
        const float2 *s = params.signal_spectra + block * (N / 2 + 1);
        const float2 *rising = s + place, *falling = s + (N - place);
        float2 v[POINTS];
#pragma unroll
        for (int i = 0; i < POINTS; i++) {
            float2 bin = __ldg(i < POINTS / 2 ? rising + i * TEAM : falling - i * TEAM);
            bin.y = i < POINTS / 2 ? bin.y : -bin.y;
            v[i] = conjugate_times(__ldg(h + i * TEAM), bin);
        }
        const float *factors = params.factors + block * N + place;
        const float *first = factors + traces[c].delay;
        const float *second = factors + traces[lone ? c : channels + c].delay;
        dft<POINTS, false>(v, 0);
        __syncthreads();
        transform_rest<N, 1, false>(v, seat, seat, 0);
#pragma unroll
        for (int i = 0; i < LIVE_POINTS; i++) {
            sums[i].x += v[i].x * __ldg(first + i * TEAM);
            sums[i].y += v[i].y * __ldg(second + i * TEAM);
        }
    }
    u32 length = min(params.hop, params.window - b * params.hop);
    float *row = params.stack + 2 * pair * params.stack_stride + (u64)b * params.hop + place;
#pragma unroll
    for (int i = 0; i < LIVE_POINTS; i++) {
        if (place + i * TEAM >= length)
            break;
        __stcs(row + i * TEAM, sums[i].x);
        if (!lone)
            __stcs(row + params.stack_stride + i * TEAM, sums[i].y);
    }
}
