/* Launches and graphs. Once the message's memory has grown, a launch allocates nothing. */
#include "client/lib/state.h"

/*
 * Most of a launch is small containers of known length. Encoding each on the stack and appending
 * it whole takes half the time of packing it element by element.
 */
typedef struct {
    size_t size;
    char data[40];
} Piece;

static inline int piece_append(void *context, const char *data, size_t size) {
    Piece *piece = context;
    memcpy(piece->data + piece->size, data, size);
    piece->size += size;
    return 0;
}

#define PIECE(piece) (&(msgpack_packer){piece, piece_append})
#define INLINE_ALL __attribute__((flatten))

/* A map of one entry (0x81) and its key, a short string (0xa0 + length), padded to one size. */
static const char scalar_heads[][8] = {
    [KILN_ARG_BOOL] = "\201\244bool", [KILN_ARG_I8] = "\201\242i8",
    [KILN_ARG_I16] = "\201\243i16",   [KILN_ARG_I32] = "\201\243i32",
    [KILN_ARG_I64] = "\201\243i64",   [KILN_ARG_U8] = "\201\242u8",
    [KILN_ARG_U16] = "\201\243u16",   [KILN_ARG_U32] = "\201\243u32",
    [KILN_ARG_U64] = "\201\243u64",   [KILN_ARG_F16] = "\201\243f16",
    [KILN_ARG_F32] = "\201\243f32",   [KILN_ARG_F64] = "\201\243f64",
};

INLINE_ALL static void pack_scalar(Pack *pack, const kiln_arg *arg) {
    const char *head = scalar_heads[arg->type];
    Piece piece = {.size = 2 + (head[1] & 0x1f)};
    memcpy(piece.data, head, sizeof *scalar_heads);
    if (arg->type == KILN_ARG_BOOL)
        (arg->as.u ? msgpack_pack_true : msgpack_pack_false)(PIECE(&piece));
    else if (arg->type <= KILN_ARG_I64)
        msgpack_pack_int64(PIECE(&piece), arg->as.i);
    else if (arg->type <= KILN_ARG_U64)
        msgpack_pack_uint64(PIECE(&piece), arg->as.u);
    else
        msgpack_pack_double(PIECE(&piece), arg->as.f);
    pack_encoded(pack, NULL, (Str){piece.data, piece.size});
}

static inline void piece_field(Piece *piece, const char *key, uint64_t value) {
    msgpack_pack_str_with_body(PIECE(piece), key, strlen(key));
    msgpack_pack_uint64(PIECE(piece), value);
}

INLINE_ALL void pack_place(Pack *pack, const char *key, kiln_place place) {
    Piece piece = {0};
    msgpack_pack_map(PIECE(&piece), place.offset ? 2 : 1);
    piece_field(&piece, "buffer", place.buffer);
    if (place.offset)
        piece_field(&piece, "offset", place.offset);
    pack_encoded(pack, key, (Str){piece.data, piece.size});
}

static kiln_code pack_arg_bytes(kiln *k, Pack *pack, const char *key, const kiln_arg *arg) {
    if (arg->as.bytes.size && connection_lacks(k, arg->as.bytes.data, "an argument's bytes"))
        return KILN_BAD_ARGUMENT;
    pack_bin(pack, key, arg->as.bytes.data, arg->as.bytes.size);
    return KILN_OK;
}

static kiln_code pack_arg(kiln *k, Pack *pack, const kiln_arg *arg) {
    if (arg->type == KILN_ARG_BYTES)
        return pack_arg_bytes(k, pack, NULL, arg);
    if (arg->type == KILN_ARG_PACKED)
        return connection_fail(k, KILN_BAD_ARGUMENT, "a packed block must be the only argument");
    if (arg->type == KILN_ARG_TEXTURE || arg->type == KILN_ARG_SURFACE) {
        pack_map(pack, NULL);
        pack_u64(pack, arg->type == KILN_ARG_TEXTURE ? "texture" : "surface", arg->as.place.buffer);
        pack_nonzero(pack, "level", arg->as.place.offset);
        pack_end(pack);
        return KILN_OK;
    }
    if ((unsigned)arg->type >= COUNT_OF(scalar_heads))
        return connection_fail(k, KILN_BAD_ARGUMENT, "%d is no kiln_arg_type", (int)arg->type);
    if (arg->type == KILN_ARG_BUFFER)
        pack_place(pack, NULL, arg->as.place);
    else
        pack_scalar(pack, arg);
    return KILN_OK;
}

kiln_code pack_args(kiln *k, Pack *pack, const char *key, const kiln_arg *args, size_t count) {
    if (count && LACKS(k, args))
        return KILN_BAD_ARGUMENT;
    if (count == 1 && args->type == KILN_ARG_PACKED)
        return pack_arg_bytes(k, pack, key, args);
    kiln_code code = KILN_OK;
    pack_array(pack, key);
    for (size_t i = 0; i < count && !code; i++)
        code = pack_arg(k, pack, &args[i]);
    pack_end(pack);
    return code;
}

