/* Times correlate at the client against cuFFT in this process, and a radar's loop. */
#include "tests/bench/signal.h"

#include <math.h>
#include <stdio.h>

#include "tests/support/daemon.h"
#include "tests/support/random.h"

static const char USAGE[] =
    "usage: bench-signal [--quick] [ROW...]\n"
    "A ROW is a length such as 1000 or 2^20, or `radar`. --quick tries fewer batch sizes.\n";

static const char *const DEFAULT_ROWS[] = {
    "2^4",    "2^6",     "2^8",     "2^9",   "2^10",   "2^11",   "2^12",    "2^13",
    "2^14",   "2^15",    "2^16",    "2^17",  "2^18",   "2^19",   "2^20",    "2^21",
    "2^22",   "24",      "100",     "1000",  "3072",   "20000",  "48000",   "100000",
    "441000", "1000000", "3000000", "999",   "101000", "130048", "131",     "1517",
    "254",    "4099",    "508",     "20011", "65231",  "65537",  "1000003", "radar"};

enum { ROWS_MAX = 64, REPEATS = 9, TEMPLATES_MAX = 1 << 20, N_MAX = 1 << 22 };
enum { RADAR_SAMPLES = 4096, RADAR_TEMPLATES = 16, RADAR_PULSES = 3000, RADAR_WARMUP = 10 };
enum { RADAR_BYTES = RADAR_SAMPLES * 8 };

typedef struct {
    kiln *k;
    kiln_buffer data, dense, records;
    const kiln_peak *mapped;
    double bandwidth;
    kiln_correlate_options options;
} Bench;

void require_kiln(kiln *k, kiln_code code) {
    if (!code)
        return;
    fprintf(stderr, "bench-signal: %s\n%s", kiln_error(k), kiln_log(k));
    exit(1);
}

static int double_compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_seconds(void (*run)(void *), void *context, unsigned repeats) {
    double times[REPEATS];
    run(context);
    for (unsigned i = 0; i < repeats; i++) {
        uint64_t start = now_ns();
        run(context);
        times[i] = (double)(now_ns() - start) / NS_PER_S;
    }
    qsort(times, repeats, sizeof *times, double_compare);
    return times[repeats / 2];
}

static void correlate_run(void *context) {
    Bench *bench = context;
    kiln_peaks *peaks = NULL;
    require_kiln(bench->k, kiln_correlate(bench->k, &bench->options, &peaks));
    if (!peaks)
        require_kiln(bench->k, kiln_sync(bench->k));
    free(peaks);
}

static double correlate_time(Bench *bench, Problem problem, kiln_output_kind output,
                             kiln_buffer out) {
    bench->options = (kiln_correlate_options){
        sizeof bench->options,
        .n = problem.n,
        .templates = {bench->data, problem.count, problem.length, SEGMENT_BYTES},
        .segments = {bench->data, 1, problem.length},
        .output = output,
        .out = {out}};
    if (output == KILN_OUTPUT_PEAKS) {
        /* A signal-to-noise ratio of 5, which one sample in 270,000 passes. */
        bench->options.threshold = 5 * sqrt(problem.length * 2.0 / 9);
        bench->options.cluster = (uint32_t)min_u64(max_u64(problem.n / 8, 1), 4096);
    }
    return median_seconds(correlate_run, bench, REPEATS);
}

void problem_warm(kiln *k, Problem problem) {
    Bench bench = {k};
    require_kiln(k, kiln_alloc(k, SEGMENT_BYTES, &bench.data));
    correlate_time(&bench, (Problem){problem.n, 0, 1}, KILN_OUTPUT_MAX, 0);
}

static void maxima_compare(const Bench *bench, Problem problem, const float *powers) {
    for (uint32_t i = 0; i < problem.count; i++) {
        kiln_peak peak = bench->mapped[i];
        float power = peak.re * peak.re + peak.im * peak.im;
        if (peak.template_index == i && fabsf(power - powers[i]) <= 1e-4F * powers[i])
            continue;
        fprintf(stderr, "bench-signal: n = %u, template %u: kiln finds %g, cuFFT %g\n", problem.n,
                i, power, powers[i]);
        exit(1);
    }
}

