/* kiln correlate: from a command line to a checked Search. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "client/cli/search.h"

/* The options that need the inputs' shapes to be understood. */
typedef struct {
    const char *n, *kmin, *kmax, *start, *stop, *scale, *output;
    uint64_t length;
} Given;

static void search_free(Search *search) {
    array_free(&search->templates.array);
    array_free(&search->segments.array);
    PerRow *lists[] = {&search->kmin, &search->kmax, &search->start, &search->stop, &search->scale};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        free(lists[i]->values);
}

static void rows_read(Rows *rows, const char *word) {
    rows->label = word;
    if (*word == '@') {
        rows->named = word + 1;
        return;
    }
    Array *array = &rows->array;
    *array = npy_read(word);
    if (array->rank < 1 || array->rank > 2)
        cli_die(EXIT_USAGE, "%s has %u dimensions; it must be one row, or rows of equal length",
                word, array->rank);
    uint64_t count = array->rank == 2 ? array->shape[0] : 1;
    uint64_t length = array->shape[array->rank - 1];
    if (!count || !length || count > UINT32_MAX || length > UINT32_MAX)
        cli_die(EXIT_USAGE, "%s is %s", word, count && length ? "too large" : "empty");
    rows->count = (uint32_t)count;
    rows->length = (uint32_t)length;
}

/* A named buffer has no shape, so its rows are as long as the user says, or as the other side's. */
static void rows_open(kiln *k, const Search *search, Rows *rows, uint64_t length) {
    if (!rows->named)
        return;
    cli_check(k, kiln_open(k, rows->named, &rows->buffer));
    uint64_t size = kiln_buffer_info(k, rows->buffer)->size;
    if (search->time && rows == &search->segments)
        length = size / search->sample->size;
    if (!length)
        cli_die(EXIT_USAGE, "--length must say how long the rows of %s are", rows->label);
    uint64_t each = length * search->sample->size;
    if (size % each || size / each > UINT32_MAX || length > UINT32_MAX)
        cli_die(EXIT_USAGE,
                "%s holds %" PRIu64 " bytes, which are not rows of %" PRIu64 " %s; see --length",
                rows->label, size, length, search->sample->numpy);
    rows->count = (uint32_t)(size / each);
    rows->length = (uint32_t)length;
}

/* Numbers parted by commas, or a .npy file of them. */
static Array numbers_parse(const char *text, const char *what) {
    if (text_ends_with(text, ".npy")) {
        Array array = npy_read(text);
        if (array.type->kind == 'c')
            cli_die(EXIT_USAGE, "%s: %s must hold real numbers", what, text);
        return array;
    }
    Array array = {type_of('f', sizeof(double)), 1};
    double *values = cli_alloc(strlen(text) + 1, sizeof *values);
    CLEANUP(pointer_free) char *copy = cli_format("%s", text);
    for (char *rest = copy; rest;)
        values[array.shape[0]++] = parse_number(strsep(&rest, ","), what);
    array.data = (char *)values;
    return array;
}

static PerRow indices_parse(const char *text, const char *what, const Rows *rows) {
    if (!text)
        return (PerRow){0};
    CLEANUP(array_free) Array array = numbers_parse(text, what);
    size_t count = array_count(&array);
    if (count != 1 && count != rows->count)
        cli_die(EXIT_USAGE, "%s has %zu values; it needs one, or one for each of the %u rows of %s",
                what, count, rows->count, rows->label);
    uint32_t *values = cli_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        double value = array_value(&array, i, 0);
        if (!(value >= 0 && value <= UINT32_MAX) || value != floor(value))
            cli_die(EXIT_USAGE, "%s: %g is not an index", what, value);
        values[i] = (uint32_t)value;
    }
    return (PerRow){values, count};
}

static PerRow scales_parse(const char *text, const Search *search) {
    if (!text)
        return (PerRow){0};
    CLEANUP(array_free) Array array = numbers_parse(text, "--scale");
    size_t given = array_count(&array);
    size_t segments = search->segments.count;
    size_t pairs = search->templates.count * (search->zip ? 1 : segments);
    if (given != 1 && given != segments && given != pairs)
        cli_die(EXIT_USAGE,
                "--scale has %zu values; it needs one, one for each of the %zu "
                "segments, or one for each of the %zu pairs",
                given, segments, pairs);
    size_t count = given == 1 ? 1 : pairs;
    float *values = cli_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        double value = array_value(&array, i % given, 0);
        if (!(fabs(value) <= FLT_MAX) || (value != 0 && fabs(value) < FLT_MIN))
            cli_die(EXIT_USAGE, "--scale: %g does not fit a float32; rescale the data", value);
        values[i] = (float)value;
    }
    return (PerRow){values, count};
}

