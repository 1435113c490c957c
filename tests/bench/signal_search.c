/* The rows that time one large request. Each result is checked against cuFFT's, where there is one.
 */
#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "tests/bench/signal.h"

enum { TEMPLATES_MAX = 1 << 20, N_MAX = 1 << 22, REPEATS = 11, CLUSTER_MAX = 4096 };

/* Where the templates lie when the clock starts. */
typedef enum { BANK_DEVICE, BANK_STREAMED, BANK_WRITTEN, BANK_PINNED } BankPlace;

struct Kind {
    const char *name, *description;
    kiln_output_kind output;
    double sigmas;      /* the threshold, in deviations of the real part of noise */
    uint32_t segments;  /* more than one divide the templates among them */
    uint32_t templates; /* if not 1 GiB of them */
    uint32_t narrow;    /* the band has n over this many bins */
    bool mapped, uneven, by_distance;
    BankPlace place;
};

static const Kind KINDS[] = {
    {"max", "`max`, records copied back", KILN_OUTPUT_MAX},
    {"mapped", "`max` into a mapped buffer", KILN_OUTPUT_MAX, .mapped = true},
    {"peaks", "clustered `peaks` at 5.5 σ", KILN_OUTPUT_PEAKS, 5.5},
    {"crowded", "the same at 4 σ", KILN_OUTPUT_PEAKS, 4},
    {"distance", "`peaks` at 5.5 σ, clustered by distance", KILN_OUTPUT_PEAKS, 5.5,
     .by_distance = true},
    {"glitch", "the same at 3 σ, which 1% of the samples pass", KILN_OUTPUT_PEAKS, 3,
     .by_distance = true},
    {"segments", "`peaks` with 8 segments", KILN_OUTPUT_PEAKS, 5.5, 8},
    {"square", "`peaks`, 512 templates by 512 segments", KILN_OUTPUT_PEAKS, 5.5, 512, 512},
    {"bank", "`peaks` with 6 segments and a band for each template", KILN_OUTPUT_PEAKS, 5.5, 6,
     .uneven = true},
    {"band32", "`peaks` in a band of n/32", KILN_OUTPUT_PEAKS, 5.5, .narrow = 32},
    {"band128", "`peaks` in a band of n/128", KILN_OUTPUT_PEAKS, 5.5, .narrow = 128},
    {"host", "`peaks` with the bank in host memory", KILN_OUTPUT_PEAKS, 5.5,
     .place = BANK_STREAMED},
    {"written", "the same by `write` and then `peaks`", KILN_OUTPUT_PEAKS, 5.5,
     .place = BANK_WRITTEN},
    {"pinned", "the same by `copy` from a mapped buffer", KILN_OUTPUT_PEAKS, 5.5,
     .place = BANK_PINNED},
    {"complex", "`complex` rows", KILN_OUTPUT_COMPLEX},
};

void kinds_print(void) {
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        fprintf(stderr, "  %-9s %s\n", KINDS[i].name, KINDS[i].description);
}

/* At least 1 GiB of one-sided templates, or as many as one request returns; 512 of them at 2^20. */
static bool problem_shape(const Kind *kind, uint32_t n, Problem *problem) {
    *problem = (Problem){n, kind->narrow ? n / kind->narrow : n / 2 + 1,
                         n == 1 << 20 && kind->place == BANK_DEVICE ? 512 : 1,
                         kind->segments ? kind->segments : 1};
    while (problem->length && problem->count < TEMPLATES_MAX &&
           8ULL * problem->length * problem->count < GIB)
        problem->count *= 2;
    if (kind->templates)
        problem->count = (uint32_t)min_u64(kind->templates, problem->count);
    return problem->length && 8ULL * problem->length * problem->segments <= SEGMENT_BYTES;
}

bool search_parse(const char *name, Row *row) {
    const char *colon = strchr(name, ':');
    if (!colon)
        return false;
    bool power = !strncmp(colon + 1, "2^", 2);
    char *end = NULL;
    uint64_t n = strtoull(colon + (power ? 3 : 1), &end, 10);
    if (power)
        n = (uint64_t)1 << min_u64(n, 63);
    for (size_t i = 0; i < COUNT_OF(KINDS) && !*end && n >= 2 && n <= N_MAX; i++) {
        if (str_is((Str){name, (size_t)(colon - name)}, KINDS[i].name)) {
            *row = (Row){name, KINDS[i].description, &KINDS[i]};
            return problem_shape(row->kind, (uint32_t)n, &row->problem);
        }
    }
    return false;
}

typedef struct {
    kiln *k;
    kiln_correlate_options options;
    kiln_peaks *peaks;
    uint32_t *bins;
    float *scales;
    void *bank;         /* a copy of the templates in host memory, or */
    kiln_buffer pinned; /* in a mapped buffer */
} Request;

