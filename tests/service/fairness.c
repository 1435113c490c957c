/* After a fault the sound clients keep their place, and no quota keeps anyone from their buffers.
 */
#include <signal.h>

#include "tests/integration/fixture.h"

static bool is_quarantined(Daemon *daemon, kiln *k) {
    uint64_t pid = (uint64_t)worker_of(k);
    return str_is(map_str(value_find_u64(daemon_stats(daemon), "workers", "pid", pid), "role"),
                  "quarantine");
}

TEST(a_sound_client_is_not_quarantined_for_a_neighbours_faults) {
    Daemon *daemon = test_daemon(.flags = WORDS("--spares", "2"));
    Client *sound = client_open();
    for (int round = 0; round < 3; round++) {
        Client *culprit = client_open();
        hold_start(sound, NULL);
        client_fault(culprit);
        test_disconnect(culprit->k);
        kiln_fails(sound->k, kiln_sync(sound->k), KILN_DEVICE_FAULT, "wild_write");
        assert_false(is_quarantined(daemon, sound->k));
    }
}

TEST(a_culprit_that_reconnects_is_kept_from_the_others) {
    Daemon *daemon = test_daemon(.flags = WORDS("--spares", "2"));
    Client *sound = client_open(.name = "sound");
    for (int round = 0; round < 3; round++) {
        Client *culprit = client_open(.name = "culprit");
        check_int(is_quarantined(daemon, culprit->k), ==, round > 0);
        Hold hold = round ? hold_start(sound, NULL) : (Hold){0};
        client_fault(culprit);
        test_disconnect(culprit->k);
        if (round)
            hold_release(hold);
        client_work(sound);
    }
    check_int(worker_of(test_connect(.name = "newcomer")), ==, worker_of(sound->k));
}

TEST(isolated_clients_cannot_take_the_worker_that_a_resume_needs) {
    Daemon *daemon = test_daemon(.flags = WORDS("--quota-workers", "2"));
    Client *clients[] = {client_open(), client_open(.isolated = true)};
    uint64_t models[2] = {0};
    for (int i = 0; i < 2; i++) {
        client_mix(clients[i], &models[i], NULL);
        kiln_ok(clients[i]->k, kiln_sync(clients[i]->k));
        worker_kill(worker_of(clients[i]->k));
    }
    test_raw_isolated(daemon);
    Raw *refused = test_raw_silent(daemon);
    raw_refused(refused, ERR_QUOTA, "workers", "hello", "{version: 1, isolated: true}");
    for (int i = 0; i < 2; i++)
        check_int(read_u64(clients[i]->k, clients[i]->cell), ==, models[i]);
}

static Daemon *daemon_with_settings(char path[PATH_MAX], const char *text) {
    scratch_path(path, "kilnd.conf");
    assert_true(file_put(path, str_from(text)));
    return test_daemon(.flags = WORDS("--config", path));
}

static void daemon_reload(Daemon *daemon, const char *path, const char *text) {
    assert_true(file_put(path, str_from(text)));
    check_int(kill(daemon->pid, SIGHUP), ==, 0);
    wait_until(daemon_log_has(daemon, "reloaded"));
}

TEST(lowered_quotas_keep_no_session_from_its_buffers) {
    char path[PATH_MAX];
    Daemon *daemon = daemon_with_settings(path, "");
    Client *clients[] = {client_open(), client_open(.isolated = true)};
    kiln_buffer buffers[2];
    for (unsigned i = 0; i < 2; i++) {
        buffers[i] = test_alloc(clients[i]->k, 40 * MIB);
        pattern_put(clients[i], KILN_BUFFER(buffers[i]), 40 * MIB, i);
    }
    daemon_reload(daemon, path,
                  "[quota]\ndevice_memory = 1\npinned_memory = 1\nhost_memory = 1\nworkers = 1\n"
                  "connections = 1\nhandles = 1\nslabs = 1\n");
    for (unsigned i = 0; i < 2; i++)
        worker_kill(worker_of(clients[i]->k));
    for (unsigned i = 0; i < 2; i++) {
        const uint32_t *words = test_download(clients[i]->k, buffers[i], 40 * MIB);
        for (uint32_t at = 0; at < 10 * MIB; at += 4099)
            check_int(words[at], ==, at * 2654435761U + i);
        kiln_ok(clients[i]->k, kiln_free(clients[i]->k, buffers[i]));
    }
}

TEST(max_timeout_holds_whatever_the_board_says) {
    char path[PATH_MAX];
    Daemon *daemon = daemon_with_settings(path, "");
    Client *c = client_open();
    hold_start(c, LAUNCH(.timeout_ms = 600000));
    daemon_reload(daemon, path, "[limits]\nmax_timeout = 700ms\n");
    kiln_fails(c->k, kiln_sync(c->k), KILN_TIMEOUT, "700");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_client_is_not_quarantined_for_a_neighbours_faults),
        cmocka_unit_test(a_culprit_that_reconnects_is_kept_from_the_others),
        cmocka_unit_test(isolated_clients_cannot_take_the_worker_that_a_resume_needs),
        cmocka_unit_test(lowered_quotas_keep_no_session_from_its_buffers),
        cmocka_unit_test(max_timeout_holds_whatever_the_board_says),
    };
    return test_main(tests, NULL, NULL);
}
