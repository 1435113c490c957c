/* A client's state is a stored format. The bytes here are version 1's, and must never be edited. */
#include "daemon/common/state.h"

#include "tests/integration/fixture.h"

enum { ENTRIES_AT = 65536, ENTRY_SIZE = 80, VERSION_1_SIZE = ENTRIES_AT + 65536 * ENTRY_SIZE };

#define PART(offset, bytes)          \
    {                                \
        offset, {                    \
            bytes, sizeof(bytes) - 1 \
        }                            \
    }

/* A client with a named host buffer and a module with saved globals, in the midst of a publish. */
static const struct {
    off_t offset;
    Str bytes;
} version_1[] = {
    PART(0, "kiln\0sta\x01\0\0\0\x03\0\0\0"),              /* magic, version, entries */
    PART(16, "\x2a\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0"),      /* received, unsettled, greeting */
    PART(32, "\x09\0\0\0\x01\0\0\0\x07\0\0\0\0\0\0\0"),    /* last id, next serial */
    PART(48, "\0\x20\x51\0\0\0\0\0\x2b\0\0\0\0\0\0\0"),    /* end of the blobs, pending number */
    PART(64, "\x07\0\0\0\0\0\0\0\x0a\0\0\0\x01\0\0\0"),    /* pending serial and id */
    PART(80, "\x01\0\0\0\x02\0\0\0"),                      /* sizes of result and output */
    PART(88, "\0\0\x05\0\0\0\0\0\x21\0\0\0\0\0\0\0"),      /* the publication's handle and slab */
    PART(120, "bank"),                                     /* its name */
    PART(376, "\x04\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0"),     /* zeroings */
    PART(392, "\0\x10\x51\0\0\0\0\0\x50"),                 /* connection */
    PART(4096, "\x80"),                                    /* result */
    PART(32768, "hi"),                                     /* output */
    PART(65536, "\0\0\x05\0\0\0\0\0\0\x01\0\x01\0\x01"),   /* the buffer's handle and flags */
    PART(65560, "\x20\0\0\0\0\0\0\0\0\0\x20\0\0\x24\0\0"), /* its slab and address */
    PART(65576, "\x40\0\0\0\0\0\0\0\x04"),                 /* its size and zeroing */
    PART(65640, "\x63"),                                   /* a free slot's stale slab */
    PART(65696, "\x02\0\x06\0\0\0\0\0\x01\0\0\0\0\0\x01\x01"), /* the module's handle and flags */
    PART(65752, "\0\0\x51\0\0\0\0\0\x18"),                     /* its saved globals */
};

static int fixture_open(void) {
    int fd = test_memfd(VERSION_1_SIZE, 0);
    for (size_t i = 0; i < COUNT_OF(version_1); i++)
        check_int(pwrite(fd, version_1[i].bytes.data, version_1[i].bytes.size, version_1[i].offset),
                  ==, version_1[i].bytes.size);
    return fd;
}

static void slab_add(void *sum, uint64_t slab) {
    *(uint64_t *)sum = *(uint64_t *)sum << 8 | slab;
}

TEST(version_1_is_read_as_it_was_written) {
    Error error = {0};
    int fd = fixture_open();
    StateMemory *m = state_map(fd, &error);
    check_ok(m, &error);
    assert_true(m->entry_count == 3 && m->received == 42 && m->unsettled && !m->greeting);
    assert_true(m->last_id == 9 && m->has_last_id && m->next_serial == 7 &&
                m->blob_end == 0x512000);
    assert_true(m->pending_number == 43 && m->pending_serial == 7 && m->pending_id == 10);
    assert_true(m->pending_is_request && m->result_size == 1 && m->result[0] == '\x80');
    assert_true(m->output_size == 2 && m->output[1] == 'i');
    assert_true(m->publication.handle == 0x50000 && m->publication.slab == 0x21);
    assert_string_equal(m->publication.name, "bank");
    assert_true(m->zeroings_begun == 4 && m->zeroings_done == 3);
    assert_true(m->connection.offset == 0x511000 && m->connection.size == 80);
    const Entry *buffer = &m->entries[0];
    assert_true(buffer->handle == 0x50000 && buffer->type == OBJECT_BUFFER && buffer->kind == 1);
    assert_true(buffer->shared && buffer->visible && !buffer->exportable && !buffer->lost);
    assert_true(buffer->address == 0x240000200000 && buffer->size == 64 && buffer->zeroing == 4);
    const Entry *module = &m->entries[2];
    assert_true(module->type == OBJECT_MODULE && module->loadable && module->has_state);
    assert_true(module->carried.offset == 0x510000 && module->carried.size == 24);
    state_unmap(m);
    uint64_t slabs = 0;
    check_ok(state_visit_slabs(fd, slab_add, &slabs, &error), &error);
    check_int(slabs, ==, 0x2021);
}

TEST(another_version_and_damage_are_refused_by_name) {
    Error error = {0};
    int fd = fixture_open();
    check_int(pwrite(fd, "\x02", 1, 8), ==, 1);
    check_error(state_map(fd, &error), &error, ERR_UNSUPPORTED, "version 2");
    fd = fixture_open();
    check_int(pwrite(fd, "\x01", 1, 15), ==, 1);
    check_error(state_map(fd, &error), &error, ERR_INTERNAL, "damaged");
    check_error(state_map(test_memfd(4096, 0), &error), &error, ERR_INTERNAL, "cut short");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_is_read_as_it_was_written),
        cmocka_unit_test(another_version_and_damage_are_refused_by_name),
    };
    return test_main(tests, NULL, NULL);
}
