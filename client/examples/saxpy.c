/* Compile, upload, launch, download. Build with: cc saxpy.c $(pkg-config --cflags --libs kiln) */
#include <kiln.h>
#include <stdio.h>

static const char source[] = "__global__ void saxpy(float a, const float *x, float *y) {"
                             "    y[threadIdx.x] += a * x[threadIdx.x];"
                             "}";

static bool saxpy(kiln *k, float a, const float *x, float *y, uint32_t n) {
    kiln_module module;
    const kiln_kernel *kernel;
    kiln_buffer dx, dy;
    size_t size = n * sizeof *x;
    if (kiln_compile(k, source, NULL, &module) || kiln_find_kernel(k, module, "saxpy", &kernel) ||
        kiln_alloc(k, size, &dx) || kiln_write(k, dx, 0, x, size) || kiln_alloc(k, size, &dy) ||
        kiln_write(k, dy, 0, y, size))
        return false;
    kiln_arg args[] = {KILN_F32(a), KILN_BUFFER(dx), KILN_BUFFER(dy)};
    return !kiln_launch(k, kernel, kiln_dim1(1), kiln_dim1(n), args, 3, NULL) &&
           !kiln_read(k, dy, 0, y, size);
}

int main(void) {
    float x[] = {1, 2, 3}, y[] = {10, 20, 30};
    kiln *k;
    bool ok = !kiln_connect(&k, NULL) && saxpy(k, 2, x, y, 3);
    if (ok)
        printf("%g %g %g\n", y[0], y[1], y[2]);
    else
        fprintf(stderr, "%s\n%s", kiln_error(k), kiln_log(k));
    kiln_close(k);
    return !ok;
}
