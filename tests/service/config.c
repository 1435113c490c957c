/* Settings: defaults, the file, flags, and what each mistake is called. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

#include "daemon/supervisor/config/config.h"
#undef fail

#include <cmocka.h>

typedef struct {
    bool ok;
    Config config;
    ConfigAction action;
    Error error;
    char path[32];
} Loaded;

#define LOAD(loaded, text, ...) load(loaded, str_from(text), (const char *[]){__VA_ARGS__, NULL})

static void load(Loaded *loaded, Str text, const char *const *flags) {
    config_free(&loaded->config);
    CLEANUP(fd_close) int fd = memfd_create("kilnd.conf", 0);
    assert_int_equal(write(fd, text.data, text.size), text.size);
    snprintf(loaded->path, sizeof loaded->path, "/proc/self/fd/%d", fd);
    char *argv[16] = {"kilnd", "--config", loaded->path};
    int argc = 3;
    while (*flags)
        argv[argc++] = (char *)*flags++;
    loaded->ok = config_load(&loaded->config, &loaded->action, argc, argv, &loaded->error);
}

static void expect_refusal(const Loaded *loaded, const char *part) {
    if (loaded->ok || !strstr(loaded->error.message, part))
        fail_msg("wanted \"%s\", got \"%s\"", part, loaded->ok ? "success" : loaded->error.message);
}

static void defaults_follow_the_environment(void **state) {
    Loaded *loaded = *state;
    const Config *config = &loaded->config;
    setenv("XDG_RUNTIME_DIR", "/run/user/7", 1);
    setenv("XDG_CACHE_HOME", "relative", 1);
    setenv("HOME", "/home/a", 1);
    unsetenv("CACHE_DIRECTORY");
    LOAD(loaded, "", NULL);
    assert_true(loaded->ok);
    assert_string_equal(config->socket, "/run/user/7/kiln.sock");
    assert_string_equal(config->cache_dir, "/home/a/.cache/kiln");
    assert_int_equal(config->socket_mode, 0600);
    assert_int_equal(config->idle_timeout, 600000);
    assert_int_equal(config->quota[RESOURCE_CACHE_BYTES], GIB);
    assert_int_equal(config->quota[RESOURCE_WORKERS], 3);
    assert_false(config->device.cpu);

    unsetenv("XDG_RUNTIME_DIR");
    setenv("CACHE_DIRECTORY", "/var/cache/kiln", 1);
    LOAD(loaded, "", "--max-timeout", "2s");
    assert_string_equal(config->socket, "/run/kiln/kiln.sock");
    assert_string_equal(config->cache_dir, "/var/cache/kiln");
    assert_int_equal(config->default_timeout, 2000);
}

static void files_from_any_editor_are_read(void **state) {
    Loaded *loaded = *state;
    const Config *config = &loaded->config;
    LOAD(loaded,
         "\xef\xbb\xbf# kiln\r\n[daemon]\r\n  device = cuda:2, 0 # two\r\n  verbose = Yes\r\n"
         "cache_dir = /a#b ; note\r\n\r\n[limits]\r\ndefault_timeout = 1.1 s\r\n"
         "[quota]\ndevice_memory=1.5GiB\npinned_memory = 2GB\n"
         "[warm]\nsource = a.cu\nsource = /b.cu\nfft = 4096\nfft = 1000",
         NULL);
    assert_true(loaded->ok);
    assert_int_equal(config->device.count, 2);
    assert_int_equal(config->device.ordinals[0], 2);
    assert_true(config->verbose);
    assert_string_equal(config->cache_dir, "/a#b");
    assert_int_equal(config->default_timeout, 1100);
    assert_int_equal(config->quota[RESOURCE_DEVICE_MEMORY], 1536 * MIB);
    assert_int_equal(config->quota[RESOURCE_PINNED_MEMORY], 2000000000);
    assert_int_equal(config->warm_source_count, 2);
    assert_string_equal(config->warm_sources[0], "/proc/self/fd/a.cu");
    assert_int_equal(config->warm_ffts[1], 1000);
}

static void paths_are_read_as_a_shell_user_writes_them(void **state) {
    static const char *const cases[][2] = {
        {"~/kc", "/home/a/kc"},
        {"~", "/home/a"},
        {"~root/kc", "/root/kc"},
        {"\"~/my cache\" # note", "/home/a/my cache"},
        {"'/a #1 ;2'", "/a #1 ;2"},
        {"\u201c/a b\u201d", "/a b"},
        {"\"kc\"", "/proc/self/fd/kc"},
        {"$HOME/kc", "/home/a/kc"},
        {"\"/scratch/${USER}_kc\"", "/scratch/a_kc"},
        {"'/$HOME'", "/$HOME"},
        {"/bob's cache # note", "/bob's cache"},
        {"/a/~b", "/a/~b"},
    };
    Loaded *loaded = *state;
    setenv("HOME", "/home/a", 1);
    setenv("USER", "a", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "[daemon]\ncache_dir = %s\r\n[warm]\nsource: %s", cases[i][0],
                 cases[i][0]);
        LOAD(loaded, text, NULL);
        assert_true(loaded->ok);
        assert_string_equal(loaded->config.cache_dir, cases[i][1]);
        assert_string_equal(loaded->config.warm_sources[0], cases[i][1]);
    }
    /* A shell leaves a ~ after = alone, and has already dealt with quotes and variables. */
    LOAD(loaded, "[daemon]\ndevice = \"CPU\"\nspares = '2'\n", "--cache-dir=~/$x");
    assert_true(loaded->ok && loaded->config.device.cpu);
    assert_int_equal(loaded->config.spares, 2);
    assert_string_equal(loaded->config.cache_dir, "/home/a/$x");
}

