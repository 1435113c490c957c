/* The CPU device's cuFFT entries against the definition of the transform. */
#include <complex.h>
#include <math.h>

#include "tests/cpu/module.h"

enum { BATCH = 3, POINTS_MAX = 256, ELEMENTS_MAX = 8192 };

/* Where the elements of one side are, in three dimensions. */
typedef struct {
    bool real, single;
    long long size[3], embed[3], stride, distance;
    void *data;
} Side;

typedef enum { PACKED, IN_PLACE, EMBEDDED } Placement;

static int setup(void **state) {
    module_open();
    *state = module_stream();
    return 0;
}

static long long side_count(const Side *side) {
    return side->size[0] * side->size[1] * side->size[2];
}

static long long side_index(const Side *side, int batch, long long i) {
    long long row = i / side->size[2];
    row = row / side->size[1] * side->embed[1] + row % side->size[1];
    long long at =
        batch * side->distance + (row * side->embed[2] + i % side->size[2]) * side->stride;
    return side->real ? at : 2 * at;
}

static double side_part(const Side *side, long long at) {
    return side->single ? ((float *)side->data)[at] : ((double *)side->data)[at];
}

static void side_put(const Side *side, long long at, double complex value) {
    for (int part = 0; part < (side->real ? 1 : 2); part++) {
        double number = part ? cimag(value) : creal(value);
        if (side->single)
            ((float *)side->data)[at + part] = (float)number;
        else
            ((double *)side->data)[at + part] = number;
    }
}

static Side side_make(const long long n[3], bool real, bool halved, bool single,
                      Placement placement) {
    Side side = {real, single, {n[0], n[1], halved ? n[2] / 2 + 1 : n[2]}, .stride = 1};
    bool loose = placement == EMBEDDED;
    for (int i = 0; i < 3; i++)
        side.embed[i] = side.size[i] + (long long)random_below(loose ? 3 : 1);
    if (real && placement == IN_PLACE)
        side.embed[2] = 2 * (n[2] / 2 + 1);
    side.stride += (long long)random_below(loose ? 3 : 1);
    side.distance = side.size[0] * side.embed[1] * side.embed[2] * side.stride + loose;
    side.data = test_memory(ELEMENTS_MAX * sizeof(double complex));
    return side;
}

static void dft(const long long n[3], const double complex *x, int sign, double complex *y) {
    long long count = n[0] * n[1] * n[2];
    for (long long k = 0; k < count; k++) {
        y[k] = 0;
        for (long long j = 0; j < count; j++) {
            double turns = 0;
            for (long long d = 2, a = j, b = k; d >= 0; a /= n[d], b /= n[d], d--)
                turns += (double)(a * b % n[d]) / (double)n[d];
            y[k] += x[j] * cexp(sign * 2 * M_PI * I * turns);
        }
    }
}

/* Fills one transform's input and gives its full output. C2R's input is a real signal's spectrum.
 */
static void case_make(const long long n[3], const Side *in, const Side *out, int batch, int sign,
                      double complex *expected) {
    double complex x[POINTS_MAX];
    double complex spectrum[POINTS_MAX];
    long long count = n[0] * n[1] * n[2];
    for (long long i = 0; i < count; i++)
        x[i] = random_normal() + (in->real || out->real ? 0 : I * random_normal());
    dft(n, x, out->real ? -1 : sign, spectrum);
    for (long long i = 0; i < count; i++)
        expected[i] = out->real ? (double)count * x[i] : spectrum[i];
    for (long long i = 0; i < side_count(in); i++)
        side_put(in, side_index(in, batch, i),
                 (out->real ? spectrum : x)[i / in->size[2] * n[2] + i % in->size[2]]);
}

