/* kiln correlate: from a command line to a checked Search. */
#include <inttypes.h>
#include <math.h>

#include "client/cli/correlate/lists.h"
#include "client/cli/correlate/search.h"
#include "proto/requests_signal.h"

/* The options as they were typed, most of which need the inputs' shapes to be understood. */
typedef struct {
    const char *n, *kmin, *kmax, *start, *stop, *scale, *threshold, *shifts, *weights, *knots,
        *bands;
    const char *output, *by, *clustering, *nonfinite, *stack, *path, *type;
    uint64_t length, cluster, max_peaks, timeout_ms;
    double spacing, factor;
} Given;

#define CHOOSE(text, option, words) \
    ((text) ? parse_choice(text, option, words, COUNT_OF(words)) : 0)

static void search_free(Search *search) {
    rows_free(&search->templates);
    rows_free(&search->segments);
    rows_free(&search->weights);
    lists_free();
}

static void choices_parse(Search *search, const Given *given) {
    static const char *const OUTPUTS[] = OUTPUT_WORDS;
    static const char *const MEASURES[] = BY_WORDS;
    static const char *const CLUSTERINGS[] = CLUSTERING_WORDS;
    static const char *const NONFINITE[] = NONFINITE_WORDS;
    static const char *const STACKS[] = STACK_WORDS;
    static const char *const PATHS[] = PATH_WORDS;
    kiln_correlate_options *options = &search->spectra;
    options->output = given->threshold ? KILN_OUTPUT_PEAKS : KILN_OUTPUT_MAX;
    if (given->output)
        options->output = parse_choice(given->output, "--output", OUTPUTS, KILN_OUTPUT_NONE);
    options->by = CHOOSE(given->by, "--by", MEASURES);
    options->clustering = CHOOSE(given->clustering, "--clustering", CLUSTERINGS);
    options->skip_nonfinite = CHOOSE(given->nonfinite, "--nonfinite", NONFINITE);
    options->stack_power = CHOOSE(given->stack, "--stack", STACKS);
    options->path = CHOOSE(given->path, "--path", PATHS);
    options->cluster = (uint32_t)given->cluster;
    options->max_peaks = (uint32_t)given->max_peaks;
    options->timeout_ms = (uint32_t)given->timeout_ms;
}

static void refuse_if(bool wrong, const char *message) {
    if (wrong)
        cli_die(EXIT_USAGE, "%s", message);
}

static void combination_check(const Search *search, const Given *given) {
    const kiln_correlate_options *options = &search->spectra;
    bool records = output_has_records(options->output);
    refuse_if(!given->threshold == (options->output == KILN_OUTPUT_PEAKS),
              "--threshold and '--output peaks' need each other");
    refuse_if(given->cluster && !given->threshold, "--cluster needs a --threshold");
    refuse_if(!records && !search->out, "a dense --output needs --out FILE.npy");
    refuse_if(search->csv && (search->out || common.json),
              "--csv goes with neither --out nor --json");
    refuse_if(search->time && (options->zip || given->n || given->kmin || given->kmax ||
                               given->stack || given->knots || given->bands),
              "--time takes none of --zip, --n, --kmin, --kmax, --stack, --knots and --bands");
    refuse_if(!search->time && (search->series.full || given->shifts || given->type),
              "--full, --shifts and --type need --time");
    refuse_if(!given->knots && given->spacing != 1, "--spacing needs --knots");
    refuse_if(!(given->spacing > 0 && given->factor > 0), "--spacing and --factor must be above 0");
    refuse_if(given->factor != 1 && (search->time || !search->normalize),
              "--factor needs spectra and --normalize");
    refuse_if(given->weights && !search->time && !search->normalize && !given->bands,
              "--weights needs --time, --normalize or --bands");
    refuse_if(given->bands && (!records || options->stack_power),
              "--bands goes with neither a dense --output nor --stack");
    if (search->out)
        output_check(search->out);
}

static bool rows_are_complex(const Rows *rows) {
    return rows->array.type->kind == 'c';
}

/* A buffer that was published without a type holds complex64, or beside a real series float32. */
static void named_type_find(kiln *k, const Search *search, const Given *given, Rows *rows,
                            const Rows *other) {
    if (!rows->named)
        return;
    const DataType *type = named_type(k, rows->named);
    bool real = search->time && other->array.type && !rows_are_complex(other);
    if (given->type || !type || type == type_of('u', 1))
        type = type_parse(str_from(given->type ? given->type : real ? "f32" : "c64"), "--type");
    rows->array.type = type;
    if (search->time && !rows_sample_type(rows))
        cli_die(EXIT_USAGE, "%s holds %s, but a series must be f32, f64, i32, c64 or c128",
                rows->label, type->numpy);
    if (!search->time && rows_sample_type(rows) != KILN_SAMPLE_C64)
        cli_die(EXIT_USAGE,
                "%s holds %s, but named spectra must be complex64; see 'kiln buffers put --type', "
                "and --time for series",
                rows->label, type->numpy);
}

