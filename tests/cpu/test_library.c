/* The standard library and cooperative groups. The same assertions hold on a GPU. */
#include <complex.h>
#include <math.h>

#include "tests/support/client.h"

__asm__(".pushsection .rodata\n"
        "library_source: .incbin \"" KILN_TEST_DIR "/library.cu\"\n"
        ".byte 0\n"
        ".popsection");
extern const char library_source[] __attribute__((visibility("hidden")));

enum { THREADS = 128, COLUMNS = 16 };

static kiln *k;
static kiln_module module;

static int setup(void **state) {
    *state = test_daemon(.flags = NULL);
    k = test_connect(.checked = true);
    module = test_compile(k, library_source);
    return 0;
}

static void run(const char *name, uint32_t grid, kiln_dim block, const kiln_arg *args,
                size_t count) {
    kiln_launch_options options = {sizeof options, .shared = 64};
    kiln_ok(k, kiln_launch(k, test_kernel(k, module, name), kiln_dim1(grid), block, args, count,
                           &options));
}

TEST(test_complex_numbers_arrays_and_algorithms) {
    const float complex z[2] = {CMPLXF((float)random_normal(), (float)random_normal())};
    const float x[] = {4, 200, 9};
    kiln_buffer zs = test_upload(k, z, sizeof z);
    kiln_buffer xs = test_upload(k, x, sizeof x);
    run("standard", 1, kiln_dim1(1), ARGS(KILN_BUFFER(zs), KILN_BUFFER(xs)));
    const float complex *got_z = test_download(k, zs, sizeof z);
    const float *got_x = test_download(k, xs, sizeof x);
    double complex w = z[0];
    double complex expected = cexp(w) * conj(w) + w * w + csqrt(w);
    check(cabs(got_z[1] - expected) < 1e-5 * (1 + cabs(cexp(w) * w) + cabs(w * w)), "off by %g",
          cabs(got_z[1] - expected));
    check(got_x[0] == 9 && got_x[1] == 100 && fabs(got_x[2] - sqrt(cabs(w)) - 3) < 1e-5,
          "got %g, %g and %g", got_x[0], got_x[1], got_x[2]);
}

TEST(test_alignas_follows_shared) {
    kiln_buffer out = test_alloc(k, 2 * sizeof(uint64_t));
    run("aligned", 1, kiln_dim1(1), ARGS(KILN_BUFFER(out)));
    const uint64_t *got = test_download(k, out, 2 * sizeof *got);
    check_int(got[0], ==, 0);
    check_int(got[1], ==, 16);
}

static int sum(const int *values, int from, int to) {
    return from < to ? values[from] + sum(values, from + 1, to) : 0;
}

/* What the thread of this rank must write. */
static void row_expect(const int *in, int rank, int *row) {
    int warp = rank / 32 * 32;
    int eight = rank / 8 * 8;
    row[0] = rank ? 0 : sum(in, 0, THREADS);
    row[1] = rank % 16 ? 0 : sum(in, rank, rank + 16);
    row[2] = sum(in, warp, warp + 32);
    row[3] = in[eight];
    row[4] = sum(in, eight, rank + 1);
    row[5] = sum(in, warp, rank);
    row[6] = in[rank % 8 < 5 ? rank + 3 : rank];
    row[7] = in[rank ^ 5];
    row[8] = in[eight + 2];
    for (int i = 0; i < 8; i++) {
        row[3] = in[eight + i] > row[3] ? in[eight + i] : row[3];
        row[9] |= (in[eight + i] & 1) << i;
    }
    row[10] = 100 * (rank / 32) + 10 * (rank % 32 / 8) + 4;
    for (int other = warp; other < warp + 32; other++) {
        bool alike = (in[other] & 1) == (in[rank] & 1);
        row[11] += alike ? in[other] : 0;
        row[12] += alike && other < rank;
    }
    row[13] = rank % 4 == 1 ? rank : 0;
    row[14] = sum(in, rank / 64 * 64, rank / 64 * 64 + 64);
    row[15] = in[rank];
    for (int i = 0; i < 4; i++)
        row[15] = in[rank ^ i] < row[15] ? in[rank ^ i] : row[15];
}

TEST(test_blocks_tiles_and_coalesced_groups) {
    enum { BLOCKS = 2, SIZE = sizeof(int) * BLOCKS * THREADS * COLUMNS };
    int in[THREADS];
    for (int i = 0; i < THREADS; i++)
        in[i] = (int)random_below(2001) - 1000;
    kiln_buffer out = test_alloc(k, SIZE);
    run("groups", BLOCKS, kiln_dim3(16, 4, 2),
        ARGS(KILN_BUFFER(test_upload(k, in, sizeof in)), KILN_BUFFER(out)));
    const int *got = test_download(k, out, SIZE);
    for (int thread = 0; thread < BLOCKS * THREADS; thread++) {
        int row[COLUMNS] = {0};
        row_expect(in, thread % THREADS, row);
        for (int i = 0; i < COLUMNS; i++, got++)
            check(*got == row[i], "result %d of thread %d is %d, not %d", i, thread, *got, row[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_complex_numbers_arrays_and_algorithms),
        cmocka_unit_test(test_alignas_follows_shared),
        cmocka_unit_test(test_blocks_tiles_and_coalesced_groups),
    };
    return test_main(tests, setup, NULL);
}