static void transform_check(CUstream stream, cufftType type, int rank, Placement placement,
                            int sign) {
    long long n[3] = {1, 1, 1};
    for (int i = 3 - rank; i < 3; i++)
        n[i] = 1 + (long long)random_below(rank == 1 ? 60 : 6);
    bool single = type == CUFFT_C2C || type == CUFFT_R2C || type == CUFFT_C2R;
    bool from_real = type == CUFFT_R2C || type == CUFFT_D2Z;
    bool to_real = type == CUFFT_C2R || type == CUFFT_Z2D;
    Side in = side_make(n, from_real, to_real, single, placement);
    Side out = side_make(n, to_real, from_real, single, placement);
    out.data = placement == IN_PLACE ? in.data : out.data;
    double complex expected[BATCH][POINTS_MAX];
    for (int batch = 0; batch < BATCH; batch++)
        case_make(n, &in, &out, batch, sign, expected[batch]);

    cufftHandle plan;
    size_t work;
    bool loose = placement == EMBEDDED;
    cu_ok(cu.cufftCreate(&plan));
    cu_ok(cu.cufftMakePlanMany64(plan, rank, n + 3 - rank, loose ? in.embed + 3 - rank : NULL,
                                 in.stride, in.distance, loose ? out.embed + 3 - rank : NULL,
                                 out.stride, out.distance, type, BATCH, &work));
    cu_ok(cu.cuStreamSynchronize(NULL));
    cu_ok(cu.cufftSetStream(plan, stream));
    cu_ok(cu.cufftXtExec(plan, in.data, out.data, sign));
    cu_ok(cu.cufftDestroy(plan));
    cu_ok(cu.cuStreamSynchronize(stream));

    for (int batch = 0; batch < BATCH; batch++)
        for (long long i = 0; i < side_count(&out); i++) {
            long long at = side_index(&out, batch, i);
            double complex got = side_part(&out, at) + (to_real ? 0 : I * side_part(&out, at + 1));
            double miss = cabs(got - expected[batch][i / out.size[2] * n[2] + i % out.size[2]]);
            check(miss < (single ? 3e-4 : 1e-10),
                  "type %#x, %lld x %lld x %lld, placement %d: element %lld of %d is off by %g",
                  type, n[0], n[1], n[2], placement, i, batch, miss);
        }
}

TEST(test_every_type_rank_and_placement) {
    static const struct {
        cufftType type;
        int sign;
    } kinds[] = {{CUFFT_C2C, -1}, {CUFFT_C2C, 1},  {CUFFT_Z2Z, -1}, {CUFFT_Z2Z, 1},
                 {CUFFT_R2C, -1}, {CUFFT_D2Z, -1}, {CUFFT_C2R, 1},  {CUFFT_Z2D, 1}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        for (int rank = 1; rank <= 3; rank++)
            for (Placement placement = PACKED; placement <= EMBEDDED; placement++)
                transform_check(*state, kinds[i].type, rank, placement, kinds[i].sign);
}

TEST(test_misuse_is_refused) {
    cufftHandle plan;
    size_t work;
    float data[16];
    cu_ok(cu.cufftCreate(&plan));
    cu_ok(cu.cufftSetAutoAllocation(plan, 0));
    check_int(cu.cufftXtExec(plan, data, data, CUFFT_FORWARD), ==, CUFFT_INVALID_PLAN);
    check_int(cu.cufftMakePlanMany64(plan, 1, &(long long){0}, NULL, 1, 0, NULL, 1, 0, CUFFT_C2C, 1,
                                     &work),
              ==, CUFFT_INVALID_SIZE);
    cu_ok(cu.cufftMakePlanMany64(plan, 1, &(long long){8}, NULL, 1, 0, NULL, 1, 0, CUFFT_C2C, 1,
                                 &work));
    check_int(cu.cufftXtExec(plan, data, data, CUFFT_FORWARD), ==, CUFFT_NO_WORKSPACE);
    cu_ok(cu.cufftDestroy(plan));
    check_int(cu.cufftDestroy(plan), ==, CUFFT_INVALID_PLAN);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_type_rank_and_placement),
                                       cmocka_unit_test(test_misuse_is_refused)};
    return test_main(tests, setup, NULL);
}
