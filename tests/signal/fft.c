/* The request `fft`, and callbacks there and in `correlate`. */
#include <math.h>

#include "tests/signal/search.h"

typedef struct {
    uint32_t shape[3];
    kiln_fft_type type;
    bool wide, inverse;
    uint32_t batch, gap; /* `gap` samples lie before each row */
} Case;

static void reference_transform(Wide *x, const uint32_t *shape, size_t samples, int sign) {
    size_t stride = samples;
    for (size_t axis = 0; axis < 3 && shape[axis]; axis++) {
        size_t block = stride;
        stride /= shape[axis];
        for (size_t first = 0; first < samples; first += block)
            for (size_t i = 0; i < stride; i++)
                reference_fft(x + first + i, shape[axis], stride, sign);
    }
}

/* How one side of a case lies in memory. It holds the first `kept` of every `last` samples. */
typedef struct {
    size_t parts, part_size, last, kept, samples, stride;
    char *bytes;
    size_t size;
} Layout;

static Layout layout_of(Case is, bool output, size_t samples) {
    bool real = is.type == (output ? KILN_FFT_C2R : KILN_FFT_R2C);
    size_t last = is.shape[is.shape[2] ? 2 : is.shape[1] ? 1 : 0];
    Layout layout = {real ? 1 : 2, is.wide ? 8 : 4, last,
                     real || is.type == KILN_FFT_C2C ? last : last / 2 + 1};
    layout.samples = samples / last * layout.kept;
    layout.stride = layout.samples + is.gap;
    layout.size = is.batch * layout.stride * layout.parts * layout.part_size;
    layout.bytes = memset(test_memory(layout.size), POISON, layout.size);
    return layout;
}

static char *layout_at(const Layout *layout, size_t row, size_t i) {
    return layout->bytes +
           ((row + 1) * layout->stride - layout->samples + i) * layout->parts * layout->part_size;
}

static void layout_put(const Layout *layout, size_t row, const Wide *whole) {
    for (size_t i = 0; i < layout->samples; i++) {
        Wide value = whole[i / layout->kept * layout->last + i % layout->kept];
        Complex narrow = (Complex)value;
        memcpy(layout_at(layout, row, i), layout->part_size == 8 ? (void *)&value : (void *)&narrow,
               layout->parts * layout->part_size);
    }
}

static Wide *layout_get(const Layout *layout, size_t row) {
    Wide *values = test_memory(layout->samples * sizeof *values);
    for (size_t i = 0; i < layout->samples; i++) {
        Complex narrow = 0;
        memcpy(layout->part_size == 8 ? (void *)&values[i] : (void *)&narrow,
               layout_at(layout, row, i), layout->parts * layout->part_size);
        values[i] += narrow;
    }
    return values;
}

static kiln_strided layout_port(const Layout *layout, kiln_buffer buffer, bool with_callback) {
    return (kiln_strided){buffer, (uint64_t)(layout_at(layout, 0, 0) - layout->bytes),
                          with_callback ? 0 : layout->stride};
}

static void case_fill(Case is, size_t samples, const Layout *input, const Layout *output) {
    int sign = is.inverse || is.type == KILN_FFT_C2R ? 1 : -1;
    for (size_t row = 0; row < is.batch; row++) {
        Wide *x = widen(random_samples(samples), samples);
        for (size_t i = 0; is.type != KILN_FFT_C2C && i < samples; i++)
            x[i] = creal(x[i]);
        if (is.type == KILN_FFT_C2R)
            reference_transform(x, is.shape, samples, -1);
        layout_put(input, row, x);
        reference_transform(x, is.shape, samples, sign);
        layout_put(output, row, x);
    }
}

/* The callbacks, if any, must leave the samples as they are. */
static void case_check(kiln *k, Case is, kiln_fft_options options) {
    size_t samples = is.shape[0] * max_u64(is.shape[1], 1) * max_u64(is.shape[2], 1);
    Layout input = layout_of(is, false, samples);
    Layout expected = layout_of(is, true, samples);
    case_fill(is, samples, &input, &expected);
    options.size = sizeof options;
    memcpy(options.shape, is.shape, sizeof is.shape);
    options.type = is.type;
    options.double_precision = is.wide;
    options.inverse = is.inverse;
    options.batch = is.batch;
    options.input = layout_port(&input, test_upload(k, input.bytes, input.size), options.load);
    options.out = layout_port(&expected, poisoned_buffer(k, expected.size), options.store);
    kiln_ok(k, kiln_fft(k, &options));
    Layout got = expected;
    got.bytes = test_download(k, options.out.buffer, got.size);
    char what[96];
    snprintf(what, sizeof what, "%u x %u x %u, type %d, double %d, gap %u", is.shape[0],
             is.shape[1], is.shape[2], is.type, is.wide, is.gap);
    for (size_t row = 0; row < is.batch; row++) {
        check_close(layout_get(&got, row), layout_get(&expected, row), got.samples,
                    is.wide ? 1e-13 : 1e-5, what);
        check(!is.gap || layout_at(&got, row, 0)[-1] == POISON, "%s: wrote between rows", what);
    }
    check_bytes(test_download(k, options.input.buffer, input.size), input.bytes, input.size);
}

