/* libkiln's calls for textures, pitched copies and tensor maps. The Python tests go further. */
#include "tests/integration/fixture.h"

enum { WIDTH = 24, HEIGHT = 10, DEPTH = 4 };

TEST(test_a_block_leaves_its_surroundings_alone) {
    kiln *k = test_connect();
    enum { SIZE = WIDTH * HEIGHT * DEPTH };
    unsigned char *source = test_random_memory(SIZE);
    kiln_region from = {test_upload(k, source, SIZE), WIDTH + 3, WIDTH, HEIGHT};
    kiln_region to = {test_alloc(k, SIZE), .pitch = 7};
    kiln_ok(k, kiln_copy_region(k, &to, &from, kiln_dim3(5, 6, 3), 0));
    unsigned char expected[SIZE] = {0};
    for (int z = 0; z < 3; z++)
        for (int y = 0; y < 6; y++)
            memcpy(&expected[(z * 6 + y) * 7], &source[(z * HEIGHT + y + 1) * WIDTH + 3], 5);
    check_bytes(test_download(k, to.buffer, SIZE), expected, SIZE);

    kiln_ok(k, kiln_copy_region(k, &to, &from, kiln_dim3(5, HEIGHT, DEPTH), 0));
    kiln_fails(k, kiln_sync(k), KILN_BAD_ARGUMENT, "from", "do not fit");
    from.pitch = from.rows = INT32_MAX;
    kiln_ok(k, kiln_copy_region(k, &from, &to, kiln_dim3(5, 6, INT32_MAX), 0));
    kiln_fails(k, kiln_sync(k), KILN_BAD_ARGUMENT, "to", "do not fit");
}

static const char shift_source[] =
    "__global__ void shift(cudaTextureObject_t from, cudaSurfaceObject_t to) {\n"
    "    int x = threadIdx.x, y = blockIdx.x;\n"
    "    surf2Dwrite(tex2D<unsigned>(from, x + 1, y), to, 4 * x, y);\n"
    "}\n";

TEST(test_a_kernel_reads_a_texture_and_writes_a_surface) {
    skip_without_gpu();
    Client *client = client_open();
    kiln *k = client->k;
    kiln_texture_options options = {sizeof options,        "u32",         WIDTH, HEIGHT,
                                    .address = {"border"}, .border = {77}};
    kiln_region from = {0};
    kiln_region to = {0};
    kiln_ok(k, kiln_create_texture(k, &options, &from.texture));
    kiln_ok(k, kiln_create_texture(k, &options, &to.texture));
    uint32_t(*texels)[WIDTH] = test_random_memory(HEIGHT * sizeof *texels);
    kiln_region memory = {test_upload(k, texels, HEIGHT * sizeof *texels)};
    kiln_dim size = kiln_dim3(sizeof *texels, HEIGHT, 1);
    kiln_ok(k, kiln_copy_region(k, &from, &memory, size, 0));
    const kiln_kernel *shift = test_kernel(k, test_compile(k, shift_source), "shift");
    kiln_ok(k, kiln_launch(k, shift, kiln_dim1(HEIGHT), kiln_dim1(WIDTH),
                           ARGS(KILN_TEXTURE(from.texture), KILN_SURFACE(to.texture, 0)), NULL));
    kiln_ok(k, kiln_free(k, from.texture));
    kiln_ok(k, kiln_sync(k));
    client_fault(client);
    kiln_ok(k, kiln_copy_region(k, &memory, &to, size, 0));
    uint32_t(*got)[WIDTH] = test_download(k, memory.buffer, HEIGHT * sizeof *texels);
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            check_int(got[y][x], ==, x + 1 < WIDTH ? texels[y][x + 1] : 77);
}

TEST(test_a_tensor_must_lie_within_its_buffer) {
    kiln *k = test_connect();
    kiln_tensor_options options = {sizeof options, {test_alloc(k, 4096)}, "f32", 2, {32, 32},
                                   {8, 8}};
    kiln_tensor_map map = {0};
    if (test_on_gpu()) {
        kiln_ok(k, kiln_create_tensor_map(k, &options, &map));
        check(memcmp(&map, &(kiln_tensor_map){0}, sizeof map), "the map is empty");
    } else {
        kiln_fails(k, kiln_create_tensor_map(k, &options, &map), KILN_UNSUPPORTED, "tensor maps");
    }
    options.strides[0] = 256;
    kiln_fails(k, kiln_create_tensor_map(k, &options, &map), KILN_BAD_ARGUMENT, "do not fit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_block_leaves_its_surroundings_alone),
        cmocka_unit_test(test_a_kernel_reads_a_texture_and_writes_a_surface),
        cmocka_unit_test(test_a_tensor_must_lie_within_its_buffer),
    };
    return test_main(tests, setup_daemon, NULL);
}
