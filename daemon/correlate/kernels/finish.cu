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
    u32 rank = lanes_max(key_rank(best.key), params.lanes);
    u32 earliest = lanes_max(key_rank(best.key) == rank ? (u32)best.key : 0, params.lanes);
    bool chosen = earliest ? best.key == ((u64)rank << 32 | earliest) : piece.lane == 0;
    if (!live || !chosen)
        return;
    Record record = record_final(sink, record_of(params, piece.number, best));
    if (record.index == RECORD_VOID)
        atomicAdd(&sink.totals->listed, 1u);
    sink.list[piece.number] = record;
}

/* A thread for each cell. An empty neighbour stayed below the threshold, so it is quieter. */
HELPER finish_clusters(const PairsParams params) {
    const Sink &sink = params.sink;
    u32 number = piece_of(1).number;
    u32 row = number / sink.cells_per_row, block = number % sink.cells_per_row;
    const Cell *cell = sink.cells + number;
    if (row >= sink.rows || !cell->key)
        return;
    u32 rank = key_rank(cell->key);
    u64 before = block ? cell[-1].key : 0, after = block + 1 < sink.cells_per_row ? cell[1].key : 0;
    if ((before && key_rank(before) >= rank) || key_rank(after) > rank)
        return;
    atomicAdd(&sink.totals->total, 1ull);
    list_add(sink, record_of(params, row, *cell));
}

/* Sums the tallies, a thread for each row. */
HELPER finish_peaks(const PairsParams params) {
    const Sink &sink = params.sink;
    u32 row = piece_of(1).number;
    if (row < sink.rows && sink.tallies[row])
        atomicAdd(&sink.totals->total, (u64)sink.tallies[row]);
}
