/* Named buffers, which stay resident between one user's clients. */
#include "tests/integration/fixture.h"

static Value listed(kiln *k, const char *name) {
    return value_find_text(test_call(k, "list", "{}"), "names", "name", name);
}

static kiln_buffer open_name(kiln *k, const char *name) {
    kiln_buffer buffer = 0;
    kiln_ok(k, kiln_open(k, name, &buffer));
    return buffer;
}

static void outlives_its_publisher(Daemon *daemon, kiln_memory kind, size_t size) {
    kiln *publisher = test_connect();
    const char *data = test_random_memory(size);
    kiln_buffer beside = test_upload(publisher, "beside", 7);
    kiln_buffer buffer = alloc_or_skip(publisher, size, kind);
    kiln_ok(publisher, kiln_write(publisher, buffer, 0, data, size));
    kiln_ok(publisher, kiln_publish(publisher, buffer, "bank"));
    uint64_t address = address_of(publisher, buffer);
    check_bytes(test_download(publisher, buffer, size), data, size);
    assert_string_equal(test_download(publisher, beside, 7), "beside");
    test_disconnect(publisher);

    for (int isolated = 0; isolated < 2; isolated++) {
        wait_until(daemon_stat(daemon, "devices.0.clients") == 0);
        kiln *k = test_connect(.isolated = isolated);
        kiln_ok(k, kiln_fill(k, alloc_or_skip(k, size, kind), 0, size, "x", 1, 0));
        check_int(map_u64(listed(k, "bank"), "size"), ==, size);
        buffer = open_name(k, "bank");
        const kiln_extent *extent = kiln_buffer_info(k, buffer);
        assert_true(extent->address == address && extent->size == size && extent->kind == kind);
        check_bytes(test_download(k, buffer, size), data, size);
        if (isolated)
            kiln_ok(k, kiln_remove(k, "bank"));
        test_disconnect(k);
    }
}

TEST(a_small_buffer_outlives_its_publisher) {
    outlives_its_publisher(*state, KILN_MEMORY_DEVICE, 1001);
}

TEST(a_large_buffer_outlives_its_publisher) {
    outlives_its_publisher(*state, KILN_MEMORY_DEVICE, 40 * MIB);
}

TEST(a_host_buffer_outlives_its_publisher) {
    outlives_its_publisher(*state, KILN_MEMORY_HOST, 5000);
}

TEST(openers_share_the_bytes_until_the_last_one_closes) {
    kiln *first = test_connect();
    kiln *second = test_connect();
    kiln_buffer own = test_upload(first, "old", 4);
    kiln_ok(first, kiln_publish(first, own, "shared"));
    kiln_buffer opened = open_name(second, "shared");
    kiln_buffer again = open_name(second, "shared");
    check_int(map_u64(listed(first, "shared"), "clients"), >=, 2);
    kiln_ok(second, kiln_write(second, again, 0, "new", 4));
    kiln_ok(second, kiln_free(second, again));
    kiln_ok(second, kiln_sync(second));
    assert_string_equal(test_download(first, own, 4), "new");

    kiln_ok(first, kiln_remove(first, "shared"));
    kiln_ok(first, kiln_free(first, own));
    assert_null(listed(second, "shared"));
    kiln_fails(second, kiln_open(second, "shared", &again), KILN_BAD_ARGUMENT, "shared");
    kiln_ok(first, kiln_publish(first, test_upload(first, "two", 4), "shared"));
    assert_string_equal(test_download(second, opened, 4), "new");
    assert_string_equal(test_download(second, open_name(second, "shared"), 4), "two");
    kiln_ok(second, kiln_remove(second, "shared"));
}

TEST(a_taken_unknown_or_unfit_name_is_refused) {
    kiln *k = test_connect();
    kiln_buffer buffer = test_upload(k, "kept", 5);
    char name[257] = {0};
    memset(name, 'n', 256);
    kiln_fails(k, kiln_publish(k, buffer, name), KILN_BAD_ARGUMENT, "255");
    kiln_fails(k, kiln_publish(k, buffer, ""), KILN_BAD_ARGUMENT, "name");
    kiln_fails(k, kiln_remove(k, "absent"), KILN_BAD_ARGUMENT, "absent");
    kiln_ok(k, kiln_publish(k, test_alloc(k, 8), name + 1));
    kiln_fails(k, kiln_publish(k, buffer, name + 1), KILN_BAD_ARGUMENT, "nnnn");
    assert_string_equal(test_download(k, buffer, 5), "kept");
    check_int(map_u64(listed(k, name + 1), "size"), ==, 8);
    kiln_ok(k, kiln_remove(k, name + 1));
}

TEST(a_name_is_charged_until_it_is_removed) {
    Daemon *daemon = test_daemon(.flags = WORDS("--quota-device-memory", "128MiB"));
    kiln *publisher = test_connect();
    kiln_ok(publisher, kiln_publish(publisher, test_alloc(publisher, 80 * MIB), "large"));
    test_disconnect(publisher);
    wait_until(daemon_stat(daemon, "devices.0.clients") == 0);
    kiln *k = test_connect();
    kiln_buffer buffer;
    kiln_buffer opened = open_name(k, "large");
    kiln_fails(k, kiln_alloc(k, 80 * MIB, &buffer), KILN_QUOTA, "device_memory");
    kiln_ok(k, kiln_remove(k, "large"));
    kiln_fails(k, kiln_alloc(k, 80 * MIB, &buffer), KILN_QUOTA, "device_memory");
    kiln_ok(k, kiln_free(k, opened));
    kiln_ok(k, kiln_alloc(k, 80 * MIB, &buffer));
}

TEST(a_removed_buffer_outlives_every_openers_queued_work) {
    Client *slow = client_open();
    kiln *quick = test_connect();
    const uint64_t *value = test_random_memory(8);
    kiln_buffer own = test_upload(quick, value, 8);
    kiln_ok(quick, kiln_publish(quick, own, "brief"));
    kiln_buffer opened = open_name(slow->k, "brief");
    Hold hold = hold_start(slow, NULL);
    kiln_ok(slow->k, kiln_copy(slow->k, slow->cell, 0, opened, 0, 8, 0));
    kiln_ok(slow->k, kiln_free(slow->k, opened));
    kiln_ok(slow->k, kiln_ping(slow->k));
    kiln_ok(quick, kiln_remove(quick, "brief"));
    kiln_ok(quick, kiln_free(quick, own));
    sleep_ms(300); /* time for the worker to unmap what it takes for unused */
    hold_release(hold);
    check_int(read_u64(slow->k, slow->cell), ==, *value);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_buffer_outlives_its_publisher),
        cmocka_unit_test(a_large_buffer_outlives_its_publisher),
        cmocka_unit_test(a_host_buffer_outlives_its_publisher),
        cmocka_unit_test(openers_share_the_bytes_until_the_last_one_closes),
        cmocka_unit_test(a_taken_unknown_or_unfit_name_is_refused),
        cmocka_unit_test(a_name_is_charged_until_it_is_removed),
        cmocka_unit_test(a_removed_buffer_outlives_every_openers_queued_work),
    };
    return test_main(tests, setup_daemon, NULL);
}