static void request_free(Request *request) {
    free(request->peaks);
    free(request->bins);
    free(request->scales);
    free(request->bank);
    if (request->pinned)
        kiln_free(request->k, request->pinned);
}

/* The deviation of the real part of z, for so many bins that are uniform in a square. */
static double noise_deviation(uint32_t bins) {
    return sqrt(bins * 2.0 / 9);
}

/* As in a search for binary mergers: bands end anywhere from n/8 up, and z is normalised. */
static void request_make_uneven(Request *request, Problem problem) {
    kiln_correlate_options *options = &request->options;
    size_t pairs = (size_t)problem.count * problem.segments;
    uint32_t *bins = request->bins = calloc(2 * (size_t)problem.count, sizeof *bins);
    request->scales = calloc(pairs, sizeof(float));
    for (size_t pair = 0; pair < pairs; pair++) {
        size_t t = pair / problem.segments;
        uint32_t from = bins[t] = problem.n / 128 + (uint32_t)(t % 7);
        uint32_t to = bins[problem.count + t] =
            problem.n / 8 + (uint32_t)(t * 37 % 97) * (problem.n / 256);
        request->scales[pair] = (float)(1 / noise_deviation(to - from));
    }
    options->kmin = (kiln_indices){bins, problem.count};
    options->kmax = (kiln_indices){bins + problem.count, problem.count};
    options->scale = (kiln_scales){request->scales, pairs};
}

static void request_make(Request *request, const Bench *bench, const Row *row) {
    const Kind *kind = row->kind;
    Problem problem = row->problem;
    kiln_correlate_options *options = &request->options;
    *options = (kiln_correlate_options){
        sizeof *options, .n = problem.n,
        .templates = {bench->data, problem.count, problem.length, SEGMENT_BYTES},
        .segments = {bench->data, problem.segments, problem.length}, .output = kind->output};
    if (kind->output == KILN_OUTPUT_COMPLEX || kind->mapped)
        options->out.buffer = kind->mapped ? bench->records : bench->dense;
    if (kind->uneven)
        request_make_uneven(request, problem);
    if (kind->output == KILN_OUTPUT_PEAKS) {
        options->threshold = kind->sigmas * (kind->uneven ? 1 : noise_deviation(problem.length));
        options->clustering = kind->by_distance ? KILN_CLUSTERING_DISTANCE : KILN_CLUSTERING_BLOCKS;
        options->cluster = (uint32_t)min_u64(max_u64(problem.n / 8, 1), CLUSTER_MAX);
    }
}

static size_t bank_size(const Request *request) {
    return 8ULL * request->options.templates.count * request->options.templates.length;
}

static void bank_move(Request *request, BankPlace place) {
    kiln *k = request->k;
    kiln_rows *rows = &request->options.templates;
    void *bank = NULL;
    if (place == BANK_PINNED)
        require_kiln(k, kiln_alloc_host(k, bank_size(request), &request->pinned, &bank));
    else
        bank = request->bank = malloc(bank_size(request));
    require_kiln(k, kiln_read(k, rows->buffer, rows->offset, bank, bank_size(request)));
    if (place == BANK_STREAMED) {
        request->options.host_templates = bank;
        *rows = (kiln_rows){.count = rows->count, .length = rows->length};
    }
}

static void request_run(void *context) {
    Request *request = context;
    kiln *k = request->k;
    kiln_rows rows = request->options.templates;
    if (request->pinned)
        require_kiln(
            k, kiln_copy(k, rows.buffer, rows.offset, request->pinned, 0, bank_size(request), 0));
    else if (request->bank && rows.buffer)
        require_kiln(k, kiln_write(k, rows.buffer, rows.offset, request->bank, bank_size(request)));
    free(request->peaks);
    request->peaks = NULL;
    require_kiln(request->k, kiln_correlate(request->k, &request->options, &request->peaks));
    if (!request->peaks)
        require_kiln(request->k, kiln_sync(request->k));
}

/* A pair's loudest record must be its largest |z|², and it has one if that passes the threshold. */
static void records_compare(const Row *row, const kiln_peak *records, size_t count,
                            double threshold, const float *powers) {
    Problem problem = row->problem;
    size_t next = 0;
    for (size_t pair = 0; pair < (size_t)problem.count * problem.segments; pair++) {
        double power = 0;
        for (; next < count && (size_t)records[next].template_index * problem.segments +
                                       records[next].segment_index ==
                                   pair;
             next++)
            power = fmax(power, pow(records[next].re, 2) + pow(records[next].im, 2));
        double expected = powers[pair];
        if (power > 0 ? fabs(power - expected) <= 1e-4 * expected
                      : expected <= 1.0001 * threshold * threshold)
            continue;
        fprintf(stderr, "bench-signal: %s, pair %zu: kiln finds a power of %g, the baseline %g\n",
                row->name, pair, power, expected);
        exit(1);
    }
}

