/*
 * The daemon's settings: defaults, then the INI file, then flags. A key `some_key` has the flag
 * `--some-key`, and a key of [quota] or [warm] has `--quota-some-key` or `--warm-some-key`.
 */
#pragma once

#include "daemon/common/resource.h"
#include "proto/error.h"

enum { DEVICES_MAX = 16, WARM_ITEMS_MAX = 64 };

/* `cuda` (every GPU), `cuda:0,2`, `cpu`, or `cpu:3` for three CPU devices. */
typedef struct {
    bool cpu;
    unsigned count; /* 0: every GPU */
    unsigned ordinals[DEVICES_MAX];
} DeviceChoice;

/* The driver's number for the daemon's device `index`. */
static inline unsigned device_ordinal(const DeviceChoice *choice, unsigned index) {
    return choice->count ? choice->ordinals[index] : index;
}

/* Times are in milliseconds and sizes in bytes. */
typedef struct {
    /* [daemon] */
    char *socket;         /* $XDG_RUNTIME_DIR/kiln.sock, or /run/kiln/kiln.sock */
    uint64_t socket_mode; /* 0600 */
    char *cache_dir;      /* $CACHE_DIRECTORY, $XDG_CACHE_HOME/kiln or ~/.cache/kiln */
    char *coredump_dir;   /* NULL: no GPU core dumps */
    char *cuda_home;      /* NULL: see paths_toolkit */
    DeviceChoice device;
    uint64_t spares;       /* 1 for each device */
    bool allow_unconfined; /* serve other users even where the kernel lacks Landlock */
    bool instrumented;     /* workers run unconfined, under a profiler or a checker */
    bool verbose;

    /* [limits] */
    uint64_t default_timeout; /* 60 s */
    uint64_t max_timeout;     /* 1 h */
    uint64_t compile_timeout; /* 60 s */
    uint64_t hello_timeout;   /* 5 s */
    uint64_t resume_timeout;  /* 60 s */
    uint64_t idle_timeout;    /* 10 min: a worker without clients retires */
    uint64_t exit_when_idle;  /* 0: never */
    uint64_t drain_timeout;   /* 10 s */
    uint64_t compiler_memory; /* 4 GiB */
    uint64_t memory_cache;    /* 64 MiB of artifacts held in memory, for all users together */
    uint64_t warm_memory;     /* 2 GiB of unused modules and plans in each worker */

    /* [quota], for each user. For the kinds of memory, 0 is a share: see quota_limit. */
    uint64_t quota[RESOURCE_COUNT];

    /* [warm] `source` and `fft`, each of which may repeat. */
    char *warm_sources[WARM_ITEMS_MAX];
    unsigned warm_source_count;
    uint64_t warm_ffts[WARM_ITEMS_MAX];
    unsigned warm_fft_count;
} Config;

typedef enum { CONFIG_RUN, CONFIG_CHECK, CONFIG_HELP, CONFIG_VERSION } ConfigAction;

/*
 * Reads the flags and the file that `--config` names; without that flag no file is read. It may be
 * called again to reload. Errors name the file, line and key, or the flag. Call config_free either
 * way.
 */
bool config_load(Config *config, ConfigAction *action, int argc, char **argv, Error *error);
void config_free(Config *config);
void config_print_help(void);
