/* A new user's first program: it compiles, launches and correlates. */
#include <kiln.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 256, LAG = 42 };

static const char source[] =
    "extern \"C\" __global__ void delay(float2 *rows, int lag) {\n"
    "    float turns = -2.0f * threadIdx.x * blockIdx.x * lag / blockDim.x;\n"
    "    rows[blockIdx.x * blockDim.x + threadIdx.x] = make_float2(cospif(turns), sinpif(turns));\n"
    "}\n";

static void must(const kiln *k, kiln_code code) {
    if (code) {
        fprintf(stderr, "%s\n", kiln_error(k));
        exit(1);
    }
}

int main(void) {
    const size_t row = sizeof(float[2]) * N;
    kiln *k;
    kiln_code connected = kiln_connect(&k, NULL);
    must(k, connected);
    kiln_module module;
    const kiln_kernel *delay;
    kiln_buffer rows;
    must(k, kiln_compile(k, source, NULL, &module));
    must(k, kiln_find_kernel(k, module, "delay", &delay));
    must(k, kiln_alloc(k, 2 * row, &rows));
    const kiln_arg args[] = {KILN_BUFFER(rows), KILN_I32(LAG)};
    must(k, kiln_launch(k, delay, kiln_dim1(2), kiln_dim1(N), args, 2, NULL));

    kiln_correlate_options options = {sizeof options, .n = N, .templates = {rows, 1, N},
                                      .segments = {rows, 1, N, row}};
    kiln_peaks *peaks;
    must(k, kiln_correlate(k, &options, &peaks));
    printf("lag %u\n", peaks->records[0].index);
    free(peaks);
    kiln_close(k);
    return 0;
}
