/* The rows that time small requests, a thousand a second. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "tests/bench/signal.h"
#include "tests/support/random.h"
#include "tests/support/system.h"

enum { TICKS = 1000, WARMUP = 10 };
enum { RADAR_SAMPLES = 4096, RADAR_TEMPLATES = 16, RADAR_BYTES = RADAR_SAMPLES * 8 };
enum { SEARCH_SAMPLES = 1 << 20, SEARCH_TEMPLATES = 512 };

static const Row ROWS[] = {
    {"radar", "`write`, `fft` and `peaks` for 16 templates of 4,096 samples: the median"},
    {"radar-p99", "the same at the 99th percentile"},
    {"neighbour", "a launch and a sync beside another client's search at 2^20: 99th percentile"},
};

bool latency_parse(const char *name, Row *row) {
    for (size_t i = 0; i < COUNT_OF(ROWS); i++) {
        if (!strcmp(name, ROWS[i].name)) {
            *row = ROWS[i];
            return true;
        }
    }
    return false;
}

/* Calls `run` once a millisecond, and gives that percentile of its times in µs. */
static double ticks_measure(void (*run)(void *), void *context, unsigned percent) {
    static double times[TICKS];
    for (unsigned i = 0; i < WARMUP; i++)
        run(context);
    uint64_t first = now_ns();
    for (unsigned i = 0; i < TICKS; i++) {
        uint64_t due = first + (i + 1) * NS_PER_MS;
        struct timespec wake = timespec_from(due);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        uint64_t start = now_ns();
        run(context);
        times[i] = (double)(now_ns() - start) / NS_PER_US;
    }
    return percentile(times, TICKS, percent);
}

typedef struct {
    kiln *k;
    kiln_buffer samples, bank;
    float waves[RADAR_TEMPLATES * RADAR_SAMPLES * 2];
} Radar;

/* Copies a pulse in, transforms it and correlates it; the echo of template 0 must be found. */
static void pulse_run(void *context) {
    const Radar *radar = context;
    kiln *k = radar->k;
    kiln_buffer samples = radar->samples;
    kiln_fft_options fft = {sizeof fft, .shape = {RADAR_SAMPLES}, .input = {samples},
                            .out = {samples}};
    kiln_correlate_options correlate = {sizeof correlate,
                                        .n = RADAR_SAMPLES,
                                        .templates = {radar->bank, RADAR_TEMPLATES, RADAR_SAMPLES},
                                        .segments = {samples, 1, RADAR_SAMPLES},
                                        .scale = KILN_SCALE(1.0F / RADAR_SAMPLES),
                                        .output = KILN_OUTPUT_PEAKS,
                                        .threshold = RADAR_SAMPLES,
                                        .cluster = 64};
    kiln_peaks *peaks = NULL;
    require_kiln(k, kiln_write(k, samples, 0, radar->waves, RADAR_BYTES));
    require_kiln(k, kiln_fft(k, &fft));
    require_kiln(k, kiln_correlate(k, &correlate, &peaks));
    if (peaks->count != 1 || peaks->records->template_index || peaks->records->index) {
        fprintf(stderr, "bench-signal: the radar found %zu peaks, not its echo\n", peaks->count);
        exit(1);
    }
    free(peaks);
}

static double radar_measure(kiln *k, unsigned percent) {
    static Radar radar;
    radar.k = k;
    for (size_t i = 0; i < COUNT_OF(radar.waves); i++)
        radar.waves[i] = (float)random_normal();
    require_kiln(k, kiln_alloc(k, RADAR_BYTES, &radar.samples));
    require_kiln(k, kiln_alloc(k, sizeof radar.waves, &radar.bank));
    require_kiln(k, kiln_write(k, radar.bank, 0, radar.waves, sizeof radar.waves));
    kiln_fft_options fft = {sizeof fft, .shape = {RADAR_SAMPLES}, .batch = RADAR_TEMPLATES,
                            .input = {radar.bank}, .out = {radar.bank}};
    require_kiln(k, kiln_fft(k, &fft));
    return ticks_measure(pulse_run, &radar, percent);
}

typedef struct {
    Bench *bench;
    atomic_bool stop;
    kiln *k; /* the neighbour's */
    const kiln_kernel *kernel;
} Neighbours;

static void search_once(Bench *bench) {
    uint32_t length = SEARCH_SAMPLES / 2 + 1;
    kiln_correlate_options options = {
        sizeof options, .n = SEARCH_SAMPLES,
        .templates = {bench->data, SEARCH_TEMPLATES, length, SEGMENT_BYTES},
        .segments = {bench->data, 8, length}};
    kiln_peaks *peaks = NULL;
    require_kiln(bench->k, kiln_correlate(bench->k, &options, &peaks));
    free(peaks);
}

static void *search_loop(void *context) {
    Neighbours *neighbours = context;
    while (!neighbours->stop)
        search_once(neighbours->bench);
    return NULL;
}

static void launch_run(void *context) {
    const Neighbours *neighbours = context;
    kiln *k = neighbours->k;
    require_kiln(k, kiln_launch(k, neighbours->kernel, kiln_dim1(1), kiln_dim1(32), NULL, 0, NULL));
    require_kiln(k, kiln_sync(k));
}

static double neighbour_measure(Bench *bench) {
    Neighbours neighbours = {bench, .k = bench_connect()};
    kiln *k = neighbours.k;
    kiln_module module = 0;
    require_kiln(k, kiln_compile(k, "extern \"C\" __global__ void idle() {}", NULL, &module));
    require_kiln(k, kiln_find_kernel(k, module, "idle", &neighbours.kernel));
    launch_run(&neighbours);
    search_once(bench);
    pthread_t searcher;
    if (pthread_create(&searcher, NULL, search_loop, &neighbours))
        exit(1);
    double time = ticks_measure(launch_run, &neighbours, 99);
    neighbours.stop = true;
    pthread_join(searcher, NULL);
    kiln_close(k);
    return time;
}

void latency_measure(Bench *bench, Row *row) {
    if (strcmp(row->name, "neighbour") != 0)
        row->figures[CONTENDER_KILN] =
            radar_measure(bench->k, strcmp(row->name, "radar") ? 99 : 50);
    else if (test_on_gpu())
        row->figures[CONTENDER_KILN] = neighbour_measure(bench);
}
