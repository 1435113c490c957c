/* kiln top: who uses the GPU, from the difference between two readings of the statistics. */
#include <inttypes.h>
#include <math.h>
#include <sys/ioctl.h>

#include "client/cli/jobs.h"

/* The first screen comes sooner than the later ones. */
enum { FIRST_INTERVAL_MS = 300, INTERVAL_MIN_MS = 100, FIXED_LINES = 10 };

typedef struct {
    kiln *k; /* holds the bytes that `stats` borrows */
    Document document;
    Value stats;
    uint64_t time;
} Reading;

typedef struct {
    Value entry;
    double percent;
} Share;

static void reading_take(Reading *reading) {
    reading->stats = cli_stats(&reading->k, &reading->document);
    reading->time = now_ns();
}

static void reading_free(Reading *reading) {
    document_free(&reading->document);
    cli_disconnect(&reading->k);
    *reading = (Reading){0};
}

static double earlier_gpu_s(msgpack_object_array entries, const char *key, uint64_t id) {
    for (uint32_t i = 0; i < entries.size; i++)
        if (map_u64(&entries.ptr[i], key) == id)
            return map_f64(&entries.ptr[i], "gpu_s");
    return 0;
}

static int share_compare(const void *left, const void *right) {
    const Share *a = left;
    const Share *b = right;
    if (a->percent != b->percent)
        return a->percent < b->percent ? 1 : -1;
    return (a->entry > b->entry) - (a->entry < b->entry);
}

static void user_fields_pack(Pack *pack, Value user) {
    static const char *const resources[] = {"device_memory", "pinned_memory", "host_memory",
                                            "workers", "connections"};
    pack_u64(pack, "uid", map_u64(user, "uid"));
    pack_f64(pack, "gpu_s", map_f64(user, "gpu_s"));
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        pack_u64(pack, resources[i],
                 map_u64(map_get(map_get(user, "usage"), resources[i]), "used"));
}

/* The entries of `section`, which `key` tells apart, with the busiest first. */
static void shares_pack(Pack *pack, const Reading *before, const Reading *now, const char *section,
                        const char *key, void (*fields_pack)(Pack *, Value)) {
    msgpack_object_array entries = map_array(now->stats, section);
    double seconds = (double)(now->time - before->time) / NS_PER_S;
    CLEANUP(pointer_free) Share *shares = cli_alloc(entries.size, sizeof *shares);
    for (uint32_t i = 0; i < entries.size; i++) {
        Value entry = &entries.ptr[i];
        double used = map_f64(entry, "gpu_s") -
                      earlier_gpu_s(map_array(before->stats, section), key, map_u64(entry, key));
        shares[i] = (Share){entry, round(100 * fmax(used, 0) / seconds)};
    }
    qsort(shares, entries.size, sizeof *shares, share_compare);
    pack_array(pack, section);
    for (uint32_t i = 0; i < entries.size; i++) {
        pack_map(pack, NULL);
        pack_f64(pack, "gpu_%", shares[i].percent);
        fields_pack(pack, shares[i].entry);
        pack_end(pack);
    }
    pack_end(pack);
}

/* On a terminal the screen is redrawn, and the idlest clients make way for the rest. */
static void screen_print(Value report) {
    static const Column user_columns[] = {{"uid"},
                                          {"gpu_%"},
                                          {"gpu_s"},
                                          {"device_memory", CELL_BYTES},
                                          {"pinned_memory", CELL_BYTES},
                                          {"host_memory", CELL_BYTES},
                                          {"workers"},
                                          {"connections"},
                                          {NULL}};
    static const Column client_columns[] = {{"id"},
                                            {"pid"},
                                            {"uid"},
                                            {"device"},
                                            {"gpu_%"},
                                            {"gpu_s"},
                                            {"device_memory", CELL_BYTES},
                                            {"pinned_memory", CELL_BYTES},
                                            {"name"},
                                            {NULL}};
    msgpack_object_array users = map_array(report, "users");
    msgpack_object_array jobs = map_array(report, "jobs");
    msgpack_object_array clients = map_array(report, "clients");
    uint32_t client_count = clients.size;
    struct winsize window;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row) {
        fputs("\033[H\033[2J", stdout);
        uint32_t taken = FIXED_LINES + users.size + jobs.size;
        clients.size = (uint32_t)min_u64(clients.size, max_u64(window.ws_row, taken + 1) - taken);
    }
    puts("Users");
    print_table(users, user_columns);
    puts("\nJobs");
    jobs_print(jobs);
    if (clients.size < client_count)
        printf("\nClients (the busiest %" PRIu32 " of %" PRIu32 ")\n", clients.size, client_count);
    else
        puts(clients.size ? "\nClients" : "\nClients: none");
    if (clients.size)
        print_table(clients, client_columns);
}

static void interval_print(const Reading *before, const Reading *now) {
    CLEANUP(pack_free) Pack report = {0};
    CLEANUP(document_free) Document document = {0};
    pack_map(&report, NULL);
    shares_pack(&report, before, now, "users", "uid", user_fields_pack);
    shares_pack(&report, before, now, "clients", "id", pack_entries);
    pack_object(&report, "jobs", map_get(now->stats, "jobs"));
    (common.json ? print_json : screen_print)(report_finish(&report, &document));
}

int top_main(int argc, char **argv) {
    uint64_t interval_ms = 1000;
    uint64_t count = !isatty(STDOUT_FILENO);
    // clang-format off
    const Option options[] = {
        {"interval", 'i', OPTION_TIME, &interval_ms, "TIME", "between updates (default 1s)"},
        {"count", 'n', OPTION_COUNT, &count, "N", "updates; 0 is endless (default 0 on a terminal, else 1)"},
        {NULL},
    };
    // clang-format on
    const Usage usage = {"top [OPTION]...",
                         "Shows GPU time and memory for each user and client, and their jobs.\n"
                         "Root sees every user's. Ctrl-C ends it.",
                         options};
    Words operands = options_parse(&usage, argc, argv);
    words_free(&operands);
    if (interval_ms < INTERVAL_MIN_MS)
        cli_die(EXIT_USAGE, "--interval must be at least %dms", INTERVAL_MIN_MS);
    Reading readings[2] = {0};
    reading_take(&readings[0]);
    for (uint64_t turn = 0; (!count || turn < count) && fflush(stdout) == 0; turn++) {
        uint64_t ms = turn ? interval_ms : min_u64(interval_ms, FIRST_INTERVAL_MS);
        nanosleep(&(struct timespec){(time_t)(ms / 1000), (long)(ms % 1000 * NS_PER_MS)}, NULL);
        reading_take(&readings[!(turn % 2)]);
        if (turn && !common.json)
            putchar('\n');
        interval_print(&readings[turn % 2], &readings[!(turn % 2)]);
        reading_free(&readings[turn % 2]);
    }
    reading_free(&readings[count % 2]);
    return EXIT_OK;
}