static void flags_override_the_file(void **state) {
    Loaded *loaded = *state;
    const Config *config = &loaded->config;
    LOAD(loaded, "[daemon]\nspares = 4\nverbose = on\n[quota]\nslabs = 9\n[warm]\nfft = 8\n",
         "--spares=0", "--verbose=no", "--device", "cpu:3", "--warm-fft", "16", "--warm-fft=32",
         "--allow-unconfined", "--check-config");
    assert_true(loaded->ok);
    assert_int_equal(loaded->action, CONFIG_CHECK);
    assert_int_equal(config->spares, 0);
    assert_true(!config->verbose && config->allow_unconfined && config->device.cpu);
    assert_int_equal(config->device.count, 3);
    assert_int_equal(config->quota[RESOURCE_SLABS], 9);
    assert_int_equal(config->warm_fft_count, 2);
    assert_int_equal(config->warm_ffts[0], 16);

    LOAD(loaded, "not a setting", "--help");
    assert_true(loaded->ok && loaded->action == CONFIG_HELP);
}

static void mistakes_in_the_file_name_line_and_key(void **state) {
    static const char *const cases[][2] = {
        {"[daemon]\n\nsparse = 1\n", ":3: sparse: unknown key; [daemon] has socket,"},
        {"[quotas]\nworkers = 1\n", ":2: workers: belongs in [quota], not in [quotas]"},
        {"spares = 1\n", ":1: spares: belongs in [daemon]"},
        {"[daemon]\nspares = 1\nspares = 2\n", ":3: spares: set twice"},
        {"[daemon]\nspares\nspares = x\n", ":2: expected [section] or key = value"},
        {"[daemon\n", ":1: expected [section]"},
        {"[daemon]\nsocket =\n", ":2: socket: expected a path"},
        {"[daemon]\ncache_dir = \"/a\n", ":2: cache_dir: quotes must enclose the whole value"},
        {"[daemon]\ncache_dir = /a/\"b c\"\n", ":2: cache_dir: quotes must enclose"},
        {"[daemon]\ncache_dir = \"\"\n", ":2: cache_dir: expected a path"},
        {"[daemon]\ncache_dir = $KILN_UNSET/kc\n", ":2: cache_dir: $KILN_UNSET is not set"},
        {"[daemon]\ncache_dir = $(pwd)/kc\n", ":2: cache_dir: expected $NAME or ${NAME}"},
        {"[daemon]\ncache_dir = ~no-such-user/kc\n", "no home folder for ~no-such-user"},
        {"[limits]\nidle_timeout = 30\n", ":2: idle_timeout: expected a time with a unit"},
        {"[quota]\nworkers = 0\nslabs = x\n", ":2: workers: 0 is not between 1 and 1024"},
        {"[limits]\ndefault_timeout = 2h\n", "is above max_timeout"},
    };
    Loaded *loaded = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        LOAD(loaded, cases[i][0], NULL);
        expect_refusal(loaded, cases[i][1]);
    }
    load(loaded, (Str){"[\0d\0", 4}, (const char *[]){NULL});
    expect_refusal(loaded, ":1: a NUL byte");
    expect_refusal(loaded, loaded->path);
}

static void mistakes_in_flags_name_the_flag(void **state) {
    static const char *const cases[][2] = {
        {"--sock=a", "unknown option --sock=a"},
        {"--socket", "--socket needs a value"},
        {"--spares=-1", "--spares: expected a whole number"},
        {"--spares=1.5", "--spares: expected a whole number"},
        {"--warm-memory=1e3", "--warm-memory: expected a size"},
        {"--warm-memory=99999999999999999999999", "is not between 0 and 1024TiB"},
        {"--quota-device-memory=0.4", "too small"},
        {"--socket-mode=0888", "--socket-mode: expected octal"},
        {"--device=cuda:1,1", "--device: expected cuda"},
        {"--device=cpu:17", "--device: expected cuda"},
        {"--warm-source=/no/such.cu", "source /no/such.cu: No such file"},
        {"--config=/no/such.conf", "/no/such.conf: No such file"},
        {"--config=/", "/: Is a directory"},
    };
    Loaded *loaded = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        LOAD(loaded, "", "--check-config", cases[i][0]);
        expect_refusal(loaded, cases[i][1]);
    }
}

static void long_lines_are_never_split(void **state) {
    Loaded *loaded = *state;
    char text[32000];
    snprintf(text, sizeof text, "#%020000d\n[daemon]\ncache_dir = /%01000d\n", 0, 0);
    LOAD(loaded, text, NULL);
    assert_true(loaded->ok);
    assert_int_equal(strlen(loaded->config.cache_dir), 1001);

    snprintf(text, sizeof text, "[daemon]\ncache_dir = /%020000d\n", 0);
    LOAD(loaded, text, NULL);
    expect_refusal(loaded, ":2: the line is longer than");

    snprintf(text, sizeof text, "[daemon]\nsocket = /%0107d\n", 0);
    LOAD(loaded, text, NULL);
    expect_refusal(loaded, ":2: socket: the path is too long");
}

int main(void) {
    Loaded loaded = {0};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(defaults_follow_the_environment, &loaded),
        cmocka_unit_test_prestate(files_from_any_editor_are_read, &loaded),
        cmocka_unit_test_prestate(paths_are_read_as_a_shell_user_writes_them, &loaded),
        cmocka_unit_test_prestate(flags_override_the_file, &loaded),
        cmocka_unit_test_prestate(mistakes_in_the_file_name_line_and_key, &loaded),
        cmocka_unit_test_prestate(mistakes_in_flags_name_the_flag, &loaded),
        cmocka_unit_test_prestate(long_lines_are_never_split, &loaded),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    config_free(&loaded.config);
    return failures;
}
