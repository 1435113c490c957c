/*
 * One process of a benchmark: `bench-direct TRIAL MS AMOUNT`, and likewise bench-client. A timed
 * trial sets itself up, prints "ready", starts when its input closes, runs for MS milliseconds,
 * checks what the device computed, and prints its figures on one line.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/cli/load_histogram.h"
#include "tests/bench/side.h"

typedef struct {
    uint64_t duration, amount, start;
    SideBuffer sum;
    uint64_t expected, launches;
} Trial;

static void trial_start(Trial *trial) {
    side_sync();
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
    trial->start = now_ns();
}

static bool trial_is_over(const Trial *trial, uint64_t now) {
    return now - trial->start >= trial->duration;
}

static double trial_rate(const Trial *trial, uint64_t count) {
    return (double)count * 1e9 / (double)(now_ns() - trial->start);
}

static void sum_begin(Trial *trial) {
    trial->sum = side_alloc(sizeof trial->expected);
    trial->expected = now_ns();
    side_launch(KERNEL_MIX, trial->sum, 0, trial->expected);
}

static void sum_mix(Trial *trial) {
    side_launch(KERNEL_MIX, trial->sum, 3, ++trial->launches);
    trial->expected = trial->expected * 3 + trial->launches;
}

static void sum_check(const Trial *trial) {
    uint64_t sum = 0;
    side_read(trial->sum, &sum, sizeof sum);
    if (sum != trial->expected)
        errx(1, "wrong result after %" PRIu64 " launches: %" PRIu64 ", not %" PRIu64,
             trial->launches, sum, trial->expected);
}

/* Nothing beyond what main does for every trial: the whole short process. */
static void run_job(Trial *trial) {
    (void)trial;
}

/* A short process that also gives memory of both kinds back, which can stall a context. */
static void run_visit(Trial *trial) {
    (void)trial;
    SideBuffer buffer = side_alloc(4 * MIB);
    SidePinned pinned = side_alloc_pinned(MIB);
    side_write_pinned(buffer, pinned, MIB);
    side_free_pinned(pinned);
    side_free(buffer);
}

/* Launch + sync after some to warm up. Prints the rate, and the median and worst in ns. */
static void rounds_time(Trial *trial, void (*launch)(Trial *), uint64_t warm_up) {
    static Histogram times;
    for (uint64_t i = 0; i < warm_up; i++) {
        launch(trial);
        side_sync();
    }
    trial_start(trial);
    uint64_t now = trial->start;
    do {
        uint64_t before = now;
        launch(trial);
        side_sync();
        now = now_ns();
        histogram_add(&times, now - before);
    } while (!trial_is_over(trial, now));
    printf("%f %" PRIu64 " %" PRIu64 "\n", trial_rate(trial, times.count),
           histogram_quantile(&times, 0.5), times.max);
}

/* AMOUNT is the number of rounds to warm up. */
static void run_latency(Trial *trial) {
    rounds_time(trial, sum_mix, trial->amount);
}

static void sum_spin(Trial *trial) {
    side_launch(KERNEL_SPIN, trial->sum, trial->amount, trial->expected = ++trial->launches);
}

/* The same with kernels of AMOUNT cycles. */
static void run_steps(Trial *trial) {
    rounds_time(trial, sum_spin, 10);
}

static void burst(Trial *trial) {
    for (uint64_t i = 0; i < trial->amount; i++)
        sum_mix(trial);
    side_sync();
}

/* A sync after every AMOUNT launches. Prints the rate. */
static void run_pipeline(Trial *trial) {
    burst(trial);
    trial_start(trial);
    uint64_t before = trial->launches;
    do
        burst(trial);
    while (!trial_is_over(trial, now_ns()));
    printf("%f\n", trial_rate(trial, trial->launches - before));
}

/* Prints the rate, which includes whatever the pairs left queued on the device. */
static void run_alloc(Trial *trial) {
    side_free(side_alloc(trial->amount));
    trial_start(trial);
    uint64_t count = 0;
    do {
        side_free(side_alloc(trial->amount));
        count++;
    } while (!trial_is_over(trial, now_ns()));
    side_sync();
    printf("%f\n", trial_rate(trial, count));
}