/* The lists that spectra and series share. `windows` and `columns` count the segments. */
static void lists_parse(Search *search, const Given *given, uint64_t windows, uint64_t columns) {
    kiln_correlate_options *options = &search->spectra;
    options->start = indices_parse((ListSpec){given->start, "--start", "segments", 1, windows});
    options->stop = indices_parse((ListSpec){given->stop, "--stop", "segments", 1, windows});
    options->wide_scale =
        numbers_parse((ListSpec){given->scale, "--scale", "pairs", search->count, columns});
    options->thresholds =
        numbers_parse((ListSpec){given->threshold, "--threshold", "templates", search->count, 1});
}

/* A signal of several rows is a stack of channels, and so are templates of three dimensions. */
static uint32_t channels_find(const Search *search) {
    const Array *templates = &search->templates.array;
    const Rows *signal = &search->segments;
    if (templates->rank == 3 && signal->named)
        return (uint32_t)templates->shape[1];
    if (templates->rank < 3 && (signal->named || signal->count == 1))
        return signal->array.rank == 2 && search->templates.count == 1;
    bool suits =
        search->templates.named || (signal->array.rank == 2 && templates->rank >= 2 &&
                                    templates->shape[templates->rank - 2] == signal->count);
    if (!suits || !signal->count)
        cli_die(EXIT_USAGE,
                "%s has %u channels, so %s needs the shape (%u, samples) or (templates, %u, "
                "samples)",
                signal->label, signal->count, search->templates.label, signal->count,
                signal->count);
    return signal->count;
}

static void series_complete(kiln *k, Search *search, const Given *given) {
    Rows *templates = &search->templates;
    Rows *signal = &search->segments;
    uint32_t stacked = channels_find(search);
    uint32_t channels = stacked ? stacked : 1;
    rows_open(k, templates, given->length, 0);
    rows_open(k, signal, 0, channels);
    rows_to_series(templates);
    rows_to_series(signal);
    if (templates->count % channels)
        cli_die(EXIT_USAGE, "%s has %u rows, which are not templates of %u channels",
                templates->label, templates->count, channels);
    search->count = templates->count / channels;
    lists_parse(search, given, 1, 1);
    kiln_correlate_options *shared = &search->spectra;
    ListSpec shifts = {given->shifts, "--shifts", "rows of the templates", search->count, channels};
    ListSpec weights = {given->weights, "--weights", shifts.owners, search->count, channels};
    search->series = (kiln_correlate_time_options){
        sizeof search->series,
        .signal_length = signal->length,
        .full = search->series.full,
        .output = shared->output,
        .cluster = shared->cluster,
        .max_peaks = shared->max_peaks,
        .path = shared->path,
        .timeout_ms = shared->timeout_ms,
        .wide_scale = shared->wide_scale,
        .thresholds = shared->thresholds,
        .by = shared->by,
        .clustering = shared->clustering,
        .crop = shared->crop,
        .skip_nonfinite = shared->skip_nonfinite,
        .normalize = search->normalize,
        .start = shared->start,
        .stop = shared->stop,
        .signal_type = rows_sample_type(signal),
        .template_type = rows_sample_type(templates),
        .channels = stacked,
        .shifts = integers_parse(shifts),
        .weights = numbers_parse(weights),
    };
    uint32_t shorter = (uint32_t)min_u64(signal->length, templates->length);
    uint32_t longer = (uint32_t)max_u64(signal->length, templates->length);
    shared->n = search->series.full ? longer + shorter - 1 : longer - shorter + 1;
    search->length = dense_length(shared);
}

/* A row's length cannot tell whether it is a whole spectrum or one side of one. */
static uint32_t transform_length(const Search *search, const char *given) {
    uint64_t bins = max_u64(search->spectra.templates.length, search->spectra.segments.length);
    if (!given)
        cli_die(EXIT_USAGE,
                "--n is needed, as rows of %" PRIu64 " bins may be whole spectra (--n %" PRIu64
                ") or one-sided ones from rfft (--n %" PRIu64 ", or --n %" PRIu64
                " for an odd number of samples)",
                bins, bins, 2 * bins - 2, 2 * bins - 1);
    uint64_t n = parse_count(given, "--n");
    if (n < bins)
        cli_die(EXIT_USAGE, "--n %" PRIu64 " is less than the %" PRIu64 " bins of a row", n, bins);
    return (uint32_t)n;
}

