/* Every kind of parameter, passed in every way, is echoed bit for bit into host memory. */
#include "tests/integration/fixture.h"

enum { SLOT = 32, ECHO_SIZE = 32768, SCALARS = 17, COMPOUNDS = 7 };

typedef struct {
    const Daemon *daemon;
    kiln *k;
    kiln_module module;
    kiln_buffer out;
    uint8_t *echo;
} Echo;

static int setup(void **state) {
    setup_daemon(state);
    const Daemon *daemon = *state;
    Echo *e = *state = test_memory(sizeof *e);
    e->daemon = daemon;
    kiln *k = e->k = test_connect(.checked = true);
    kiln_compile_options options = {sizeof options,
                                    .names = WORDS("twice<float>", "twice<short>", "take<float2>")};
    void *echo = NULL;
    kiln_ok(k, kiln_compile(k, parameters_source, &options, &e->module));
    kiln_ok(k, kiln_alloc_host(k, ECHO_SIZE, &e->out, &echo));
    e->echo = echo;
    return 0;
}

static void run(const Echo *e, const char *name, const kiln_arg *args, size_t count) {
    memset(e->echo, 0, ECHO_SIZE);
    kiln_ok(e->k, kiln_launch(e->k, test_kernel(e->k, e->module, name), kiln_dim1(1), kiln_dim1(1),
                              args, count, NULL));
    kiln_ok(e->k, kiln_sync(e->k));
}

/* Passes `values`, which follow the output pointer, as bins, as one block and as `void **`. */
static void check_untyped(const Echo *e, const char *name, const Str *values, uint32_t count,
                          const void *expected, size_t expected_size) {
    const kiln_kernel *kernel = test_kernel(e->k, e->module, name);
    check_int(kernel->param_count, ==, count + 1);
    uint64_t address = address_of(e->k, e->out);
    kiln_arg args[SCALARS + 1] = {KILN_BUFFER(e->out)};
    void *pointers[SCALARS + 1] = {&address};
    char *block = memcpy(test_memory(ECHO_SIZE), &address, sizeof address);
    for (uint32_t i = 0; i < count; i++) {
        check_int(kernel->params[i + 1].size, ==, values[i].size);
        args[i + 1] = KILN_BYTES(values[i].data, values[i].size);
        pointers[i + 1] = (void *)values[i].data;
        memcpy(block + kernel->params[i + 1].offset, values[i].data, values[i].size);
    }
    run(e, name, args, count + 1);
    check_bytes(e->echo, expected, expected_size);

    run(e, name, ARGS(KILN_PACKED(block, kernel->params[count].offset + values[count - 1].size)));
    check_bytes(e->echo, expected, expected_size);

    memset(e->echo, 0, ECHO_SIZE);
    kiln_ok(e->k, kiln_launch_params(e->k, kernel, kiln_dim1(1), kiln_dim1(1), pointers, NULL));
    kiln_ok(e->k, kiln_sync(e->k));
    check_bytes(e->echo, expected, expected_size);
}

typedef union {
    bool b;
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t u16;
    int32_t i32;
    uint32_t u32;
    int64_t i64;
    uint64_t u64;
    float f32;
    double f64;
    char slot[SLOT];
} Slot;

static double half_value(uint16_t bits) {
    double magnitude = (1024 + (bits & 1023)) * (double)(1U << (bits >> 10 & 31)) * 0x1p-25;
    return bits >> 15 ? -magnitude : magnitude;
}

TEST(seventeen_scalars_arrive_bit_for_bit) {
    static const size_t sizes[SCALARS] = {1, 1, 4, 1, 1, 2, 2, 4, 4, 8, 8, 8, 8, 8, 2, 4, 8};
    const Echo *e = *state;
    for (unsigned round = 0; round < 20; round++) {
        Slot v[SCALARS];
        Str values[SCALARS];
        memset(v, 0, sizeof v);
        for (size_t i = 0; i < SCALARS; i++) {
            /* All ones, then the lowest of each signed type, then anything. */
            uint64_t bits = round == 0   ? UINT64_MAX
                            : round == 1 ? (uint64_t)1 << (8 * sizes[i] - 1)
                                         : random_u64();
            memcpy(&v[i], &bits, sizes[i]);
            values[i] = (Str){v[i].slot, sizes[i]};
        }
        v[0].b = round % 2;
        v[14].u16 = (uint16_t)((v[14].u16 & 0x83ff) | (1 + random_below(30)) << 10);
        v[15].f32 = round ? (float)random_normal() : 0x1p-149F;
        v[16].f64 = round ? random_normal() : -0.0;
        run(e, "scalars",
            ARGS(KILN_BUFFER(e->out), KILN_BOOL(v[0].b), KILN_I8(v[1].i8), KILN_I32(v[2].i32),
                 KILN_I8(v[3].i8), KILN_U8(v[4].u8), KILN_I16(v[5].i16), KILN_U16(v[6].u16),
                 KILN_I32(v[7].i32), KILN_U32(v[8].u32), KILN_I64(v[9].i64), KILN_U64(v[10].u64),
                 KILN_I64(v[11].i64), KILN_U64(v[12].u64), KILN_U64(v[13].u64),
                 KILN_F16(half_value(v[14].u16)), KILN_F32(v[15].f32), KILN_F64(v[16].f64)));
        check_bytes(e->echo, v, sizeof v);
        check_untyped(e, "scalars", values, SCALARS, v, sizeof v);
    }
}

typedef struct {
    char tag;
    double weight;
    short count;
    uint64_t source;
} Padded;