void search_measure(Bench *bench, Row *row) {
    CLEANUP(request_free) Request request = {bench->k};
    request_make(&request, bench, row);
    BankPlace place = row->kind->place;
    if (place != BANK_DEVICE)
        bank_move(&request, place);
    /* Another build may lack what the row needs. */
    if (bench->foreign && kiln_correlate(bench->k, &request.options, &request.peaks))
        return;
    double each = 1e6 / row->problem.count / row->problem.segments;
    row->figures[CONTENDER_KILN] =
        median_seconds(request_run, &request, place == BANK_DEVICE ? REPEATS : 3) * each;
    if (!row->subject)
        return;
    const Baseline *baseline = baseline_measure(row->subject);
    bool dense = row->kind->output == KILN_OUTPUT_COMPLEX;
    row->figures[CONTENDER_CUFFT] = (dense ? baseline->cufft_dense : baseline->cufft_max) * each;
    row->figures[CONTENDER_CUFFTDX] = dense ? 0 : baseline->cufftdx_max * each;
    if (!dense && baseline->powers)
        records_compare(row, row->kind->mapped ? bench->mapped : request.peaks->records,
                        request.peaks->count, request.options.threshold, baseline->powers);
}

static void data_fill(Bench *bench) {
    kiln *k = bench->k;
    kiln_module module = 0;
    const kiln_kernel *fill = NULL;
    require_kiln(k, kiln_alloc(k, DATA_BYTES, &bench->data));
    require_kiln(k, kiln_alloc(k, DENSE_BYTES, &bench->dense));
    require_kiln(k, kiln_alloc_host(k, TEMPLATES_MAX * sizeof(kiln_peak), &bench->records,
                                    (void **)&bench->mapped));
    require_kiln(k, kiln_compile(k, FILL_SOURCE, NULL, &module));
    require_kiln(k, kiln_find_kernel(k, module, "fill", &fill));
    kiln_arg args[] = {KILN_BUFFER(bench->data), KILN_U64(DATA_BYTES / sizeof(float)),
                       KILN_U64(bench->seed)};
    require_kiln(k, kiln_launch(k, fill, kiln_dim1(FILL_BLOCKS), kiln_dim1(FILL_THREADS), args,
                                COUNT_OF(args), NULL));
    require_kiln(k, kiln_sync(k));
}

/*
 * Has the daemon compile the row's kernels, on a connection of its own. It takes zeros, and just
 * enough of them for the daemon to choose the kernels that it will choose later.
 */
static void *row_warm(void *argument) {
    const Row *row = argument;
    Bench bench = {bench_connect()};
    Row small = *row;
    Problem *problem = &small.problem;
    bool peaks = row->kind->output == KILN_OUTPUT_PEAKS;
    uint64_t samples = peaks ? 1 << 27 : 1 << 22;
    problem->count =
        (uint32_t)min_u64(problem->count, samples / problem->n / problem->segments + 1);
    uint64_t size = (uint64_t)problem->count * problem->n * 8;
    require_kiln(bench.k, kiln_alloc(bench.k, SEGMENT_BYTES + size / 2 + 8ULL * problem->count,
                                     &bench.data));
    require_kiln(bench.k, kiln_alloc(bench.k, peaks ? 1 : 3 * size, &bench.dense));
    bench.records = bench.dense;
    CLEANUP(request_free) Request request = {bench.k};
    request_make(&request, &bench, &small);
    /* What fails here is reported when the row is timed. */
    kiln_correlate(bench.k, &request.options, &request.peaks);
    kiln_sync(bench.k);
    kiln_close(bench.k);
    return NULL;
}

void searches_prepare(Bench *bench, Row *rows, size_t count, bool baselines) {
    data_fill(bench);
    if (baselines)
        baseline_open(bench->k, bench->seed);
    CLEANUP(pointer_free) pthread_t *threads = calloc(count, sizeof *threads);
    for (size_t i = 0; i < count; i++) {
        if (rows[i].kind && pthread_create(&threads[i], NULL, row_warm, &rows[i]))
            exit(1);
        if (rows[i].kind && baselines && !rows[i].kind->uneven &&
            rows[i].kind->place == BANK_DEVICE)
            rows[i].subject = baseline_subject(rows[i].problem);
    }
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind)
            pthread_join(threads[i], NULL);
    if (baselines)
        baseline_await();
}
