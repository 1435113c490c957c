/* The kernels around cuFFT, those that turn cells into records, and `band_sums`. */

#define HELPER extern "C" __global__ void __launch_bounds__(HELPER_THREADS)

/* A helper's threads work in groups of `lanes`, each group on one piece. */
struct Piece {
    u32 number, lane;
};

INLINE Piece piece_of(u32 lanes) {
    u32 thread = blockIdx.x * HELPER_THREADS + threadIdx.x;
    return {thread >> __popc(lanes - 1), thread & (lanes - 1)};
}

/* The POINTS of the first `length` in a row of `work` that this thread takes, `lanes` apart. */
struct Stretch {
    Pair pair;
    bool live;
    u32 cell, first;
    float2 *work;
};

template <int POINTS> INLINE Stretch stretch_of(const Job &job, u32 length) {
    Piece piece = piece_of(job.lanes);
    u32 pieces = ((length - 1) / POINTS >> __popc(job.lanes - 1)) + 1;
    u32 number = piece.number / pieces, cell = piece.number % pieces;
    u32 first = cell * job.lanes * POINTS + piece.lane;
    bool live = number < job.span.count;
    return {pair_at(job, live ? number : 0), live, cell, first,
            job.work + (u64)number * job.pairs.n + first};
}

HELPER product_rows(const Job job) {
    Stretch stretch = stretch_of<PRODUCT_POINTS>(job, job.bins);
    if (!stretch.live)
        return;
    float2 product[PRODUCT_POINTS];
    product_gather(product, job.pairs, stretch.pair, stretch.first, job.lanes);
#pragma unroll
    for (u32 i = 0; i < PRODUCT_POINTS; i++)
        if (stretch.first + i * job.lanes < job.bins)
            stretch.work[i * job.lanes] = product[i];
}

HELPER sink_rows(const Job job) {
    Stretch stretch = stretch_of<SINK_POINTS>(job, job.pairs.n);
    float2 z[SINK_POINTS];
#pragma unroll
    for (u32 i = 0; i < SINK_POINTS; i++) {
        bool stored = stretch.live && stretch.first + i * job.lanes < job.pairs.n;
        z[i] = stored ? __ldg(stretch.work + i * job.lanes) : make_float2(0, 0);
    }
    sink_samples(job, stretch.pair, stretch.live, stretch.first, job.lanes, stretch.cell, job.lanes,
                 z);
}

INLINE Record record_of(const Job &job, u32 row, const Cell &cell) {
    Pair pair = job.pairs.hop ? Pair{job.span.first_template + row, 0} : pair_at(job, row);
    return {pair.t, pair.s, key_index(cell.key), cell.re, cell.im};
}

/* Lists a record for every row, in order. `listed` counts those that are void. */
HELPER finish_max(const Job job) {
    const Sink &sink = job.sink;
    Piece piece = piece_of(job.lanes);
    bool live = piece.number < sink.rows;
    const Cell *cells = sink.cells + (u64)piece.number * sink.cells_per_row;
    Cell best = {};
#pragma unroll 8
    for (u32 i = piece.lane; i < (live ? sink.cells_per_row : 0); i += job.lanes) {
        Cell cell = cells[i];
        if (cell.key > best.key)
            best = cell;
    }
    u32 power = lanes_max(key_power(best.key), job.lanes);
    u32 earliest = lanes_max(key_power(best.key) == power ? (u32)best.key : 0, job.lanes);
    bool chosen = earliest ? best.key == ((u64)power << 32 | earliest) : piece.lane == 0;
    if (!live || !chosen)
        return;
    Record record = record_of(job, piece.number, best);
    if (power >= POWER_INFINITE) {
        atomicAdd(&sink.totals->nonfinite, 1u);
        record.index = RECORD_VOID;
    }
    if (record.index == RECORD_VOID)
        atomicAdd(&sink.totals->listed, 1u);
    sink.list[piece.number] = record;
}

/* A thread for each cell. A neighbour that is empty stayed below the threshold, so it is quieter.
 */
HELPER finish_clusters(const Job job) {
    const Sink &sink = job.sink;
    u32 number = piece_of(1).number;
    u32 row = number / sink.cells_per_row, block = number % sink.cells_per_row;
    if (row >= sink.rows)
        return;
    const Cell *cell = sink.cells + number;
    if (sink.tallies[row] & TALLY_NONFINITE) {
        if (block == 0)
            atomicAdd(&sink.totals->nonfinite, 1u);
        return;
    }
    if (!cell->key)
        return;
    u32 power = key_power(cell->key);
    u64 before = block ? cell[-1].key : 0, after = block + 1 < sink.cells_per_row ? cell[1].key : 0;
    if ((before && key_power(before) >= power) || key_power(after) > power)
        return;
    atomicAdd(&sink.totals->total, 1ull);
    list_add(sink, record_of(job, row, *cell), power);
}

