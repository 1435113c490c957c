/* kiln status and kiln cache */
#include <inttypes.h>

#include "client/cli/cli.h"

static void section_print(const char *title, msgpack_object_array rows, const Column *columns) {
    printf("\n%s%s\n", title, rows.size ? "" : ": none");
    if (rows.size)
        print_table(rows, columns);
}

static void daemon_print(kiln *k, Value stats) {
    uint64_t seconds = (uint64_t)map_f64(stats, "uptime_s");
    CLEANUP(pointer_free)
    char *line =
        cli_format("kilnd %.*s at %s, pid %" PRIu64 ", up %" PRIu64 ":%02u:%02u",
                   STR_ARG(map_str(stats, "version")), kiln_socket_path(k), map_u64(stats, "pid"),
                   seconds / 3600, (unsigned)(seconds / 60 % 60), (unsigned)(seconds % 60));
    print_lines(stdout, line);
}

static void memory_print(msgpack_object_array users) {
    static const Column columns[] = {
        {"uid"}, {"memory"}, {"used", CELL_BYTES}, {"limit", CELL_BYTES}, {NULL}};
    static const char *const kinds[][2] = {{"device", "device_memory"},
                                           {"pinned", "pinned_memory"},
                                           {"managed", "managed_memory"},
                                           {"host", "host_memory"}};
    Pack rows = {0};
    pack_array(&rows, NULL);
    for (uint32_t i = 0; i < users.size; i++) {
        for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
            pack_map(&rows, NULL);
            pack_u64(&rows, "uid", map_u64(&users.ptr[i], "uid"));
            pack_text(&rows, "memory", kinds[kind][0]);
            pack_entries(&rows, map_get(map_get(&users.ptr[i], "usage"), kinds[kind][1]));
            pack_end(&rows);
        }
    }
    report_print_table(&rows, columns);
}

static const Column cache_columns[] = {{"uid"},
                                       {"entries"},
                                       {"bytes", CELL_BYTES},
                                       {"limit", CELL_BYTES},
                                       {"memory_hits"},
                                       {"disk_hits"},
                                       {"merged"},
                                       {"misses"},
                                       {NULL}};

static void pack_caches(Pack *pack, const char *key, msgpack_object_array users) {
    pack_array(pack, key);
    for (uint32_t i = 0; i < users.size; i++) {
        Value user = &users.ptr[i];
        pack_map(pack, NULL);
        pack_u64(pack, "uid", map_u64(user, "uid"));
        pack_entries(pack, map_get(user, "cache"));
        pack_u64(pack, "limit", map_u64(map_get(map_get(user, "usage"), "cache_bytes"), "limit"));
        pack_end(pack);
    }
}

static void caches_print(msgpack_object_array users) {
    Pack rows = {0};
    pack_caches(&rows, NULL, users);
    report_print_table(&rows, cache_columns);
}

int status_main(int argc, char **argv) {
    static const Usage usage = {
        "status", "Shows the devices, and your workers, clients, memory and compile cache.\n"
                  "Root sees every user's."};
    static const Column devices[] = {{"index"},   {"name"},   {"target"},  {"memory", CELL_BYTES},
                                     {"workers"}, {"spares"}, {"clients"}, {NULL}};
    static const Column workers[] = {{"pid"}, {"uid"}, {"device"}, {"role"}, {"clients"}, {NULL}};
    static const Column clients[] = {{"id"},     {"pid"},    {"uid"},  {"device"},
                                     {"worker"}, {"faults"}, {"name"}, {NULL}};
    options_parse(&usage, argc, argv);
    CLEANUP(cli_disconnect) kiln *k = NULL;
    CLEANUP(document_free) Document document = {0};
    Value stats = cli_stats(&k, &document);
    if (common.json) {
        print_json(stats);
        return EXIT_OK;
    }
    daemon_print(k, stats);
    section_print("Devices", map_array(stats, "devices"), devices);
    section_print("Workers", map_array(stats, "workers"), workers);
    section_print("Clients", map_array(stats, "clients"), clients);
    msgpack_object_array users = map_array(stats, "users");
    if (users.size) {
        puts("\nMemory");
        memory_print(users);
        puts("\nCompile cache");
        caches_print(users);
    }
    return EXIT_OK;
}

static void cache_show(void) {
    CLEANUP(cli_disconnect) kiln *k = NULL;
    CLEANUP(document_free) Document document = {0};
    msgpack_object_array users = map_array(cli_stats(&k, &document), "users");
    if (!common.json) {
        caches_print(users);
        return;
    }
    Pack report = {0};
    pack_map(&report, NULL);
    pack_caches(&report, "caches", users);
    report_print_json(&report);
}

static void cache_clear(void) {
    CLEANUP(cli_disconnect) kiln *k = cli_connect();
    CLEANUP(document_free) Document document = {0};
    Value result = cli_call(k, "clear_cache", NULL, &document);
    uint64_t entries = map_u64(result, "entries");
    if (common.json)
        print_json(result);
    else
        printf("Removed %" PRIu64 " %s, %s\n", entries, entries == 1 ? "entry" : "entries",
               size_text(map_u64(result, "bytes")).text);
}

int cache_main(int argc, char **argv) {
    static const char *const actions[] = {"show", "clear"};
    static const Usage usage = {"cache [show | clear]",
                                "Shows your compile cache's size and hits, or empties it.", NULL, 0,
                                1};
    CLEANUP(words_free) Words operands = options_parse(&usage, argc, argv);
    if (operands.count && parse_choice(operands.items[0], "the action", actions, COUNT_OF(actions)))
        cache_clear();
    else
        cache_show();
    return EXIT_OK;
}
