#include "client/lib/state.h"

/* Between these many maxima, a mapped buffer is faster than the reply and worth its memory. */
enum { MAPPED_RECORDS_MIN = 1 << 12, MAPPED_RECORDS_MAX = 1 << 20 };

static const char *const OUTPUTS[] = {"max", "peaks", "complex", "power", "half", "real", "none"};
static const char *const PATHS[] = {"auto", "fused", "cufft"};
static const char *const EDGES_PER[] = {"request", "template", "pair"};
static const char *const FFT_TYPES[] = {"c2c", "r2c", "c2r"};

/* A value outside its enum travels as a word that the daemon refuses by the field's name. */
#define CHOICE(names, value) ((size_t)(value) < COUNT_OF(names) ? (names)[value] : "invalid")

static void pack_rows(Pack *pack, const char *key, kiln_rows rows) {
    pack_map(pack, key);
    pack_u64(pack, "buffer", rows.buffer);
    pack_u64(pack, "count", rows.count);
    pack_u64(pack, "length", rows.length);
    pack_nonzero(pack, "offset", rows.offset);
    pack_nonzero(pack, "stride", rows.stride);
    pack_end(pack);
}

static void pack_strided(Pack *pack, const char *key, kiln_strided rows) {
    if (!rows.buffer)
        return;
    pack_map(pack, key);
    pack_u64(pack, "buffer", rows.buffer);
    pack_nonzero(pack, "offset", rows.offset);
    pack_nonzero(pack, "stride", rows.stride);
    pack_end(pack);
}

/* Packs {buffer, offset?, <size_key>}. */
static void pack_sized(Pack *pack, const char *key, kiln_place place, const char *size_key,
                       uint64_t size) {
    pack_map(pack, key);
    pack_u64(pack, "buffer", place.buffer);
    pack_nonzero(pack, "offset", place.offset);
    pack_u64(pack, size_key, size);
    pack_end(pack);
}

static void pack_indices(Pack *pack, const char *key, kiln_indices indices) {
    if (indices.place.buffer) {
        pack_place(pack, key, indices.place);
    } else if (indices.values && indices.count == 1) {
        pack_u64(pack, key, indices.values[0]);
    } else if (indices.values) {
        pack_array(pack, key);
        for (size_t i = 0; i < indices.count; i++)
            pack_u64(pack, NULL, indices.values[i]);
        pack_end(pack);
    }
}

static void pack_scales(Pack *pack, kiln_scales scales) {
    if (scales.place.buffer) {
        pack_place(pack, "scale", scales.place);
    } else if (scales.values && scales.count == 1) {
        pack_f64(pack, "scale", scales.values[0]);
    } else if (scales.values) {
        pack_array(pack, "scale");
        for (size_t i = 0; i < scales.count; i++)
            pack_f64(pack, NULL, scales.values[i]);
        pack_end(pack);
    }
}

static kiln_code pack_callback(kiln *k, Pack *pack, const char *key, const kiln_callback *given) {
    if (!given)
        return KILN_OK;
    kiln_callback callback;
    kiln_code code = options_copy(k, &callback, sizeof callback, given);
    if (code)
        return code;
    if (LACKS(k, callback.source) || LACKS(k, callback.name))
        return KILN_BAD_ARGUMENT;
    pack_map(pack, key);
    pack_text(pack, "source", callback.source);
    pack_text(pack, "name", callback.name);
    if (callback.params_global)
        pack_text(pack, "params_global", callback.params_global);
    if (callback.param_count)
        code = pack_args(k, pack, "params", callback.params, callback.param_count);
    pack_end(pack);
    return code;
}

static kiln_code pack_callbacks(kiln *k, Pack *pack, const kiln_callback *load,
                                const kiln_callback *store) {
    kiln_code code = pack_callback(k, pack, "load", load);
    return code ? code : pack_callback(k, pack, "store", store);
}

/* Several option structs have these groups of fields under the same names. */
#define PACK_PAIRS(pack, options)                                  \
    do {                                                           \
        pack_u64(pack, "n", (options).n);                          \
        pack_rows(pack, "templates", (options).templates);         \
        pack_rows(pack, "segments", (options).segments);           \
        pack_text(pack, "pairing", (options).zip ? "zip" : "all"); \
        pack_indices(pack, "kmin", (options).kmin);                \
        pack_indices(pack, "kmax", (options).kmax);                \
        pack_scales(pack, (options).scale);                        \
    } while (0)