/* Sums the tallies, and voids what a row listed before it turned out not to be finite. */
HELPER finish_peaks(const Job job) {
    const Sink &sink = job.sink;
    u32 first = piece_of(1).number, threads = gridDim.x * HELPER_THREADS;
    for (u32 row = first; row < sink.rows; row += threads) {
        u32 tally = sink.tallies[row];
        if (tally & TALLY_NONFINITE)
            atomicAdd(&sink.totals->nonfinite, 1u);
        else if (tally)
            atomicAdd(&sink.totals->total, (u64)tally);
    }
    for (u32 i = first; i < min(sink.totals->listed, sink.capacity); i += threads) {
        Record &record = sink.list[i];
        Pair pair = pair_of(job.pairs, record.template_index, record.segment_index);
        if (sink.tallies[pair.row - sink.first_row] & TALLY_NONFINITE)
            record.index = RECORD_VOID;
    }
}

HELPER pad_rows(const PadJob job) {
    u64 number = (u64)blockIdx.x * HELPER_THREADS + threadIdx.x;
    u32 row = number / job.n, i = number % job.n;
    if (row >= job.count)
        return;
    u64 at = job.first + row * job.step + i;
    float2 sample = make_float2(0, 0);
    if (i < job.length && at < job.samples)
        sample = job.real ? make_float2(job.data[at], 0) : ((const float2 *)job.data)[at];
    job.rows[number] = scaled(sample, job.scale);
}

/* The table of roles.cu, and what is to become its spectrum. The phase is kept exact. */
HELPER chirp_fill(const Job job) {
    const Chirp &chirp = job.chirp;
    u32 m = piece_of(1).number, n = job.pairs.n;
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

HELPER copy_rows(const CopyJob job) {
    u32 number = piece_of(1).number, row = number / job.length, i = number % job.length;
    if (row < job.count)
        job.to[row * job.to_stride + i] = job.from[row * job.from_stride + i];
}

/* This thread's share of a band's sum. The phase j · k mod n is kept exact, in integers. */
INLINE float2 band_share(const Pairs &pairs, Pair pair, u32 j, Range band) {
    const float2 *h = pair_template(pairs, pair), *s = pair_segment(pairs, pair);
    u32 n = pairs.n, phase = (u64)j * (band.from + threadIdx.x) % n,
        advance = (u64)j * HELPER_THREADS % n;
    float2 sum = make_float2(0, 0), lost = sum;
#pragma unroll 4
    for (u32 k = band.from + threadIdx.x; k < band.to; k += HELPER_THREADS) {
        float2 w;
        sincospif((float)(phase > n / 2 ? (int)(phase - n) : (int)phase) * (2.0f / n), &w.y, &w.x);
        float2 term = times(w, conjugate_times(__ldg(h + k), __ldg(s + k)));
        /* Kahan's summation: a band may hold millions of terms that all point one way. */
        term = minus(term, lost);
        float2 grown = plus(sum, term);
        lost = minus(minus(grown, sum), term);
        sum = grown;
        phase += advance;
        phase -= phase >= n ? n : 0;
    }
    return sum;
}

/* A block for each peak and band. */
HELPER band_sums(const SumsJob job) {
    __shared__ float2 shares[HELPER_THREADS];
    const Pairs &pairs = job.pairs;
    Record peak = job.peaks[blockIdx.x / job.bands];
    if (peak.template_index >= pairs.templates.count ||
        peak.segment_index >= pairs.segments.count ||
        (pairs.zip && peak.template_index != peak.segment_index) || peak.index >= pairs.n) {
        float nan = __uint_as_float(RECORD_VOID);
        job.sums[blockIdx.x] = make_float2(nan, nan);
        return;
    }
    Pair pair = pair_of(pairs, peak.template_index, peak.segment_index);
    const u32 *edges =
        job.edges + pair.t * job.template_step + pair.row * job.pair_step + blockIdx.x % job.bands;
    Range band = pair_band(pairs, pair);
    band = {min(max(band.from, edges[0]), pairs.n), min(band.to, edges[1])};
    shares[threadIdx.x] = band_share(pairs, pair, peak.index, band);
    for (u32 half = HELPER_THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) {
            shares[threadIdx.x].x += shares[threadIdx.x + half].x;
            shares[threadIdx.x].y += shares[threadIdx.x + half].y;
        }
    }
    if (threadIdx.x == 0)
        job.sums[blockIdx.x] = scaled(shares[0], pair_scale(pairs, pair));
}