TEST(enums_vectors_handles_and_structs_arrive) {
    /* Mode, dim3, char3, float4, Handle, Aligned */
    static const size_t sizes[COMPOUNDS - 1] = {2, 12, 3, 16, 8, 16};
    const Echo *e = *state;
    char expected[10][SLOT] = {{0}};
    Str values[COMPOUNDS];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        random_fill(expected[i], sizes[i]);
        values[i] = (Str){expected[i], sizes[i]};
    }
    const uint32_t *words = test_random_memory(8);
    Padded *padded = test_random_memory(sizeof *padded);
    padded->weight = random_normal();
    padded->source = address_of(e->k, test_upload(e->k, words, 8)) + 4;
    values[COMPOUNDS - 1] = (Str){(const char *)padded, sizeof *padded};
    memcpy(expected[6], &padded->tag, sizeof padded->tag);
    memcpy(expected[7], &padded->weight, sizeof padded->weight);
    memcpy(expected[8], &padded->count, sizeof padded->count);
    memcpy(expected[9], &words[1], sizeof words[1]);
    check_untyped(e, "compounds", values, COMPOUNDS, expected, sizeof expected);
}

TEST(parameters_may_total_32764_bytes) {
    Str all = {test_random_memory(32764 - 8), 32764 - 8};
    check_untyped(*state, "largest", &all, 1, all.data, all.size);
}

TEST(a_raw_address_serves_as_a_pointer) {
    const Echo *e = *state;
    run(e, "twice<short>", ARGS(KILN_U64(address_of(e->k, e->out) + 2), KILN_I16(-21)));
    check_bytes(e->echo, ((const int16_t[]){0, -42, 0}), 6);
}

static void refused(const Echo *e, const char *name, const kiln_arg *args, size_t count,
                    const char *reason) {
    kiln_fails(e->k,
               kiln_launch(e->k, test_kernel(e->k, e->module, name), kiln_dim1(1), kiln_dim1(1),
                           args, count, NULL),
               KILN_BAD_ARGUMENT, reason);
}

TEST(no_scalar_is_read_as_another_type) {
    const Echo *e = *state;
    const kiln_arg out = KILN_BUFFER(e->out);
    refused(e, "twice<short>", ARGS(out, KILN_F16(1)), "(short), got f16");
    refused(e, "twice<short>", ARGS(out, KILN_U16(40000)), "40000 is out of range for i16");
    refused(e, "take<float2>", ARGS(out, KILN_F64(3)), "(float2), got f64");
    refused(e, "take<float2>", ARGS(out, KILN_I64(3)), "(float2), got i64");
    refused(e, "take<float2>", ARGS(out, out), "(float2), got a buffer");
    refused(e, "take<float2>", ARGS(KILN_F64(1), KILN_BYTES("12345678", 8)), "expected a pointer");
}

/* JavaScript has only floats, and Lua has one type for maps and arrays and one for text and bytes.
 */
TEST(javascript_and_lua_can_launch) {
    Raw *raw = test_raw_silent(((const Echo *)*state)->daemon);
    raw_ok(raw, "hello", "{version: 1.0}");
    raw_ok(raw, "ping", "[]");
    double module =
        map_f64(raw_ok(raw, "compile", "{source: %s, headers: [], options: {}}",
                       "extern \"C\" __global__ void k(long long *out, long long a, uchar2 b) {"
                       "  *out = a + b.x - b.y; }"
                       "extern \"C\" __global__ void none() {}"),
                "module");
    uint64_t buffer = raw_alloc(raw, 8);
    Value kernel = raw_ok(raw, "kernel", "{module: %f, kernel: k}", module);
    Value out = value_at(kernel, "params.0");
    check(map_bool(out, "pointer") && str_is(map_str(out, "scalar"), "i64") &&
              str_is(map_str(out, "type"), "long long*"),
          "%s", value_show(out));
    raw_ok(raw, "launch", "{module: %f, kernel: none, grid: [1], block: [1], args: {}}", module);
    raw_ok(raw, "launch",
           "{module: %f, kernel: k, grid: [1.0], block: [1], args: [{buffer: %f}, {i64: %f}, ca]}",
           module, (double)buffer, 0x1p40);
    check_int(raw_read_u64(raw, buffer), ==, (1LL << 40) + 2);
}

TEST(cpp_kernels_are_found_by_expression_or_unique_name) {
    const Echo *e = *state;
    run(e, "twice<float>", ARGS(KILN_BUFFER_AT(e->out, 4), KILN_F32(1.25)));
    check_bytes(e->echo, ((const float[]){0, 2.5F}), 8);
    run(e, "search::unique", ARGS(KILN_BUFFER(e->out)));
    check_int(e->echo[0], ==, 3);
    const kiln_kernel *kernel;
    kiln_fails(e->k, kiln_find_kernel(e->k, e->module, "overloaded", &kernel), KILN_BAD_ARGUMENT,
               "overloaded");
    run(e, "_Z10overloadedPi", ARGS(KILN_BUFFER(e->out)));
    check_int(e->echo[0], ==, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seventeen_scalars_arrive_bit_for_bit),
        cmocka_unit_test(enums_vectors_handles_and_structs_arrive),
        cmocka_unit_test(parameters_may_total_32764_bytes),
        cmocka_unit_test(a_raw_address_serves_as_a_pointer),
        cmocka_unit_test(no_scalar_is_read_as_another_type),
        cmocka_unit_test(javascript_and_lua_can_launch),
        cmocka_unit_test(cpp_kernels_are_found_by_expression_or_unique_name),
    };
    return test_main(tests, setup, NULL);
}