/* Numbers that fit a float32 may still vanish in the product, or in the |z|² that peaks compare. */
static void underflow_warn(const Search *search) {
    if (search->templates.named || search->segments.named)
        return;
    double template = array_levels(&search->templates.array).quietest;
    double segment = array_levels(&search->segments.array).quietest;
    const float *scales = search->scale.values;
    double scale = scales ? 0 : 1;
    for (size_t i = 0; scales && i < search->scale.count; i++)
        scale = fmax(scale, fabsf(scales[i]));
    double product = template * segment;
    bool squared = !search_is_dense(search) || search->output == KILN_OUTPUT_POWER;
    if (product > 0 && product < FLT_MIN / FLT_EPSILON)
        cli_warn("templates near %.1e times data near %.1e are flushed to zero, or nearly, in "
                 "float32; rescale the files first",
                 template, segment);
    else if (squared && product * scale > 0 && product * scale < sqrtf(FLT_MIN))
        cli_warn("results near %.1e may be flushed to zero once squared in float32; raise --scale",
                 product * scale);
}

/* Spectra of 2^k + 1 bins are taken to be one-sided, as numpy.fft.rfft leaves them. */
static uint32_t spectrum_length(const Search *search, const char *given) {
    if (given)
        return (uint32_t)parse_count(given, "--n");
    uint32_t bins = (uint32_t)max_u64(search->templates.length, search->segments.length);
    bool one_sided = bins > 3 && bins < INT32_MAX && __builtin_popcount(bins - 1) == 1;
    return one_sided ? 2 * (bins - 1) : bins;
}

static uint32_t series_length(const Search *search) {
    uint32_t signal = search->segments.length;
    uint32_t template = search->templates.length;
    if (search->segments.count != 1)
        cli_die(EXIT_USAGE, "with --time, %s must be one series", search->segments.label);
    if (!search->full && template > signal)
        cli_die(EXIT_USAGE, "the templates, of %u samples, are longer than the series of %u",
                template, signal);
    return search->full ? signal + template - 1 : signal - template + 1;
}

static void output_choose(Search *search, const char *given) {
    static const char *const names[] = {"max", "peaks", "complex", "power", "half", "real"};
    bool thresholded = !isnan(search->threshold);
    search->output = thresholded ? KILN_OUTPUT_PEAKS : KILN_OUTPUT_MAX;
    if (given)
        search->output = parse_choice(given, "--output", names, COUNT_OF(names));
    if (thresholded != (search->output == KILN_OUTPUT_PEAKS))
        cli_die(EXIT_USAGE, "--threshold and '--output peaks' need each other");
    if (search->cluster && !thresholded)
        cli_die(EXIT_USAGE, "--cluster needs a --threshold");
    if (search_is_dense(search) && !search->out)
        cli_die(EXIT_USAGE, "'--output %s' needs --out FILE.npy", given);
    if (search->csv && (search->out || common.json))
        cli_die(EXIT_USAGE, "--csv goes with neither --out nor --json");
    if (search->out)
        output_check(search->out);
    search->threshold = thresholded ? search->threshold : 0;
}

static void domain_check(const Search *search, const Given *given) {
    if (search->time &&
        (search->zip || given->n || given->kmin || given->kmax || given->start || given->stop))
        cli_die(EXIT_USAGE, "--time takes none of --zip, --n, --kmin, --kmax, --start and --stop");
    if (!search->time && (search->full || search->output == KILN_OUTPUT_REAL))
        cli_die(EXIT_USAGE, "--full and '--output real' need --time");
}

/* Spectra are complex. Series are real if every file is, and a named buffer is like the file. */
static void samples_convert(Search *search) {
    Rows *sides[] = {&search->templates, &search->segments};
    bool real = search->time && !(sides[0]->named && sides[1]->named);
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        real = real && (sides[i]->named || sides[i]->array.type->kind != 'c');
    search->sample = type_find(str_from(real ? "f32" : "c64"));
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        if (sides[i]->named)
            continue;
        if (!search->time && sides[i]->array.type->kind != 'c')
            cli_warn("%s is real but taken as a spectrum; time series need --time",
                     sides[i]->label);
        array_narrow(&sides[i]->array, search->sample->name, sides[i]->label);
    }
}

