/* The kernels that turn a slice's cells and tallies into its list of records. */

INLINE Record record_of(const PairsParams &params, u32 row, const Cell &cell) {
    Pair pair = params.pairs.hop ? Pair{params.span.first_template + row, 0} : pair_at(params, row);
    return {pair.t, pair.s, key_index(cell.key), cell.re, cell.im};
}

/* Lists a record for every row, in order. `listed` counts those that are void. */
HELPER finish_max(const PairsParams params) {
    const Sink &sink = params.sink;
    Piece piece = piece_of(params.lanes);
    bool live = piece.number < sink.rows;
    const Cell *cells = sink.cells + (u64)piece.number * sink.cells_per_row;
    Cell best = {};
#pragma unroll 8
    for (u32 i = piece.lane; i < (live ? sink.cells_per_row : 0); i += params.lanes) {
        Cell cell = cells[i];
        if (cell.key > best.key)
            best = cell;
    }
    u32 power = lanes_max(key_power(best.key), params.lanes);
    u32 earliest = lanes_max(key_power(best.key) == power ? (u32)best.key : 0, params.lanes);
    bool chosen = earliest ? best.key == ((u64)power << 32 | earliest) : piece.lane == 0;
    if (!live || !chosen)
        return;
    Record record = record_of(params, piece.number, best);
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
HELPER finish_clusters(const PairsParams params) {
    const Sink &sink = params.sink;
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
    list_add(sink, record_of(params, row, *cell), power);
}

/* Sums the tallies, and voids what a row listed before it turned out not to be finite. */
HELPER finish_peaks(const PairsParams params) {
    const Sink &sink = params.sink;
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
        Pair pair = pair_of(params.pairs, record.template_index, record.segment_index);
        if (sink.tallies[pair.row - sink.first_row] & TALLY_NONFINITE)
            record.index = RECORD_VOID;
    }
}