static void knots_complete(Search *search, const Given *given) {
    const Rows *file = &search->templates;
    if (file->named || file->array.type != type_of('f', sizeof(double)) || file->length != 3)
        cli_die(EXIT_USAGE,
                "with --knots, %s must be a file of float64 rows: frequency, amplitude, phase",
                file->label);
    search->knots = (kiln_from_knots_options){
        sizeof search->knots, .knot_count = file->count,
        .starts = indices_parse((ListSpec){given->knots, "--knots", "starts", UINT64_MAX}),
        .spacing = given->spacing, .timeout_ms = search->spectra.timeout_ms};
    refuse_if(search->knots.starts.count < 2,
              "--knots needs each template's first knot, and then the end of the last");
    search->spectra.templates =
        (kiln_rows){0, (uint32_t)search->knots.starts.count - 1, search->segments.length};
}

static void norms_complete(Search *search, const Given *given) {
    Rows *weights = &search->weights;
    search->norms = (kiln_norms_options){
        sizeof search->norms, .factor = given->factor,
        .bands = indices_parse((ListSpec){given->bands, "--bands", "templates", search->count, 1}),
        .timeout_ms = search->spectra.timeout_ms};
    if (!given->weights)
        return;
    rows_read(weights, given->weights, 2);
    if (weights->named || weights->array.type->kind != 'f' ||
        (weights->count != 1 && weights->count != template_pairs(&search->spectra)))
        cli_die(EXIT_USAGE, "--weights: %s must be a file of floats, with one row%s",
                weights->label, search->spectra.zip ? "" : " or one for each segment");
    rows_to_series(weights);
    search->norms.weights_type = rows_sample_type(weights);
}

static uint32_t index_extreme(kiln_indices list, uint32_t absent, bool largest) {
    uint32_t extreme = list.values && list.count ? list.values[0] : absent;
    for (size_t i = 1; list.values && i < list.count; i++)
        extreme = (list.values[i] > extreme) == largest ? list.values[i] : extreme;
    return extreme;
}

/* Converts the files once the bands are known, since only their bins decide how rows are scaled. */
static void spectra_convert(Search *search) {
    kiln_correlate_options *options = &search->spectra;
    Bins any = {index_extreme(options->kmin, 0, false),
                index_extreme(options->kmax, UINT32_MAX, true)};
    Bins every = {index_extreme(options->kmin, 0, true),
                  index_extreme(options->kmax, UINT32_MAX, false)};
    bool knots = search->knots.starts.values;
    Rows *bank = knots || search->templates.named ? NULL : &search->templates;
    Rows *data = search->segments.named ? NULL : &search->segments;
    if (bank)
        rows_measure(bank, data, any, every);
    if (data) {
        rows_measure(data, bank, any, every);
        rows_to_spectra(data);
    }
    if (bank)
        rows_to_spectra(bank);
    options->template_exponents = (kiln_integers){search->templates.exponents, search->count};
    options->segment_exponents =
        (kiln_integers){search->segments.exponents, search->segments.count};
}

static void spectra_complete(kiln *k, Search *search, const Given *given) {
    Rows *templates = &search->templates;
    Rows *segments = &search->segments;
    kiln_correlate_options *options = &search->spectra;
    refuse_if(
        !given->knots && !rows_are_complex(templates) && !rows_are_complex(segments),
        "both files are real, but they must be spectra; --time takes series in the time domain");
    rows_open(k, templates, given->length ? given->length : segments->length, 0);
    rows_open(k, segments, given->length || given->knots ? given->length : templates->length, 0);
    options->templates = (kiln_rows){0, templates->count, templates->length};
    options->segments = (kiln_rows){0, segments->count, segments->length};
    if (given->knots)
        knots_complete(search, given);
    search->count = options->templates.count;
    if (options->zip && search->count != segments->count)
        cli_die(EXIT_USAGE, "--zip needs as many templates as segments, not %u and %u",
                search->count, segments->count);
    options->n = transform_length(search, given->n);
    options->kmin = indices_parse((ListSpec){given->kmin, "--kmin", "templates", search->count, 1});
    options->kmax = indices_parse((ListSpec){given->kmax, "--kmax", "templates", search->count, 1});
    lists_parse(search, given, segments->count, template_pairs(options));
    norms_complete(search, given);
    spectra_convert(search);
    search->length = dense_length(options);
}

static void search_perform(Search *search, const Given *given, const Words *operands) {
    choices_parse(search, given);
    combination_check(search, given);
    rows_read(&search->templates, operands->items[0], search->time ? 3 : 2);
    rows_read(&search->segments, operands->items[1], 2);
    const char *named = search->templates.named ? search->templates.named : search->segments.named;
    CLEANUP(cli_disconnect) kiln *k = cli_connect_near(named);
    named_type_find(k, search, given, &search->templates, &search->segments);
    named_type_find(k, search, given, &search->segments, &search->templates);
    (search->time ? series_complete : spectra_complete)(k, search, given);
    search_run(k, search);
}