#define PACK_OUTPUT(pack, options)                                             \
    do {                                                                       \
        pack_text(pack, "output", CHOICE(OUTPUTS, (options).output));          \
        pack_strided(pack, "out", (options).out);                              \
        if ((options).output == KILN_OUTPUT_PEAKS || (options).threshold != 0) \
            pack_f64(pack, "threshold", (options).threshold);                  \
        pack_nonzero(pack, "cluster", (options).cluster);                      \
        pack_nonzero(pack, "max_peaks", (options).max_peaks);                  \
        pack_text(pack, "path", CHOICE(PATHS, (options).path));                \
    } while (0)

static Pack *signal_begin(kiln *k, const char *method, bool answered, kiln_stream stream,
                          uint32_t timeout_ms) {
    Pack *pack = answered ? connection_request(k, method) : connection_notice(k, method);
    pack_nonzero(pack, "stream", stream);
    pack_nonzero(pack, "timeout_ms", timeout_ms);
    return pack;
}

static bool output_has_records(kiln_output_kind output) {
    return output == KILN_OUTPUT_MAX || output == KILN_OUTPUT_PEAKS;
}

/* `mapped` is where the records will be if the library chose `out` itself, or else NULL. */
static kiln_code correlate_send(kiln *k, kiln_output_kind output, const void *mapped,
                                kiln_peaks **peaks) {
    if (!output_has_records(output))
        return connection_post(k);
    if (!peaks)
        return connection_fail(k, KILN_BAD_ARGUMENT, "this output needs `peaks`, which is NULL");
    Value result;
    kiln_code code = connection_call(k, &result);
    if (code)
        return code;
    size_t count = map_u64(result, "count");
    Str records = mapped ? (Str){mapped, count * sizeof(kiln_peak)} : map_str(result, "peaks");
    kiln_peaks *found = malloc(sizeof *found + records.size);
    if (!found)
        return connection_fail(k, KILN_OUT_OF_MEMORY, "out of host memory for the peaks");
    *found = (kiln_peaks){NULL, count, map_u64(result, "total"), map_u64(result, "nonfinite")};
    if (mapped || map_get(result, "peaks")) {
        found->records = memcpy(found + 1, records.data, records.size);
        found->count = records.size / sizeof(kiln_peak);
    }
    *peaks = found;
    return KILN_OK;
}

/* A shortage is no failure: it leaves no buffer, and the records come in the reply. */
static kiln_code records_grow(kiln *k, uint64_t size) {
    const kiln_extent *extent = kiln_buffer_info(k, k->records);
    if (extent && extent->size >= size)
        return KILN_OK;
    /* This also collects an earlier refusal, which would otherwise pass for a shortage. */
    kiln_code code = kiln_ping(k);
    if (!code)
        code = kiln_free(k, k->records);
    if (code)
        return code;
    void *unused = NULL;
    k->records = 0;
    code = kiln_alloc_host(k, size, &k->records, &unused);
    return code_is_shortage(code) ? KILN_OK : code;
}

/* Sends a long list of maxima through the hidden buffer. */
static kiln_code records_divert(kiln *k, kiln_correlate_options *options, void **mapped) {
    uint64_t pairs =
        (uint64_t)options->templates.count * (options->zip ? 1 : options->segments.count);
    if (options->output != KILN_OUTPUT_MAX || options->out.buffer || options->max_peaks ||
        pairs < MAPPED_RECORDS_MIN || pairs > MAPPED_RECORDS_MAX)
        return KILN_OK;
    kiln_code code = records_grow(k, pairs * sizeof(kiln_peak));
    if (code || !k->records)
        return code;
    options->out = (kiln_strided){k->records};
    return kiln_map(k, k->records, mapped);
}