static void search_complete(Search *search, const Given *given) {
    if (search->zip && search->templates.count != search->segments.count)
        cli_die(EXIT_USAGE, "--zip needs as many templates as segments, not %u and %u",
                search->templates.count, search->segments.count);
    search->n = search->time ? series_length(search) : spectrum_length(search, given->n);
    uint64_t bins = max_u64(search->templates.length, search->segments.length);
    if (!search->time && search->n < bins)
        cli_die(EXIT_USAGE, "--n %u is less than the %" PRIu64 " bins of a row", search->n, bins);
    search->kmin = indices_parse(given->kmin, "--kmin", &search->templates);
    search->kmax = indices_parse(given->kmax, "--kmax", &search->templates);
    search->start = indices_parse(given->start, "--start", &search->segments);
    search->stop = indices_parse(given->stop, "--stop", &search->segments);
    search->scale = scales_parse(given->scale, search);
    underflow_warn(search);
}

static void search_perform(Search *search, const Given *given, const Words *operands) {
    output_choose(search, given->output);
    domain_check(search, given);
    Rows *templates = &search->templates;
    Rows *segments = &search->segments;
    rows_read(templates, operands->items[0]);
    rows_read(segments, operands->items[1]);
    samples_convert(search);
    CLEANUP(cli_disconnect)
    kiln *k = cli_connect_near(templates->named ? templates->named : segments->named);
    rows_open(k, search, templates,
              given->length || search->time ? given->length : segments->length);
    rows_open(k, search, segments, given->length ? given->length : templates->length);
    search_complete(search, given);
    search_run(k, search);
}

int correlate_main(int argc, char **argv) {
    CLEANUP(search_free) Search search = {.threshold = NAN};
    Given given = {0};
    const Option options[] = {
        {"n", 'n', OPTION_TEXT, (void *)&given.n, "N",
         "the transform's length; 2^k + 1 bins imply 2^(k+1)"},
        {"kmin", 0, OPTION_TEXT, (void *)&given.kmin, "LIST", "the band's first bin, per template"},
        {"kmax", 0, OPTION_TEXT, (void *)&given.kmax, "LIST", "the bin after its last"},
        {"start", 0, OPTION_TEXT, (void *)&given.start, "LIST",
         "the window's first index, per segment"},
        {"stop", 0, OPTION_TEXT, (void *)&given.stop, "LIST", "the index after its last"},
        {"scale", 's', OPTION_TEXT, (void *)&given.scale, "LIST",
         "a factor, per segment or per pair"},
        {"zip", 0, OPTION_FLAG, &search.zip, NULL, "pair the i-th template with the i-th segment"},
        {"threshold", 't', OPTION_NUMBER, &search.threshold, "X", "report every |z| above X"},
        {"cluster", 'c', OPTION_COUNT, &search.cluster, "SAMPLES",
         "keep only local maxima over this span"},
        {"max-peaks", 0, OPTION_COUNT, &search.max_peaks, "COUNT",
         "keep the loudest; default 1048576"},
        {"output", 0, OPTION_TEXT, (void *)&given.output, "KIND",
         "max, peaks, complex, power, half or real"},
        {"out", 'o', OPTION_TEXT, (void *)&search.out, "FILE.npy", "save the result"},
        {"csv", 0, OPTION_FLAG, &search.csv, NULL, "print peaks as CSV"},
        {"time", 0, OPTION_FLAG, &search.time, NULL,
         "the files hold time series, SEGMENTS just one"},
        {"full", 0, OPTION_FLAG, &search.full, NULL,
         "with --time: scipy's mode 'full', not 'valid'"},
        {"length", 0, OPTION_COUNT, &given.length, "SAMPLES", "of a named buffer's rows"},
        {"batch", 0, OPTION_COUNT, &search.batch, "COUNT", "templates on the device at a time"},
        {"timeout", 0, OPTION_TIME, &search.timeout_ms, "TIME",
         "each batch's deadline, such as 2s"},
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