/* Frees AMOUNT buffers behind a kernel that is still running. Prints the time in ns. */
static void run_frees(Trial *trial) {
    CLEANUP(pointer_free) SideBuffer *buffers = calloc(trial->amount, sizeof *buffers);
    if (!buffers)
        err(1, "calloc");
    side_add_stream();
    for (uint64_t i = 0; i < trial->amount; i++)
        buffers[i] = side_alloc(256);
    trial_start(trial);
    side_launch(KERNEL_SPIN, trial->sum, trial->duration, trial->expected);
    for (uint64_t i = 0; i < trial->amount; i++)
        side_free(buffers[i]);
    side_free(side_alloc(256));
    printf("%" PRIu64 "\n", now_ns() - trial->start);
}

static uint64_t word_at(size_t index, uint64_t seed) {
    return (index + seed) * 0x9e3779b97f4a7c15;
}

/* Sends fresh bytes there and back, and lowers `best` to the two times if they are better. */
static void round_trip(SideBuffer buffer, SidePinned host, bool pinned, size_t size,
                       uint64_t best[2]) {
    uint64_t *words = host.data;
    uint64_t seed = now_ns();
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = word_at(i, seed);
    uint64_t start = now_ns();
    pinned ? side_write_pinned(buffer, host, size) : side_write(buffer, words, size);
    best[0] = min_u64(best[0], now_ns() - start);

    memset(words, 0, size);
    start = now_ns();
    pinned ? side_read_pinned(buffer, host, size) : side_read(buffer, words, size);
    best[1] = min_u64(best[1], now_ns() - start);
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (words[i] != word_at(i, seed))
            errx(1, "a %s copy is wrong at byte %zu", pinned ? "pinned" : "plain",
                 i * sizeof *words);
}

/* Prints the best bytes a second of five rounds: pinned in and out, then plain in and out. */
static void run_copy(Trial *trial) {
    size_t size = trial->amount;
    SideBuffer buffer = side_alloc(size);
    SidePinned pinned = side_alloc_pinned(size);
    CLEANUP(pointer_free) void *plain = malloc(size);
    if (!plain)
        err(1, "malloc");
    trial_start(trial);
    uint64_t best[4] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    for (int round = 0; round < 5; round++) {
        round_trip(buffer, pinned, true, size, best);
        round_trip(buffer, (SidePinned){plain}, false, size, best + 2);
    }
    for (size_t i = 0; i < COUNT_OF(best); i++)
        printf("%f%c", (double)size * 1e9 / (double)best[i], i + 1 < COUNT_OF(best) ? ' ' : '\n');
}

static uint64_t spin_timed(Trial *trial, uint64_t cycles) {
    uint64_t start = now_ns();
    trial->expected = start;
    side_launch(KERNEL_SPIN, trial->sum, cycles, trial->expected);
    side_sync();
    return now_ns() - start;
}

/* One-block kernels of AMOUNT ms, one after the other. Prints the shortest one's time in ns. */
static void run_spin(Trial *trial) {
    const uint64_t probe = 20000000;
    uint64_t best = UINT64_MAX;
    for (int i = 0; i < 4; i++)
        best = min_u64(best, spin_timed(trial, probe));
    uint64_t cycles = probe * trial->amount * NS_PER_MS / best;
    trial_start(trial);
    best = UINT64_MAX;
    do
        best = min_u64(best, spin_timed(trial, cycles));
    while (!trial_is_over(trial, now_ns()));
    printf("%" PRIu64 "\n", best);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(Trial *);
    } trials[] = {{"job", run_job},           {"visit", run_visit}, {"latency", run_latency},
                  {"pipeline", run_pipeline}, {"alloc", run_alloc}, {"copy", run_copy},
                  {"spin", run_spin},         {"frees", run_frees}, {"steps", run_steps}};
    for (size_t i = 0; argc == 4 && i < COUNT_OF(trials); i++) {
        if (strcmp(argv[1], trials[i].name) != 0)
            continue;
        Trial trial = {strtoull(argv[2], NULL, 10) * NS_PER_MS, strtoull(argv[3], NULL, 10)};
        alarm((unsigned)(trial.duration / NS_PER_S) + 40);
        side_open();
        sum_begin(&trial);
        trials[i].run(&trial);
        sum_check(&trial);
        return 0;
    }
    errx(2, "expected job|visit|latency|pipeline|alloc|copy|spin|frees|steps MS AMOUNT");
}