static void row_run(Bench *bench, const char *name, Problem problem, Baseline baseline) {
    double max = correlate_time(bench, problem, KILN_OUTPUT_MAX, bench->records);
    maxima_compare(bench, problem, baseline.powers);
    free(baseline.powers);
    double copied = correlate_time(bench, problem, KILN_OUTPUT_MAX, 0);
    double peaks = correlate_time(bench, problem, KILN_OUTPUT_PEAKS, 0);
    double dense = correlate_time(bench, problem, KILN_OUTPUT_COMPLEX, bench->dense);
    double each = 1e6 / problem.count;
    double best = baseline.max.seconds;
    double bound = 8.0 * problem.length * problem.count / bench->bandwidth;
    printf("| %s | %u | %.4g (%s, %u) | %.4g | %.2fx | %.2fx | %.2fx | %.0f%% | %.4g | %.2fx |\n",
           name, problem.count, best * each, WAY_NAMES[baseline.max.way], baseline.max.batch,
           max * each, best / max, best / copied, best / peaks, 100 * bound / max, dense * each,
           baseline.dense.seconds / dense);
}

static void table_run(Bench *bench, const char *const *names, const Problem *problems, size_t count,
                      bool quick) {
    kiln *k = bench->k;
    uint64_t seed = random_u64();
    kiln_module module = 0;
    const kiln_kernel *fill = NULL;
    require_kiln(k, kiln_alloc(k, DATA_BYTES, &bench->data));
    require_kiln(k, kiln_alloc(k, DENSE_BYTES, &bench->dense));
    require_kiln(k, kiln_alloc_host(k, TEMPLATES_MAX * sizeof(kiln_peak), &bench->records,
                                    (void **)&bench->mapped));
    require_kiln(k, kiln_compile(k, FILL_SOURCE, NULL, &module));
    require_kiln(k, kiln_find_kernel(k, module, "fill", &fill));
    kiln_arg args[] = {KILN_BUFFER(bench->data), KILN_U64(DATA_BYTES / sizeof(float)),
                       KILN_U64(seed)};
    require_kiln(k, kiln_launch(k, fill, kiln_dim1(FILL_BLOCKS), kiln_dim1(FILL_THREADS), args,
                                COUNT_OF(args), NULL));
    require_kiln(k, kiln_sync(k));
    bench->bandwidth = baseline_open(k, seed);
    baseline_prepare(problems, count);
    printf("%s, which copies at %.2f TB/s. Times are in µs a template, and ratios are to cuFFT.\n"
           "`max` leaves its records in a mapped buffer, or returns a copy of them. The bound is\n"
           "the time to read the templates once.\n\n"
           "| n | templates | cuFFT to a maximum (best way, batch) | `max` | ratio | as a copy "
           "| clustered `peaks` | share of bound | `complex` | ratio |\n"
           "| --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |\n",
           kiln_device_info(k)->name, bench->bandwidth / 1e12);
    for (size_t i = 0; i < count; i++)
        row_run(bench, names[i], problems[i], baseline_measure(i, quick));
}

/* Copies a pulse in, transforms it and correlates it; the echo of template 0 must be found. */
static void pulse_run(kiln *k, const float *pulse, kiln_buffer mapped, kiln_buffer samples,
                      kiln_buffer bank) {
    kiln_fft_options fft = {sizeof fft, .shape = {RADAR_SAMPLES}, .input = {samples},
                            .out = {samples}};
    kiln_correlate_options correlate = {sizeof correlate,
                                        .n = RADAR_SAMPLES,
                                        .templates = {bank, RADAR_TEMPLATES, RADAR_SAMPLES},
                                        .segments = {samples, 1, RADAR_SAMPLES},
                                        .scale = KILN_SCALE(1.0F / RADAR_SAMPLES),
                                        .output = KILN_OUTPUT_PEAKS,
                                        .threshold = RADAR_SAMPLES,
                                        .cluster = 64};
    kiln_peaks *peaks = NULL;
    void *staged = NULL;
    if (mapped) {
        require_kiln(k, kiln_map(k, mapped, &staged));
        memcpy(staged, pulse, RADAR_BYTES);
        require_kiln(k, kiln_copy(k, samples, 0, mapped, 0, RADAR_BYTES, 0));
    } else {
        require_kiln(k, kiln_write(k, samples, 0, pulse, RADAR_BYTES));
    }
    require_kiln(k, kiln_fft(k, &fft));
    require_kiln(k, kiln_correlate(k, &correlate, &peaks));
    if (peaks->count != 1 || peaks->records->template_index || peaks->records->index) {
        fprintf(stderr, "bench-signal: the radar found %zu peaks, not its echo\n", peaks->count);
        exit(1);
    }
    free(peaks);
}

