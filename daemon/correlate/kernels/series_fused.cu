/*
 * Correlates, normalises and stacks real channels without leaving the registers. A thread block
 * takes two templates and one block of lags through all the channels. A template's delay on each
 * channel is part of its spectrum, so every channel's samples arrive in the threads that hold their
 * sums. Only a thread's first LIVE_POINTS points lie within the hop.
 */

constexpr int TEAM = N / POINTS;

/* Puts each thread's bins of a template's spectrum side by side in twos, to be loaded as one. */
extern "C" __global__ void __launch_bounds__(THREADS) interleave(const SeriesParams params) {
    float2 *bins = (float2 *)params.padded + (u64)blockIdx.x * 2 * TEAM;
    float2 first = bins[threadIdx.x], second = bins[TEAM + threadIdx.x];
    __syncthreads();
    ((float4 *)bins)[threadIdx.x] = make_float4(first.x, first.y, second.x, second.y);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) stack(const SeriesParams params) {
    static_assert(TEAM == THREADS, "a thread block does one transform");
    u32 pairs = (params.count + 1) / 2, channels = params.signal.count, place = threadIdx.x;
    u32 tile = params.first_tile + blockIdx.x / (TILE_BLOCKS * pairs);
    u32 b = tile * TILE_BLOCKS + blockIdx.x % TILE_BLOCKS;
    u32 pair = blockIdx.x / TILE_BLOCKS % pairs;
    if (b >= params.blocks)
        return;
    bool lone = 2 * pair + 1 == params.count;
    const Trace *first_traces = params.traces + (params.first + 2 * pair) * channels;
    const Trace *second_traces = first_traces + (lone ? 0 : channels);
    const float2 *h = params.template_spectra + (u64)pair * channels * N + 2 * place;
    const float2 *s = params.signal_spectra + (u64)b * (N / 2 + 1);
    const float *factors = params.factors + (u64)b * N + place;
    Seat seat = {place, 0};
    float2 sums[LIVE_POINTS] = {};
    for (u32 c = 0; c < channels; c++) {
        const float *first = factors + (u32)first_traces[c].delay;
        const float *second = factors + (u32)second_traces[c].delay;
        float2 v[POINTS];
#pragma unroll
        for (int i = 0; i < POINTS; i += 2) {
            float4 two = __ldg((const float4 *)(h + i * TEAM));
            v[i] = make_float2(two.x, two.y);
            v[i + 1] = make_float2(two.z, two.w);
        }
        /* A real block's spectrum is stored up to N / 2, and mirrors its conjugate beyond. */
        const float2 *rising = s + place, *falling = s + (N - place);
#pragma unroll
        for (int i = 0; i < POINTS; i++) {
            float2 bin = __ldg(i < POINTS / 2 ? rising + i * TEAM : falling - i * TEAM);
            bin.y = i < POINTS / 2 ? bin.y : -bin.y;
            v[i] = conjugate_times(v[i], bin);
        }
        h += N;
        s += (u64)params.blocks * (N / 2 + 1);
        factors += (u64)params.blocks * N;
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
