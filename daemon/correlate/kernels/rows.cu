/* The kernels before and after cuFFT, and the one that fills the tables of Bluestein's method. */

/* The POINTS of the first `length` in a row of `work` that this thread takes, `lanes` apart. */
struct Stretch {
    Pair pair;
    bool live;
    u32 cell, first;
    float2 *work;
};

template <int POINTS> INLINE Stretch stretch_of(const PairsParams &params, u32 length) {
    Piece piece = piece_of(params.lanes);
    u32 pieces = ((length - 1) / POINTS >> __popc(params.lanes - 1)) + 1;
    u32 number = piece.number / pieces, cell = piece.number % pieces;
    u32 first = cell * params.lanes * POINTS + piece.lane;
    bool live = number < params.span.count;
    return {pair_at(params, live ? number : 0), live, cell, first,
            params.work + (u64)number * params.pairs.n + first};
}

HELPER product_rows(const PairsParams params) {
    Stretch stretch = stretch_of<PRODUCT_POINTS>(params, params.bins);
    if (!stretch.live)
        return;
    float2 product[PRODUCT_POINTS];
    product_gather(product, params.pairs, stretch.pair, stretch.first, params.lanes);
    if (ranks_of<MEASURE_MAGNITUDE>(product).largest >= params.sink.ceiling)
        *params.sink.suspect = 1;
#pragma unroll
    for (u32 i = 0; i < PRODUCT_POINTS; i++)
        if (stretch.first + i * params.lanes < params.bins)
            stretch.work[i * params.lanes] = product[i];
}

/*
 * Checks the range of rows that cuFFT wrote straight to the output, a thread for each. Products
 * that passed the check above cannot add up to an overflow, and one sample shows that a row is not
 * faint.
 */
HELPER probe_rows(const PairsParams params) {
    u32 number = piece_of(1).number;
    if (number < params.span.count)
        range_check(params.sink, power_of(params.work[(u64)number * params.pairs.n]));
}

template <int BY> INLINE void rows_sink(const PairsParams &params) {
    Stretch stretch = stretch_of<SINK_POINTS>(params, params.pairs.n);
    float2 z[SINK_POINTS];
#pragma unroll
    for (u32 i = 0; i < SINK_POINTS; i++) {
        bool stored = stretch.live && stretch.first + i * params.lanes < params.pairs.n;
        z[i] = stored ? __ldg(stretch.work + i * params.lanes) : make_float2(0, 0);
    }
    sink_samples<BY>(params, stretch.pair, stretch.live, stretch.first, params.lanes, stretch.cell,
                     params.lanes, z);
}

HELPER sink_rows(const PairsParams params) {
    rows_sink<MEASURE_MAGNITUDE>(params);
}

HELPER sink_rows_by_real(const PairsParams params) {
    rows_sink<MEASURE_REAL>(params);
}

/* The table of modes.cu, and what is to become its spectrum. The phase is kept exact. */
HELPER chirp_fill(const PairsParams params) {
    const Chirp &chirp = params.chirp;
    u32 m = piece_of(1).number, n = params.pairs.n;
    if (m > chirp.size)
        return;
    u64 distance = m + n <= chirp.size ? m : chirp.size - m;
    int phase = (int)((distance * distance + n) % (2 * n)) - (int)n;
    float2 w;
    sincospif((float)phase / n, &w.y, &w.x);
    chirp.table[m] = w;
    if (m < chirp.size)
        chirp.spectrum[m] = scaled(w, 1.0f / chirp.size);
}