static void radar_run(kiln *k, unsigned pulses, bool through_mapping) {
    static float waves[RADAR_TEMPLATES * RADAR_SAMPLES * 2];
    static double times[RADAR_PULSES];
    for (size_t i = 0; i < COUNT_OF(waves); i++)
        waves[i] = (float)random_normal();
    kiln_buffer samples = 0;
    kiln_buffer bank = 0;
    kiln_buffer mapped = 0;
    require_kiln(k, kiln_alloc(k, RADAR_BYTES, &samples));
    if (through_mapping)
        require_kiln(k, kiln_alloc_host(k, RADAR_BYTES, &mapped, &(void *){NULL}));
    require_kiln(k, kiln_alloc(k, sizeof waves, &bank));
    require_kiln(k, kiln_write(k, bank, 0, waves, sizeof waves));
    kiln_fft_options fft = {sizeof fft, .shape = {RADAR_SAMPLES}, .batch = RADAR_TEMPLATES,
                            .input = {bank}, .out = {bank}};
    require_kiln(k, kiln_fft(k, &fft));
    for (unsigned i = 0; i < RADAR_WARMUP; i++)
        pulse_run(k, waves, mapped, samples, bank);
    uint64_t first = now_ns();
    for (unsigned i = 0; i < pulses; i++) {
        uint64_t due = first + (i + 1) * NS_PER_MS;
        struct timespec wake = {(time_t)(due / NS_PER_S), (long)(due % NS_PER_S)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        uint64_t start = now_ns();
        pulse_run(k, waves, mapped, samples, bank);
        times[i] = (double)(now_ns() - start) / NS_PER_US;
    }
    qsort(times, pulses, sizeof *times, double_compare);
    printf("Radar loop (%s, `fft`, `correlate` with %d templates to peaks; %d samples, 1,000 times "
           "a second): %.0f µs at the median, %.0f µs at p99 of %u.\n\n",
           mapped ? "`copy` from a mapped buffer" : "`write`", RADAR_TEMPLATES, RADAR_SAMPLES,
           times[pulses / 2], times[pulses * 99 / 100], pulses);
}

/* At least 1 GiB of templates, or as many as one request returns; 512 of them at 2^20. */
static bool problem_parse(const char *name, Problem *problem) {
    bool power = !strncmp(name, "2^", 2);
    char *end = NULL;
    uint64_t n = strtoull(name + (power ? 2 : 0), &end, 10);
    if (power)
        n = (uint64_t)1 << min_u64(n, 63);
    if (*end || n < 2 || n > N_MAX)
        return false;
    *problem = (Problem){(uint32_t)n, (uint32_t)n / 2 + 1, n == 1 << 20 ? 512 : 1};
    while (problem->count < TEMPLATES_MAX && 8ULL * problem->length * problem->count < GIB)
        problem->count *= 2;
    return true;
}

int main(int argc, char **argv) {
    bool quick = argc > 1 && !strcmp(argv[1], "--quick");
    size_t given = (size_t)argc - 1 - quick;
    const char *const *rows = given ? (const char *const *)argv + 1 + quick : DEFAULT_ROWS;
    const char *names[ROWS_MAX];
    Problem problems[ROWS_MAX];
    size_t count = 0;
    bool radar = false;
    for (size_t i = 0; i < (given ? given : COUNT_OF(DEFAULT_ROWS)); i++) {
        if (!strcmp(rows[i], "radar")) {
            radar = true;
        } else if (count < ROWS_MAX && problem_parse(rows[i], &problems[count])) {
            names[count++] = rows[i];
        } else {
            fputs(USAGE, stderr);
            return 2;
        }
    }
    if (count && !test_on_gpu()) {
        puts("bench-signal: skipped the comparison with cuFFT, which needs a GPU");
        count = 0;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    static Daemon daemon;
    Error error = {0};
    Bench bench = {0};
    bool ok = daemon_start(&daemon, NULL, &error);
    if (ok) {
        setenv("KILN_SOCKET", daemon.socket, 1);
        kiln_code code = kiln_connect(&bench.k, NULL);
        require_kiln(bench.k, code);
        ok = daemon_wait_spare(&daemon, &error);
        for (int way = 0; ok && radar && way < 2; way++)
            radar_run(bench.k, quick || !test_on_gpu() ? RADAR_PULSES / 3 : RADAR_PULSES, way);
        if (ok && count)
            table_run(&bench, names, problems, count, quick);
        kiln_close(bench.k);
    }
    if (ok && daemon_stop(&daemon, &error))
        return 0;
    fprintf(stderr, "bench-signal: %s\n", error.message);
    return 1;
}