TEST(test_every_kind_of_transform) {
    static const uint32_t SHAPES[][3] = {{1}, {256}, {131}, {6, 9}, {3, 4, 10}};
    kiln *k = test_connect();
    for (size_t i = 0; i < COUNT_OF(SHAPES); i++)
        for (unsigned kind = 0; kind < 4; kind++)
            for (unsigned form = 0; form < 4; form++)
                case_check(k,
                           (Case){{SHAPES[i][0], SHAPES[i][1], SHAPES[i][2]},
                                  kind % 3,
                                  form % 2,
                                  kind == 3,
                                  1 + form,
                                  form / 2},
                           (kiln_fft_options){0});
}

TEST(test_in_place) {
    enum { N = 4096, BATCH = 3 };
    kiln *k = test_connect();
    const Complex *x = random_samples(N * BATCH);
    kiln_buffer buffer = test_upload(k, x, N * BATCH * sizeof *x);
    kiln_fft_options options = {
        sizeof options, {N}, .batch = BATCH, .input = {buffer}, .out = {buffer}};
    kiln_ok(k, kiln_fft(k, &options));
    Wide *expected = widen(x, N * BATCH);
    for (size_t row = 0; row < BATCH; row++)
        reference_fft(expected + row * N, N, 1, -1);
    check_close(widen(test_download(k, buffer, N * BATCH * sizeof *x), N * BATCH), expected,
                N * BATCH, 1e-5, "in place");
}

/* One pair of functions does each job that `job` names, so that few plans need linking. */
static const char SOURCE[] =
    "#include <cuda_fp16.h>\n"
    "struct Load { int job; const float2 *h; unsigned n, kmin; };\n"
    "__device__ float2 load(void *input, unsigned long long offset, void *params, void *) {\n"
    "    const Load &p = *(const Load *)params;\n"
    "    unsigned k = offset % p.n;\n"
    "#ifdef KILN_LTO\n"
    "    if (p.job == 3)\n"
    "        return make_float2(1, 0);\n"
    "#endif\n"
    "    if (p.job == 0)\n"
    "        return ((float2 *)input)[offset];\n"
    "    if (p.job == 2 && (k < p.kmin || k > p.n / 2))\n"
    "        return make_float2(0, 0);\n"
    "    float2 h = p.h[offset], s = ((float2 *)input)[k];\n"
    "    return make_float2(h.x * s.x + h.y * s.y, h.x * s.y - h.y * s.x);\n"
    "}\n"
    "struct Store { int job; unsigned n, start, stop; };\n"
    "__device__ void store(void *out, unsigned long long offset, float2 z, void *params, void *) "
    "{\n"
    "    const Store &p = *(const Store *)params;\n"
    "    if (p.job == 0 || (p.job == 1 && offset % p.n >= p.start && offset % p.n < p.stop))\n"
    "        ((float2 *)out)[offset] = z;\n"
    "    if (p.job == 2)\n"
    "        ((float *)out)[offset] = z.x * z.x + z.y * z.y;\n"
    "    if (p.job == 3)\n"
    "        ((__half2 *)out)[offset] = __floats2half2_rn(z.x, z.y);\n"
    "}\n";

enum { LOAD_COPY, LOAD_PRODUCT, LOAD_CUT_OFF, LOADS, LOAD_ONE_IF_LINKED = LOADS };
enum { STORE_COPY, STORE_WINDOW, STORE_POWER, STORE_HALF, STORE_NOTHING, STORES };
enum { BATCH = 3, KMIN = 20, START = 17, STOP = 200 };

static Wide *loaded_transform(int job, const Complex *h, const Complex *s, size_t n) {
    Wide *z = test_memory(BATCH * n * sizeof *z);
    for (size_t i = 0; i < BATCH * n; i++)
        if (job != LOAD_CUT_OFF || (i % n >= KMIN && i % n <= n / 2))
            z[i] = job == LOAD_COPY ? s[i] : conj(h[i]) * s[i % n];
    for (size_t row = 0; row < BATCH; row++)
        reference_fft(z + row * n, n, 1, 1);
    return z;
}

