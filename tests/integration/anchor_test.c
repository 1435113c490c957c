/* Which modules keep their client from moving, judged on the compiler's real PTX. */
#include "daemon/runtime/anchor.h"

#include "tests/integration/fixture.h"

static void check_sources(const char *const *sources, bool anchored) {
    kiln *k = test_connect();
    kiln_compile_options options = {sizeof options, .no_load = true};
    for (; *sources; sources++) {
        kiln_module module;
        void *ptx = NULL;
        size_t size = 0;
        kiln_ok(k, kiln_compile(k, *sources, &options, &module));
        kiln_ok(k, kiln_fetch(k, module, KILN_PTX, &ptx, &size));
        test_defer(free, ptx);
        ArtifactFields artifact = {.ptx = {ptx, size}, .globals.size = 1};
        check(artifact_is_anchored(&artifact) == anchored, "misjudged: %s\n%.*s", *sources,
              (int)size, (char *)ptx);
    }
}

TEST(ordinary_uses_of_globals_leave_a_client_free) {
    check_sources(
        WORDS("__device__ unsigned n; __global__ void f(int *o) { o[atomicAdd(&n, 1u)] = 1; }",
              "__device__ float t[64]; __global__ void f(float *o) { t[threadIdx.x] += *o; }",
              "__device__ int h[64]; __global__ void f(int *o) { atomicAdd(h + *o, 1); }",
              "__constant__ float c[9]; __global__ void f(float *o) { *o = c[threadIdx.x]; }",
              "__device__ volatile int go; __global__ void f() { while (!go) {} }",
              "__device__ int *p; __global__ void f(int *o) { p[0] = 1; p = o; }",
              "__device__ int n; __global__ void f() { printf(\"%d %s\\n\", n++, \"x\"); }",
              "__device__ int n; __global__ void f() { assert(n++ < 3); }",
              "__device__ double n; __global__ void f() { n = sin(n) + sinf(n); }"),
        false);
}

TEST(an_address_that_may_be_stored_anchors_it) {
    check_sources(WORDS("__device__ int n; __global__ void f(int **o) { *o = &n; }",
                        "__device__ int t[9]; __global__ void f(int **o) { *o = t + threadIdx.x; }",
                        "__device__ int n; __global__ void f(size_t *o) { *o = (size_t)&n; }",
                        "__device__ int n; __global__ void f(int **o) { printf(\"x\"); *o = &n; }",
                        "__constant__ int c[9]; __global__ void f(const int **o) { *o = c; }",
                        "__device__ int n; __device__ int *p = &n; __global__ void f() { ++*p; }",
                        "__global__ void f(void **o) { *o = malloc(8); }",
                        "__global__ void f(int **o) { *o = new int; }",
                        "__global__ void f(void (**g)()) { (*g)(); }"),
                  true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_uses_of_globals_leave_a_client_free),
        cmocka_unit_test(an_address_that_may_be_stored_anchors_it),
    };
    return test_main(tests, setup_daemon, NULL);
}