kiln_code kiln_correlate(kiln *k, const kiln_correlate_options *options, kiln_peaks **peaks) {
    if (peaks)
        *peaks = NULL;
    kiln_correlate_options copy;
    void *mapped = NULL;
    kiln_code code = options_copy(k, &copy, sizeof copy, options);
    if (!code)
        code = records_divert(k, &copy, &mapped);
    if (code)
        return code;
    Pack *pack =
        signal_begin(k, "correlate", output_has_records(copy.output), copy.stream, copy.timeout_ms);
    PACK_PAIRS(pack, copy);
    pack_indices(pack, "start", copy.start);
    pack_indices(pack, "stop", copy.stop);
    PACK_OUTPUT(pack, copy);
    code = pack_callbacks(k, pack, copy.load, copy.store);
    return code ? code : correlate_send(k, copy.output, mapped, peaks);
}

kiln_code kiln_correlate_time(kiln *k, const kiln_correlate_time_options *options,
                              kiln_peaks **peaks) {
    if (peaks)
        *peaks = NULL;
    kiln_correlate_time_options copy;
    kiln_code code = options_copy(k, &copy, sizeof copy, options);
    if (code)
        return code;
    Pack *pack = signal_begin(k, "correlate_time", output_has_records(copy.output), copy.stream,
                              copy.timeout_ms);
    pack_sized(pack, "signal", copy.signal, "length", copy.signal_length);
    pack_rows(pack, "templates", copy.templates);
    pack_bool(pack, "real", copy.real);
    pack_text(pack, "mode", copy.full ? "full" : "valid");
    pack_scales(pack, copy.scale);
    PACK_OUTPUT(pack, copy);
    return correlate_send(k, copy.output, NULL, peaks);
}

static kiln_code sums_receive(kiln *k, float *sums, size_t size) {
    if (size && LACKS(k, sums))
        return KILN_BAD_ARGUMENT;
    Value result;
    kiln_code code = connection_call(k, &result);
    if (code)
        return code;
    Str bytes = map_str(result, "sums");
    if (bytes.size != size)
        return connection_fail(k, KILN_PROTOCOL, "band_sums gave %zu bytes, not %zu", bytes.size,
                               size);
    if (size)
        memcpy(sums, bytes.data, size);
    return KILN_OK;
}

kiln_code kiln_band_sums(kiln *k, const kiln_band_sums_options *options, float *sums) {
    kiln_band_sums_options copy;
    kiln_code code = options_copy(k, &copy, sizeof copy, options);
    if (code)
        return code;
    if (!copy.peaks_at.buffer && copy.peak_count && LACKS(k, copy.peaks))
        return KILN_BAD_ARGUMENT;
    Pack *pack = signal_begin(k, "band_sums", !copy.out.buffer, copy.stream, copy.timeout_ms);
    PACK_PAIRS(pack, copy);
    if (copy.peaks_at.buffer)
        pack_sized(pack, "peaks", copy.peaks_at, "count", copy.peak_count);
    else
        pack_bin(pack, "peaks", copy.peaks, copy.peak_count * sizeof(kiln_peak));
    pack_u64(pack, "bands", copy.bands);
    pack_indices(pack, "edges", copy.edges);
    pack_text(pack, "edges_per", CHOICE(EDGES_PER, copy.edges_per));
    if (!copy.out.buffer)
        return sums_receive(k, sums, copy.peak_count * copy.bands * 2 * sizeof(float));
    pack_place(pack, "out", copy.out);
    return connection_post(k);
}

kiln_code kiln_fft(kiln *k, const kiln_fft_options *options) {
    kiln_fft_options copy;
    kiln_code code = options_copy(k, &copy, sizeof copy, options);
    if (code)
        return code;
    Pack *pack = signal_begin(k, "fft", false, copy.stream, copy.timeout_ms);
    size_t rank = copy.shape[2] ? 3 : copy.shape[1] ? 2 : 1;
    pack_array(pack, "shape");
    for (size_t i = 0; i < rank; i++)
        pack_u64(pack, NULL, copy.shape[i]);
    pack_end(pack);
    pack_text(pack, "type", CHOICE(FFT_TYPES, copy.type));
    if (copy.double_precision)
        pack_text(pack, "precision", "double");
    if (copy.inverse)
        pack_bool(pack, "inverse", true);
    if (copy.separate)
        pack_text(pack, "path", "separate");
    pack_nonzero(pack, "batch", copy.batch);
    pack_strided(pack, "input", copy.input);
    pack_strided(pack, "out", copy.out);
    code = pack_callbacks(k, pack, copy.load, copy.store);
    return code ? code : connection_post(k);
}