static void stored_check(int job, const void *out, const Wide *z, size_t n, size_t count) {
    Wide *got = test_memory(count * sizeof *got);
    Wide *expected = test_memory(count * sizeof *expected);
    for (size_t i = 0; i < count; i++) {
        const uint16_t *half = (const uint16_t *)out + 2 * i;
        if (job == STORE_NOTHING || (job == STORE_WINDOW && (i % n < START || i % n >= STOP))) {
            check(((const uint64_t *)out)[i] == POISON * 0x0101010101010101U,
                  "store %d wrote sample %zu", job, i);
            continue;
        }
        expected[i] = job == STORE_POWER ? z[i] * conj(z[i]) : z[i];
        got[i] = job == STORE_POWER  ? ((const float *)out)[i]
                 : job == STORE_HALF ? CMPLX(half_value(half[0]), half_value(half[1]))
                                     : ((const Complex *)out)[i];
    }
    char what[64];
    snprintf(what, sizeof what, "store %d at n = %zu", job, n);
    check_close(got, expected, count, job == STORE_HALF ? 1e-3 : 1e-5, what);
}

#define CALLBACK(source, name, ...) \
    (&(kiln_callback){sizeof(kiln_callback), source, name, ARGS(__VA_ARGS__)})
#define STORE(job, n) \
    CALLBACK(SOURCE, "store", KILN_I32(job), KILN_U32(n), KILN_U32(START), KILN_U32(STOP))

static void callbacks_check(Daemon *daemon, kiln *k, uint32_t n, bool separate, bool linked) {
    size_t count = (size_t)BATCH * n;
    const Complex *h = random_samples(count);
    const Complex *s = random_samples(count);
    kiln_buffer templates = test_upload(k, h, count * sizeof *h);
    kiln_fft_options options = {sizeof options,
                                {n},
                                .inverse = true,
                                .batch = BATCH,
                                .input = {test_upload(k, s, count * sizeof *s)},
                                .separate = separate};
    uint64_t built = 0;
    for (int job = 0; job < STORES; job++) {
        options.load = CALLBACK(SOURCE, "load", KILN_I32(job % LOADS), KILN_BUFFER(templates),
                                KILN_U32(n), KILN_U32(KMIN));
        options.store = STORE(job, n);
        options.out.buffer = poisoned_buffer(k, count * sizeof *s);
        kiln_ok(k, kiln_fft(k, &options));
        stored_check(job, test_download(k, options.out.buffer, count * sizeof *s),
                     loaded_transform(job % LOADS, h, s, n), n, count);
        uint64_t now =
            daemon_my_stat(daemon, "counters.plan_builds") + daemon_my_stat(daemon, "cache.misses");
        check(!job || now == built, "new parameters must need no new plan and no compile");
        built = now;
    }
    check_bytes(test_download(k, options.input.buffer, count * sizeof *s), s, count * sizeof *s);
    options.load =
        CALLBACK(SOURCE, "load", KILN_I32(LOAD_ONE_IF_LINKED), KILN_BUFFER(templates), KILN_U32(n));
    options.store = STORE(STORE_COPY, n);
    kiln_ok(k, kiln_fft(k, &options));
    const Complex *sum = test_download(k, options.out.buffer, sizeof *sum);
    check((*sum == n) == linked, "at n = %u the callbacks should%s run within cuFFT", n,
          linked ? "" : " not");
}

/* cuFFT runs the first in one kernel and the second in several, and has no callbacks for 262. */
TEST(test_callbacks) {
    kiln *k = test_connect();
    callbacks_check(*state, k, 1024, false, test_on_gpu());
    callbacks_check(*state, k, 1 << 17, false, test_on_gpu());
    callbacks_check(*state, k, 2 * 131, false, false);
    callbacks_check(*state, k, 1024, true, false);
}

static const char LEGACY_SOURCE[] =
    "#include <cufftXt.h>\n"
    "/* callback_params is filled by the host. */\n"
    "typedef struct { cufftComplex *htilde; unsigned int in_kmin; float gain; } param_t;\n"
    "__constant__ param_t callback_params;\n"
    "__device__ cufftComplex in_call(void *input, size_t offset, void *caller_info, void *shared) "
    "{\n"
    "    cufftComplex r = {0, 0};\n"
    "    if (offset < callback_params.in_kmin)\n"
    "        return r;\n"
    "    cufftComplex s = ((cufftComplex *)input)[offset], h = callback_params.htilde[offset];\n"
    "    r.x = callback_params.gain * (h.x * s.x + h.y * s.y);\n"
    "    r.y = callback_params.gain * (h.x * s.y - h.y * s.x);\n"
    "    return r;\n"
    "}\n"
    "__device__ cufftCallbackLoadC input_callback = in_call;\n";

