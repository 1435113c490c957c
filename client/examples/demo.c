/*
 * Finds a chirp buried in noise. A kernel makes a bank of chirps, `fft` takes bank and data to the
 * frequency domain, and `correlate` returns each template's best match. The whole job runs twice,
 * each time on a new connection, to show what the daemon keeps warm.
 */
#include <complex.h>
#include <kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SAMPLES = 1 << 14, CHIRP_SAMPLES = 4096, TEMPLATES = 64, BLOCK = 128 };

static const double amplitude = 0.25; /* against noise of deviation 1 in each part */
static const double first_sweep = 0.5, sweep_step = 0.005; /* in cycles per sample */

static const char source[] =
    "__global__ void chirps(float2 *bank, int stride, int length, double first, double step) {\n"
    "    double rate = (first + step * blockIdx.x) / length;\n"
    "    for (int t = threadIdx.x; t < length; t += blockDim.x) {\n"
    "        float half_turns = fmod(rate * t * t, 2.0);\n"
    "        bank[blockIdx.x * stride + t] = make_float2(cospif(half_turns), sinpif(half_turns));\n"
    "    }\n"
    "}\n";

typedef struct {
    kiln_peak loudest;
    double runner_up; /* the best match of any other template */
    double total_ms, compile_ms, search_ms;
} Outcome;

static double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static void check(kiln *k, kiln_code code) {
    if (!code)
        return;
    fprintf(stderr, "kiln-demo: %s\n%s", kiln_error(k), kiln_log(k));
    kiln_close(k);
    exit(EXIT_FAILURE);
}

static double complex chirp(unsigned template, int t) {
    return cexp(I * M_PI * (first_sweep + sweep_step * template) / CHIRP_SAMPLES * t * t);
}

static void data_make(float complex *data, unsigned template, unsigned lag) {
    for (int t = 0; t < SAMPLES; t++) {
        double radius = sqrt(-2 * log(1 - drand48()));
        data[t] = (float complex)(radius * cexp(2 * M_PI * I * drand48()));
    }
    for (int t = 0; t < CHIRP_SAMPLES; t++)
        data[lag + t] += (float complex)(amplitude * chirp(template, t));
}

static kiln_buffer bank_make(kiln *k, Outcome *outcome) {
    kiln_module module;
    const kiln_kernel *kernel;
    kiln_buffer bank;
    double start = now_ms();
    check(k, kiln_compile(k, source, NULL, &module));
    outcome->compile_ms = now_ms() - start;
    check(k, kiln_find_kernel(k, module, "chirps", &kernel));
    check(k, kiln_alloc(k, sizeof(float complex) * SAMPLES * TEMPLATES, &bank));
    kiln_arg args[] = {KILN_BUFFER(bank), KILN_I32(SAMPLES), KILN_I32(CHIRP_SAMPLES),
                       KILN_F64(first_sweep), KILN_F64(sweep_step)};
    check(k, kiln_launch(k, kernel, kiln_dim1(TEMPLATES), kiln_dim1(BLOCK), args, 5, NULL));
    return bank;
}

static void transform(kiln *k, kiln_buffer rows, uint64_t count) {
    kiln_fft_options fft = {sizeof fft, {SAMPLES}, .batch = count, .input = {rows}, .out = {rows}};
    check(k, kiln_fft(k, &fft));
}

static double magnitude(kiln_peak peak) {
    return hypotf(peak.re, peak.im);
}

static void search(kiln *k, kiln_buffer bank, const float complex *data, Outcome *outcome) {
    kiln_buffer segment;
    check(k, kiln_alloc(k, sizeof *data * SAMPLES, &segment));
    check(k, kiln_write(k, segment, 0, data, sizeof *data * SAMPLES));
    transform(k, bank, TEMPLATES);
    transform(k, segment, 1);
    kiln_correlate_options options = {
        .size = sizeof options,
        .n = SAMPLES,
        .templates = {bank, TEMPLATES, SAMPLES},
        .segments = {segment, 1, SAMPLES},
        .scale = KILN_SCALE(1 / (SAMPLES * sqrtf(CHIRP_SAMPLES))), /* |z| is signal over noise */
    };
    kiln_peaks *peaks;
    check(k, kiln_correlate(k, &options, &peaks));
    for (size_t i = 0; i < peaks->count; i++) {
        kiln_peak peak = peaks->records[i];
        double lesser = fmin(magnitude(peak), magnitude(outcome->loudest));
        outcome->runner_up = fmax(outcome->runner_up, lesser);
        if (magnitude(peak) > magnitude(outcome->loudest))
            outcome->loudest = peak;
    }
    free(peaks);
}

static Outcome job_run(const float complex *data, bool introduce) {
    Outcome outcome = {0};
    double start = now_ms();
    kiln *k;
    kiln_code code = kiln_connect(&k, NULL);
    check(k, code);
    const kiln_device *device = kiln_device_info(k);
    if (introduce)
        printf("Device: %s (%s)\n", device->name, device->kind);
    fflush(stdout);
    kiln_buffer bank = bank_make(k, &outcome);
    double search_start = now_ms();
    search(k, bank, data, &outcome);
    outcome.search_ms = now_ms() - search_start;
    kiln_close(k);
    outcome.total_ms = now_ms() - start;
    return outcome;
}

/* Against the same sum in double precision, in the time domain. */
static bool peak_is_right(kiln_peak peak, const float complex *data, unsigned template,
                          unsigned lag) {
    double complex z = 0;
    for (int t = 0; t < CHIRP_SAMPLES; t++)
        z += conj(chirp(template, t)) * data[lag + t] / sqrt(CHIRP_SAMPLES);
    return peak.template_index == template && peak.index == lag &&
           cabs(peak.re + I * peak.im - z) < 1e-4 * cabs(z);
}

static void times_print(const char *label, Outcome outcome) {
    printf("%s %9.2f ms in all: compile %.2f ms, transform and correlate %.2f ms\n", label,
           outcome.total_ms, outcome.compile_ms, outcome.search_ms);
}

int main(void) {
    static float complex data[SAMPLES];
    srand48(time(NULL));
    unsigned template = (unsigned)(drand48() * TEMPLATES);
    unsigned lag = (unsigned)(drand48() * (SAMPLES - CHIRP_SAMPLES));
    data_make(data, template, lag);

    Outcome cold = job_run(data, true);
    Outcome warm = job_run(data, false);
    printf("Buried chirp %u of %d at sample %u, %.0f dB below the noise\n", template, TEMPLATES,
           lag, -10 * log10(amplitude * amplitude / 2));
    printf("Found  chirp %u of %d at sample %u, signal-to-noise %.1f (next best chirp: %.1f)\n",
           warm.loudest.template_index, TEMPLATES, warm.loudest.index, magnitude(warm.loudest),
           warm.runner_up);
    times_print("Cold:", cold);
    times_print("Warm:", warm);
    bool right = peak_is_right(cold.loudest, data, template, lag) &&
                 peak_is_right(warm.loudest, data, template, lag);
    puts(right ? "Both runs agree with a double-precision sum on the host."
               : "WRONG: the peak differs from a double-precision sum on the host.");
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
