#include "daemon/supervisor/config/keys.h"

#include <stdio.h>

#define DAEMON(name, type) "daemon", #name, KEY_##type, offsetof(Config, name)
#define LIMIT(name, type) "limits", #name, KEY_##type, offsetof(Config, name)
#define QUOTA(name, NAME, type) "quota", #name, KEY_##type, offsetof(Config, quota[RESOURCE_##NAME])

// clang-format off
const Key config_keys[] = {
    {DAEMON(socket, PATH), .help = "where to listen (default: $XDG_RUNTIME_DIR/kiln.sock, or /run/kiln/kiln.sock)"},
    {DAEMON(socket_mode, MODE), "0600", .help = "the socket's permissions"},
    {DAEMON(cache_dir, PATH), .help = "the compile cache (default: $CACHE_DIRECTORY, $XDG_CACHE_HOME/kiln or ~/.cache/kiln)"},
    {DAEMON(coredump_dir, PATH), .help = "where GPU core dumps go (default: none are written)"},
    {DAEMON(cuda_home, PATH), .help = "the CUDA toolkit (default: $CUDA_HOME, $CUDA_PATH, the build's, /usr/local/cuda)"},
    {DAEMON(device, DEVICE), "cuda", .help = "cuda for every GPU, cuda:0,2 for some, cpu for the host, cpu:N for N such devices"},
    {DAEMON(spares, COUNT), "1", "0", "16", "workers kept ready on each device"},
    {DAEMON(allow_unconfined, BOOL), .help = "serve other users even where the kernel lacks Landlock"},
    {DAEMON(instrumented, BOOL), .help = "let a profiler or checker into the workers, which then run unconfined; serves only the daemon's own user"},
    {DAEMON(verbose, BOOL), .help = "log in more detail"},

    {LIMIT(default_timeout, TIME), "60s", "1ms", "30d", "deadline of work that names none"},
    {LIMIT(max_timeout, TIME), "1h", "1ms", "30d", "longest deadline that a client may ask for"},
    {LIMIT(compile_timeout, TIME), "60s", "1ms", "30d", "deadline of one compile or link"},
    {LIMIT(hello_timeout, TIME), "5s", "1ms", "1h", "time for a new connection to say hello"},
    {LIMIT(resume_timeout, TIME), "60s", "0", "30d", "how long a session waits for its client after a fault"},
    {LIMIT(idle_timeout, TIME), "10min", "0", "30d", "when a worker without clients retires"},
    {LIMIT(exit_when_idle, TIME), "0", "0", "30d", "exit after so long without a client or a named buffer; 0 is never"},
    {LIMIT(drain_timeout, TIME), "10s", "0", "30d", "how long a stopping daemon waits for work in flight"},
    {LIMIT(compiler_memory, SIZE), "4GiB", "16MiB", "1024TiB", "address space of one compile"},
    {LIMIT(memory_cache, SIZE), "64MiB", "0", "1024TiB", "compiled code held in memory, for all users together"},
    {LIMIT(warm_memory, SIZE), "2GiB", "0", "1024TiB", "unused modules and FFT plans kept in each worker"},

    {QUOTA(device_memory, DEVICE_MEMORY, SIZE), "0", "0", "1024TiB", "device memory; 0 is three quarters of all devices'"},
    {QUOTA(pinned_memory, PINNED_MEMORY, SIZE), "0", "0", "1024TiB", "pinned host memory; 0 is a quarter of the host's"},
    {QUOTA(managed_memory, MANAGED_MEMORY, SIZE), "0", "0", "1024TiB", "managed memory; 0 is a quarter of all devices'"},
    {QUOTA(host_memory, HOST_MEMORY, SIZE), "0", "0", "1024TiB", "modules, graphs and messages held in workers; 0 is an eighth of the host's memory"},
    {QUOTA(workers, WORKERS, COUNT), "3", "1", "1024", "workers, each with a context"},
    {QUOTA(connections, CONNECTIONS, COUNT), "2048", "1", "1048576", "open connections"},
    {QUOTA(handles, HANDLES, COUNT), "262144", "1", "1073741824", "buffers, modules, streams, events and graphs"},
    {QUOTA(slabs, SLABS, COUNT), "4096", "1", "1048576", "slabs, each of which holds a descriptor open"},
    {QUOTA(compiles, COMPILES, COUNT), "4", "1", "1024", "compiles running at once"},
    {QUOTA(cache_bytes, CACHE_BYTES, SIZE), "1GiB", "0", "1024TiB", "compile cache on disk"},

    {"warm", "source", KEY_SOURCES, .help = "a CUDA source file to compile at start; may repeat"},
    {"warm", "fft", KEY_FFTS, .low = "1", .high = "4294967295", .help = "a transform length to prepare at start; may repeat"},
    {NULL},
};
// clang-format on

void key_flag(const Key *key, char flag[KEY_FLAG_SIZE]) {
    bool plain = !strcmp(key->section, "daemon") || !strcmp(key->section, "limits");
    snprintf(flag, KEY_FLAG_SIZE, "--%s%s%s", plain ? "" : key->section, plain ? "" : "-",
             key->name);
    for (char *at = flag; (at = strchr(at, '_'));)
        *at = '-';
}

void config_print_help(void) {
    static const char *const placeholders[] = {
        [KEY_PATH] = " PATH", [KEY_BOOL] = "[=BOOL]", [KEY_MODE] = " OCTAL",
        [KEY_COUNT] = " N",   [KEY_SIZE] = " SIZE",   [KEY_DEVICE] = " DEVICE",
        [KEY_TIME] = " TIME", [KEY_FFTS] = " N",      [KEY_SOURCES] = " PATH",
    };
    puts("Usage: kilnd [OPTION]...\n"
         "Keeps GPU contexts, modules and FFT plans warm and serves them over a Unix socket.\n"
         "Runs in the foreground. SIGTERM drains and exits; SIGHUP reloads the settings;\n"
         "SIGUSR2 restarts without losing a client or a buffer.\n\n"
         "  --config FILE    read settings from an INI file, which flags override\n"
         "  --check-config   check the settings and exit\n"
         "  -h, --help       show this help\n"
         "  --version        show the version");
    const char *section = "";
    for (const Key *key = config_keys; key->name; key++) {
        if (strcmp(section, key->section) != 0)
            printf("\n[%s]%s\n", key->section,
                   strcmp(key->section, "quota") ? "" : " for each user");
        section = key->section;
        char flag[KEY_FLAG_SIZE];
        key_flag(key, flag);
        printf("  %s%s\n      %s", flag, placeholders[key->type], key->help);
        if (key->initial)
            printf(" (default: %s)", key->initial);
        putchar('\n');
    }
    puts("\nA SIZE is bytes, or has a unit: 512MiB, 1.5GiB, 2GB. A TIME has a unit: 250ms, 30s, "
         "10min, 1h, 7d.\nIn the file, --max-timeout is max_timeout in [limits], and "
         "--quota-workers is workers in [quota].");
}
