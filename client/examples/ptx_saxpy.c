/* Builds SAXPY as PTX, prints it, and with --run runs it on a GPU. */
#include <kiln.h>
#include <kiln_ptx.h>
#include <stdio.h>
#include <string.h>

/* y[i] += a * x[i], each thread striding over the whole grid. */
static void build_saxpy(kiln_ptx *p) {
    kiln_ptx_kernel(p, "saxpy");
    kiln_ptx_value n = kiln_ptx_param(p, KILN_PTX_U32, "n");
    kiln_ptx_value a = kiln_ptx_param(p, KILN_PTX_F32, "a");
    kiln_ptx_value x = kiln_ptx_param(p, KILN_PTX_U64, "x");
    kiln_ptx_value y = kiln_ptx_param(p, KILN_PTX_U64, "y");

    kiln_ptx_value block = kiln_ptx_special(p, "ntid.x");
    kiln_ptx_value first = kiln_ptx_special(p, "tid.x");
    kiln_ptx_value threads = kiln_ptx_special(p, "nctaid.x");
    kiln_ptx_op(p, "mad.lo", first, kiln_ptx_special(p, "ctaid.x"), block, first);
    kiln_ptx_op(p, "mul.lo", threads, threads, block);

    kiln_ptx_value i = kiln_ptx_loop(p, KILN_PTX_U32, first, n, threads);
    kiln_ptx_value address = kiln_ptx_register(p, KILN_PTX_U64);
    kiln_ptx_value xi = kiln_ptx_register(p, KILN_PTX_F32);
    kiln_ptx_value yi = kiln_ptx_register(p, KILN_PTX_F32);
    kiln_ptx_op(p, "mad.wide", address, i, kiln_ptx_int(sizeof(float)), x);
    kiln_ptx_op(p, "ld.global", xi, kiln_ptx_at(address, 0));
    kiln_ptx_op(p, "mad.wide", address, i, kiln_ptx_int(sizeof(float)), y);
    kiln_ptx_op(p, "ld.global", yi, kiln_ptx_at(address, 0));
    kiln_ptx_op(p, "fma.rn", yi, a, xi, yi);
    kiln_ptx_op(p, "st.global", kiln_ptx_at(address, 0), yi);
    kiln_ptx_end(p);

    kiln_ptx_end(p);
}

static int run_saxpy(const char *ptx) {
    float values[2][4] = {{1, 2, 3, 4}, {10, 20, 30, 40}};
    kiln *k;
    kiln_module module;
    const kiln_kernel *saxpy;
    kiln_buffer xy = 0;
    bool failed = kiln_connect(&k, NULL) || kiln_load(k, ptx, 0, NULL, &module) ||
                  kiln_find_kernel(k, module, "saxpy", &saxpy) ||
                  kiln_alloc(k, sizeof values, &xy) || kiln_write(k, xy, 0, values, sizeof values);
    kiln_arg args[] = {KILN_U32(4), KILN_F32(2), KILN_BUFFER(xy),
                       KILN_BUFFER_AT(xy, sizeof values[0])};
    failed = failed || kiln_launch(k, saxpy, kiln_dim1(1), kiln_dim1(32), args, 4, NULL) ||
             kiln_read(k, xy, 0, values, sizeof values);
    if (failed)
        fprintf(stderr, "%s\n", kiln_error(k));
    else
        printf("%g %g %g %g\n", values[1][0], values[1][1], values[1][2], values[1][3]);
    kiln_close(k);
    return failed;
}

int main(int argc, char **argv) {
    kiln_ptx *p = kiln_ptx_new();
    build_saxpy(p);
    const char *ptx = kiln_ptx_render(p, NULL);
    int status = ptx == NULL;
    if (!ptx)
        fprintf(stderr, "%s\n", kiln_ptx_error(p));
    else if (argc > 1 && strcmp(argv[1], "--run") == 0)
        status = run_saxpy(ptx);
    else
        fputs(ptx, stdout);
    kiln_ptx_free(p);
    return status;
}