#define TEXT(name, letter, target, value, help) \
    { name, letter, OPTION_TEXT, (void *)&(target), value, help }

int correlate_main(int argc, char **argv) {
    CLEANUP(search_free) Search search = {.spectra.size = sizeof search.spectra};
    Given given = {.spacing = 1, .factor = 1};
    const Option options[] = {
        TEXT("n", 'n', given.n, "N", "the transform's length, which spectra need"),
        TEXT("kmin", 0, given.kmin, "LIST", "the band's first bin, per template"),
        TEXT("kmax", 0, given.kmax, "LIST", "the bin after its last"),
        TEXT("start", 0, given.start, "LIST", "the window's first index, per segment"),
        TEXT("stop", 0, given.stop, "LIST", "the index after its last"),
        TEXT("scale", 's', given.scale, "LIST", "a factor, per segment or per pair"),
        {"zip", 0, OPTION_FLAG, &search.spectra.zip, NULL,
         "pair the i-th template with the i-th segment"},
        TEXT("stack", 0, given.stack, "KIND", "power: sum |z|^2 over the segments"),
        TEXT("nonfinite", 0, given.nonfinite, "KIND", "error, or skip the pairs with a NaN"),
        TEXT("by", 0, given.by, "KIND", "compare samples by magnitude or by real part"),
        TEXT("threshold", 't', given.threshold, "LIST",
             "report every sample above it, per template"),
        {"cluster", 'c', OPTION_COUNT, &given.cluster, "SAMPLES",
         "keep only local maxima over this span"},
        TEXT("clustering", 0, given.clustering, "RULE", "blocks or distance"),
        {"max-peaks", 0, OPTION_COUNT, &given.max_peaks, "COUNT", "keep only the loudest"},
        TEXT("output", 0, given.output, "KIND", "max, peaks, complex, power, half or real"),
        {"crop", 0, OPTION_FLAG, &search.spectra.crop, NULL, "a dense row holds just the window"},
        TEXT("out", 'o', search.out, "FILE.npy", "save the result"),
        {"csv", 0, OPTION_FLAG, &search.csv, NULL, "print peaks as CSV"},
        TEXT("knots", 0, given.knots, "LIST",
             "TEMPLATES holds knots, and each template starts here"),
        {"spacing", 0, OPTION_NUMBER, &given.spacing, "X", "with --knots: the bins' spacing"},
        {"normalize", 0, OPTION_FLAG, &search.normalize, NULL,
         "divide by the template's norm; with --time, Pearson's coefficient"},
        TEXT("weights", 0, given.weights, "LIST",
             "of the bins in a norm; with --time, of the channels"),
        {"factor", 0, OPTION_NUMBER, &given.factor, "X", "of the norm, such as 4 * spacing"},
        TEXT("bands", 0, given.bands, "LIST", "add a chi-squared of so many bands, per template"),
        {"time", 0, OPTION_FLAG, &search.time, NULL,
         "the files hold time series, SEGMENTS one for each channel"},
        {"full", 0, OPTION_FLAG, &search.series.full, NULL,
         "with --time: scipy's mode 'full', not 'valid'"},
        TEXT("shifts", 0, given.shifts, "LIST", "with --time: lags, per template and channel"),
        {"length", 0, OPTION_COUNT, &given.length, "SAMPLES", "of a named buffer's rows"},
        TEXT("type", 0, given.type, "TYPE", "with --time: of a named buffer's samples"),
        TEXT("path", 0, given.path, "PATH", "auto, fused, cufft or screen"),
        {"batch", 0, OPTION_COUNT, &search.batch, "COUNT", "templates in one step"},
        {"timeout", 0, OPTION_TIME, &given.timeout_ms, "TIME", "each batch's deadline, such as 2s"},
        {NULL},
    };
    const Usage usage = {
        "correlate [OPTION]... TEMPLATES SEGMENTS",
        "For each template h and segment s, both spectra, computes\n"
        "    z[j] = scale * sum over k of conj(h[k]) * s[k] * exp(2 pi i j k / n)\n"
        "and prints each pair's largest |z|. TEMPLATES and SEGMENTS are .npy files of one row or\n"
        "several, or named buffers as @NAME. A LIST is one number, several with commas, or a\n"
        ".npy file.",
        options, 2, 2};
    CLEANUP(words_free) Words operands = options_parse(&usage, argc, argv);
    search_perform(&search, &given, &operands);
    return EXIT_OK;
}