INLINE_ALL static void pack_dim(Pack *pack, const char *key, kiln_dim dim) {
    Piece piece = {0};
    unsigned count = dim.z > 1 ? 3 : dim.y > 1 ? 2 : 1;
    msgpack_pack_array(PIECE(&piece), count);
    msgpack_pack_uint32(PIECE(&piece), dim.x);
    if (count > 1)
        msgpack_pack_uint32(PIECE(&piece), dim.y ? dim.y : 1);
    if (count > 2)
        msgpack_pack_uint32(PIECE(&piece), dim.z);
    pack_encoded(pack, key, (Str){piece.data, piece.size});
}

/* Begins a launch with all but its arguments. */
static kiln_code launch_begin(kiln *k, const kiln_kernel *kernel, kiln_dim grid, kiln_dim block,
                              const kiln_launch_options *given) {
    if (LACKS(k, kernel))
        return KILN_BAD_ARGUMENT;
    Pack *pack = connection_notice(k, "launch");
    pack_u64(pack, "module", kernel->module);
    pack_u64(pack, "kernel", kernel->index);
    pack_dim(pack, "grid", grid);
    pack_dim(pack, "block", block);
    if (!given)
        return KILN_OK;
    kiln_launch_options options;
    kiln_code code = options_copy(k, &options, sizeof options, given);
    pack_nonzero(pack, "shared", options.shared);
    pack_nonzero(pack, "stream", options.stream);
    pack_nonzero(pack, "timeout_ms", options.timeout_ms);
    if (options.cooperative)
        pack_bool(pack, "cooperative", true);
    if (options.cluster.x || options.cluster.y || options.cluster.z)
        pack_dim(pack, "cluster", options.cluster);
    return code;
}

kiln_code kiln_launch(kiln *k, const kiln_kernel *kernel, kiln_dim grid, kiln_dim block,
                      const kiln_arg *args, size_t count, const kiln_launch_options *options) {
    kiln_code code = launch_begin(k, kernel, grid, block, options);
    if (!code)
        code = pack_args(k, &k->pack, "args", args, count);
    return code ? code : connection_post(k);
}

static kiln_code pack_params(kiln *k, const kiln_kernel *kernel, void *const *params) {
    size_t size = 0;
    for (uint32_t i = 0; i < kernel->param_count; i++) {
        if (!params || !params[i])
            return connection_fail(k, KILN_BAD_ARGUMENT, "%s: params[%u] must not be NULL",
                                   kernel->name, i);
        size = max_u64(size, (uint64_t)kernel->params[i].offset + kernel->params[i].size);
    }
    char *block = pack_bin_space(&k->pack, "args", size);
    if (!block)
        return report_no_memory(k);
    memset(block, 0, size);
    for (uint32_t i = 0; i < kernel->param_count; i++)
        memcpy(block + kernel->params[i].offset, params[i], kernel->params[i].size);
    return KILN_OK;
}

kiln_code kiln_launch_params(kiln *k, const kiln_kernel *kernel, kiln_dim grid, kiln_dim block,
                             void *const *params, const kiln_launch_options *options) {
    kiln_code code = launch_begin(k, kernel, grid, block, options);
    if (!code)
        code = pack_params(k, kernel, params);
    return code ? code : connection_post(k);
}

kiln_code kiln_begin_graph(kiln *k) {
    if (k->recording)
        return connection_fail(k, KILN_BAD_ARGUMENT, "a graph is already being recorded");
    kiln_code code = connection_check(k);
    k->recording = code == KILN_OK;
    if (k->recording)
        pack_array(&k->steps, NULL);
    return code;
}

kiln_code kiln_end_graph(kiln *k, kiln_graph *graph) {
    if (!k->recording)
        return connection_fail(k, KILN_BAD_ARGUMENT, "no graph is being recorded");
    k->recording = false;
    CLEANUP(pack_free) Pack steps = k->steps;
    k->steps = (Pack){0};
    if (!graph)
        return KILN_OK;
    pack_finish(&steps);
    if (steps.failed)
        return report_no_memory(k);
    pack_encoded(connection_request(k, "graph"), "steps", pack_bytes(&steps));
    return connection_create(k, "graph", graph);
}

kiln_code kiln_replay(kiln *k, kiln_graph graph, const kiln_update *updates, size_t count,
                      kiln_stream stream) {
    return kiln_replay_within(k, graph, updates, count, stream, 0);
}

kiln_code kiln_replay_within(kiln *k, kiln_graph graph, const kiln_update *updates, size_t count,
                             kiln_stream stream, uint32_t timeout_ms) {
    if (count && LACKS(k, updates))
        return KILN_BAD_ARGUMENT;
    Pack *pack = connection_notice(k, "replay");
    pack_u64(pack, "graph", graph);
    pack_nonzero(pack, "stream", stream);
    pack_nonzero(pack, "timeout_ms", timeout_ms);
    if (count)
        pack_array(pack, "updates");
    kiln_code code = KILN_OK;
    for (size_t i = 0; i < count && !code; i++) {
        pack_map(pack, NULL);
        pack_u64(pack, "step", updates[i].step);
        code = pack_args(k, pack, "args", updates[i].args, updates[i].count);
        pack_end(pack);
    }
    return code ? code : connection_post(k);
}