/* Two clients take turns with one source, each with its own parameters. */
TEST(test_legacy_callback) {
    enum { N = 512 };
    kiln *clients[] = {test_connect(), test_connect()};
    for (uint32_t round = 0; round < 4; round++) {
        kiln *k = clients[round % 2];
        const Complex *h = random_samples(N);
        const Complex *s = random_samples(N);
        kiln_callback *load =
            CALLBACK(LEGACY_SOURCE, "in_call", KILN_BUFFER(test_upload(k, h, N * sizeof *h)),
                     KILN_U32(10 * round), KILN_F32(round + 1));
        load->params_global = "callback_params";
        kiln_fft_options options = {sizeof options,
                                    {N},
                                    .inverse = true,
                                    .input = {test_upload(k, s, N * sizeof *s)},
                                    .out = {poisoned_buffer(k, N * sizeof *s)},
                                    .load = load};
        kiln_ok(k, kiln_fft(k, &options));
        Wide *z = test_memory(N * sizeof *z);
        for (uint32_t bin = 10 * round; bin < N; bin++)
            z[bin] = (round + 1) * conj(h[bin]) * s[bin];
        reference_fft(z, N, 1, 1);
        stored_check(STORE_COPY, test_download(k, options.out.buffer, N * sizeof *s), z, N, N);
    }
}

static const char TYPED_SOURCE[] =
    "template <typename T> __device__ T get(void *from, size_t offset, void *, void *) {\n"
    "    return ((T *)from)[offset];\n"
    "}\n"
    "template <typename T> __device__ void put(void *to, size_t offset, T value, void *, void *) "
    "{\n"
    "    ((T *)to)[offset] = value;\n"
    "}\n";

TEST(test_callbacks_on_real_transforms) {
    kiln *k = test_connect();
    kiln_callback load = {sizeof load, TYPED_SOURCE, "get<float>"};
    kiln_callback store = {sizeof store, TYPED_SOURCE, "put<double>"};
    case_check(k, (Case){{6, 10}, KILN_FFT_R2C, .batch = 2}, (kiln_fft_options){.load = &load});
    case_check(k, (Case){{100}, KILN_FFT_C2R, .wide = true, .batch = 3},
               (kiln_fft_options){.store = &store});
}

/* Seven pairs take two batches, the second padded; offsets run on through both. */
TEST(test_callbacks_in_correlate) {
    enum { N = 1 << 19, PAIRS = 7 };
    kiln *k = test_connect();
    Search search = search_new(k, N, PAIRS, 1, 3000, KILN_PATH_AUTO);
    Wide *z = test_memory((size_t)PAIRS * N * sizeof *z);
    for (size_t pair = 0; pair < PAIRS; pair++)
        reference_fft(memcpy(z + pair * N, search_product(&search, pair), N * sizeof *z), N, 1, 1);
    size_t size = (size_t)(PAIRS + 1) * N * sizeof(Complex);
    search.options.load = CALLBACK(SOURCE, "load", KILN_I32(LOAD_COPY), KILN_U64(0), KILN_U32(N));
    search.options.store = STORE(STORE_COPY, N);
    search.options.output = KILN_OUTPUT_NONE;
    search.options.out.buffer = poisoned_buffer(k, size);
    kiln_ok(k, kiln_correlate(k, &search.options, NULL));
    const Complex *out = test_download(k, search.options.out.buffer, size);
    stored_check(STORE_COPY, out, z, N, (size_t)PAIRS * N);
    stored_check(STORE_NOTHING, out + (size_t)PAIRS * N, z, N, N);

    search = search_new(k, 1000, 3, 2, 1000, KILN_PATH_AUTO);
    search.options.load =
        CALLBACK(SOURCE, "load", KILN_I32(LOAD_COPY), KILN_U64(0), KILN_U32(1000));
    search_check(&search);
}

TEST(test_callback_that_does_not_compile) {
    kiln *k = test_connect(.checked = true);
    kiln_callback load = {sizeof load, "#include <cuda_fp16.h>\n\nint wrong = missing;\n", "load"};
    kiln_fft_options options = {sizeof options, {8}, .out = {test_alloc(k, 64)}, .load = &load};
    kiln_fails(k, kiln_fft(k, &options), KILN_COMPILE_FAILED, "'load'");
    check_text(kiln_log(k), "load(3)", "missing");
}

static int setup(void **state) {
    *state = test_daemon();
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_kind_of_transform),
        cmocka_unit_test(test_in_place),
        cmocka_unit_test(test_callbacks),
        cmocka_unit_test(test_legacy_callback),
        cmocka_unit_test(test_callbacks_on_real_transforms),
        cmocka_unit_test(test_callbacks_in_correlate),
        cmocka_unit_test(test_callback_that_does_not_compile),
    };
    return test_main(tests, setup, NULL);
}
