/* Packs the signal-processing calls. bank.c decides which requests a search becomes. */
#include "client/lib/correlate/request.h"
#include "proto/requests_signal.h"

static const char *const OUTPUTS[] = OUTPUT_WORDS;
static const char *const PATHS[] = PATH_WORDS;
static const char *const MEASURES[] = BY_WORDS;
static const char *const CLUSTERINGS[] = CLUSTERING_WORDS;
static const char *const SAMPLE_TYPES[] = SAMPLE_TYPE_WORDS;
static const char *const EDGES_PER[] = EDGES_PER_WORDS;
static const char *const FFT_TYPES[] = FFT_TYPE_WORDS;

/* A value outside its enum travels as a word that the daemon refuses by the field's name. */
#define CHOICE(names, value) ((size_t)(value) < COUNT_OF(names) ? (names)[value] : "invalid")

/* Leaves the map open. */
static void rows_begin(Pack *pack, const char *key, kiln_rows rows) {
    pack_map(pack, key);
    pack_u64(pack, "buffer", rows.buffer);
    pack_u64(pack, "length", rows.length);
    pack_nonzero(pack, "offset", rows.offset);
    pack_nonzero(pack, "stride", rows.stride);
}

/* The rows are not `counted` if they are a signal of one series. */
static void pack_samples(Pack *pack, const char *key, kiln_rows rows, bool counted,
                         kiln_sample_type type) {
    rows_begin(pack, key, rows);
    if (counted)
        pack_u64(pack, "count", rows.count);
    if (type)
        pack_text(pack, "type", CHOICE(SAMPLE_TYPES, type - KILN_SAMPLE_F32));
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

/* Packs any of the list types, with `pack_one` for a lone value. Longer lists travel as bin. */
#define PACK_LIST(pack, key, list, pack_one)                                          \
    do {                                                                              \
        if ((list).place.buffer)                                                      \
            pack_place(pack, key, (list).place);                                      \
        else if ((list).values && (list).count == 1)                                  \
            pack_one(pack, key, *(list).values);                                      \
        else if ((list).values)                                                       \
            pack_bin(pack, key, (list).values, (list).count * sizeof *(list).values); \
    } while (0)

static void pack_indices(Pack *pack, const char *key, kiln_indices list) {
    PACK_LIST(pack, key, list, pack_u64);
}

static void pack_integers(Pack *pack, const char *key, kiln_integers list) {
    PACK_LIST(pack, key, list, pack_i64);
}

static void pack_numbers(Pack *pack, const char *key, kiln_numbers list) {
    PACK_LIST(pack, key, list, pack_f64);
}

/* A caller who gives both is refused by the daemon, for the repeated field. */
static void pack_scales(Pack *pack, kiln_scales scales, kiln_numbers wide) {
    pack_numbers(pack, "scale", wide);
    if (scales.place.buffer || !scales.values || scales.count == 1) {
        PACK_LIST(pack, "scale", scales, pack_f64);
        return;
    }
    char *room = pack_bin_space(pack, "scale", scales.count * sizeof(double));
    for (size_t i = 0; room && i < scales.count; i++)
        memcpy(room + i * sizeof(double), &(double){scales.values[i]}, sizeof(double));
}

static void pack_spectra(Pack *pack, const char *key, kiln_rows rows, kiln_integers exponents) {
    rows_begin(pack, key, rows);
    pack_u64(pack, "count", rows.count);
    pack_integers(pack, "exponent", exponents);
    pack_end(pack);
}

/* These leave out a field that has its default. */
static void pack_flag(Pack *pack, const char *key, bool value) {
    if (value)
        pack_bool(pack, key, true);
}

static void pack_word(Pack *pack, const char *key, bool given, const char *word) {
    if (given)
        pack_text(pack, key, word);
}

static void pack_number(Pack *pack, const char *key, double value) {
    if (value != 0)
        pack_f64(pack, key, value);
}

static void pack_output_place(Pack *pack, const char *key, kiln_place place) {
    if (place.buffer)
        pack_place(pack, key, place);
}

static void pack_threshold(Pack *pack, kiln_output_kind output, double one, kiln_numbers each) {
    pack_numbers(pack, "threshold", each);
    if (one != 0 || (output == KILN_OUTPUT_PEAKS && !each.values && !each.place.buffer))
        pack_f64(pack, "threshold", one);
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
#define PACK_PAIRS(pack, options)                                                           \
    do {                                                                                    \
        pack_u64(pack, "n", (options).n);                                                   \
        pack_spectra(pack, "templates", (options).templates, (options).template_exponents); \
        pack_spectra(pack, "segments", (options).segments, (options).segment_exponents);    \
        pack_word(pack, "pairing", (options).zip, "zip");                                   \
        pack_indices(pack, "kmin", (options).kmin);                                         \
        pack_indices(pack, "kmax", (options).kmax);                                         \
        pack_scales(pack, (options).scale, (options).wide_scale);                           \
    } while (0)

#define PACK_OUTPUT(pack, options)                                                         \
    do {                                                                                   \
        pack_text(pack, "output", CHOICE(OUTPUTS, (options).output));                      \
        pack_strided(pack, "out", (options).out);                                          \
        pack_indices(pack, "start", (options).start);                                      \
        pack_indices(pack, "stop", (options).stop);                                        \
        pack_flag(pack, "crop", (options).crop);                                           \
        pack_word(pack, "by", (options).by, CHOICE(MEASURES, (options).by));               \
        pack_threshold(pack, (options).output, (options).threshold, (options).thresholds); \
        pack_nonzero(pack, "cluster", (options).cluster);                                  \
        pack_word(pack, "clustering", (options).clustering,                                \
                  CHOICE(CLUSTERINGS, (options).clustering));                              \
        pack_nonzero(pack, "max_peaks", (options).max_peaks);                              \
        pack_word(pack, "nonfinite", (options).skip_nonfinite, "skip");                    \
        pack_word(pack, "path", (options).path, CHOICE(PATHS, (options).path));            \
        pack_nonzero(pack, "first_template", (options).first_template);                    \
    } while (0)

static Pack *signal_begin(kiln *k, const char *method, bool answered, kiln_stream stream,
                          uint32_t timeout_ms) {
    Pack *pack = answered ? connection_request(k, method) : connection_notice(k, method);
    pack_nonzero(pack, "stream", stream);
    pack_nonzero(pack, "timeout_ms", timeout_ms);
    return pack;
}

static kiln_code search_send(kiln *k, kiln_output_kind output, kiln_peaks **peaks) {
    if (!output_has_records(output))
        return connection_post(k);
    if (!peaks)
        return connection_fail(k, KILN_BAD_ARGUMENT, "this output needs `peaks`, which is NULL");
    Value result;
    kiln_code code = connection_call(k, &result);
    if (code)
        return code;
    Str records = map_str(result, "peaks");
    kiln_peaks *found = malloc(sizeof *found + records.size);
    if (!found)
        return connection_fail(k, KILN_OUT_OF_MEMORY, "out of host memory for the peaks");
    *found = (kiln_peaks){NULL, map_u64(result, "count"), map_u64(result, "total"),
                          map_u64(result, "nonfinite")};
    if (map_get(result, "peaks")) {
        found->records = memcpy(found + 1, records.data, records.size);
        found->count = records.size / sizeof(kiln_peak);
    }
    *peaks = found;
    return KILN_OK;
}

kiln_code correlate_request(kiln *k, const kiln_correlate_options *options, bool transient,
                            kiln_peaks **peaks) {
    Pack *pack = signal_begin(k, "correlate", output_has_records(options->output), options->stream,
                              options->timeout_ms);
    PACK_PAIRS(pack, *options);
    PACK_OUTPUT(pack, *options);
    pack_word(pack, "stack", options->stack_power, "power");
    pack_nonzero(pack, "first_segment", options->first_segment);
    pack_flag(pack, "transient", transient);
    kiln_code code = pack_callbacks(k, pack, options->load, options->store);
    return code ? code : search_send(k, options->output, peaks);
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
    kiln_rows signal = {copy.signal.buffer, copy.channels, copy.signal_length, copy.signal.offset,
                        copy.signal_stride};
    pack_samples(pack, "signal", signal, copy.channels, copy.signal_type);
    pack_samples(pack, "templates", copy.templates, true, copy.template_type);
    pack_flag(pack, "real", copy.real);
    pack_word(pack, "mode", copy.full, "full");
    pack_flag(pack, "normalize", copy.normalize);
    pack_integers(pack, "shifts", copy.shifts);
    pack_numbers(pack, "weights", copy.weights);
    pack_scales(pack, copy.scale, copy.wide_scale);
    PACK_OUTPUT(pack, copy);
    return search_send(k, copy.output, peaks);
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
    pack_word(pack, "nonfinite", copy.skip_nonfinite, "skip");
    if (!copy.out.buffer)
        return sums_receive(k, sums, copy.peak_count * copy.bands * 2 * sizeof(float));
    pack_place(pack, "out", copy.out);
    return connection_post(k);
}

kiln_code kiln_from_knots(kiln *k, const kiln_from_knots_options *options) {
    kiln_from_knots_options copy;
    kiln_code code = options_copy(k, &copy, sizeof copy, options);
    if (code || !copy.out.count)
        return code;
    Pack *pack = signal_begin(k, "from_knots", false, copy.stream, copy.timeout_ms);
    pack_sized(pack, "knots", copy.knots, "count", copy.knot_count);
    pack_indices(pack, "starts", copy.starts);
    pack_number(pack, "spacing", copy.spacing);
    pack_indices(pack, "kmin", copy.kmin);
    pack_indices(pack, "kmax", copy.kmax);
    pack_samples(pack, "out", copy.out, true, KILN_SAMPLE_DEFAULT);
    return connection_post(k);
}

kiln_code kiln_norms(kiln *k, const kiln_norms_options *options) {
    kiln_norms_options copy;
    kiln_code code = options_copy(k, &copy, sizeof copy, options);
    if (code)
        return code;
    Pack *pack = signal_begin(k, "norms", false, copy.stream, copy.timeout_ms);
    pack_spectra(pack, "templates", copy.templates, copy.template_exponents);
    if (copy.weights.buffer)
        pack_samples(pack, "weights", copy.weights, true, copy.weights_type);
    pack_indices(pack, "kmin", copy.kmin);
    pack_indices(pack, "kmax", copy.kmax);
    pack_number(pack, "factor", copy.factor);
    pack_indices(pack, "bands", copy.bands);
    pack_output_place(pack, "norm", copy.norm);
    pack_output_place(pack, "scale", copy.scale);
    pack_output_place(pack, "edges", copy.edges);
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
    pack_word(pack, "precision", copy.double_precision, "double");
    pack_flag(pack, "inverse", copy.inverse);
    pack_word(pack, "path", copy.separate, "separate");
    pack_nonzero(pack, "batch", copy.batch);
    pack_strided(pack, "input", copy.input);
    pack_strided(pack, "out", copy.out);
    code = pack_callbacks(k, pack, copy.load, copy.store);
    return code ? code : connection_post(k);
}
