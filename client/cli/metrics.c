/* kiln metrics: the statistics in Prometheus' text format, which wants each family in one piece. */
#include <inttypes.h>

#include "client/cli/cli.h"

typedef struct {
    const char *name, *type, *help;
} Family;

static void family_print(Family family) {
    printf("# HELP kiln_%s %s\n# TYPE kiln_%s %s\n", family.name, family.help, family.name,
           family.type);
}

static void label_print(const char *name, Str value) {
    printf(",%s=\"", name);
    size_t plain = 0;
    for (size_t at = 0; at <= value.size; at++) {
        int byte = at < value.size ? (unsigned char)value.data[at] : 0;
        if (byte != '"' && byte != '\\' && byte >= ' ' && byte != 0x7f)
            continue;
        fwrite(value.data + plain, 1, at - plain, stdout);
        plain = at + 1;
        if (byte == '"' || byte == '\\')
            printf("\\%c", byte);
        else if (at < value.size)
            printf(byte == '\n' ? "\\n" : "\\\\x%02x", byte);
    }
    putchar('"');
}

/* A sample's first label is always a number: `label`, taken from `key` of `owner`. */
static void sample_begin(const char *name, const char *label, Value owner, const char *key) {
    printf("kiln_%s{%s=\"%" PRIu64 "\"", name, label, map_u64(owner, key));
}

static void sample_end(Value value) {
    if (value && value->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        printf("} %" PRIu64 "\n", value->via.u64);
    else
        printf("} %.9g\n", value && value->type == MSGPACK_OBJECT_FLOAT64 ? value->via.f64 : 0);
}

static void daemon_print(Value stats) {
    family_print((Family){"info", "gauge", "The daemon's process and release."});
    sample_begin("info", "pid", stats, "pid");
    label_print("version", map_str(stats, "version"));
    puts("} 1");
    family_print((Family){"uptime_seconds", "gauge", "Time since the daemon started."});
    printf("kiln_uptime_seconds %.9g\n", map_f64(stats, "uptime_s"));
}

static void devices_print(msgpack_object_array devices) {
    static const struct {
        Family family;
        const char *key;
    } gauges[] = {
        {{"device_memory_bytes", "gauge", "The device's memory."}, "memory"},
        {{"device_workers", "gauge", "Workers on the device."}, "workers"},
        {{"device_spares", "gauge", "Spare workers that are ready."}, "spares"},
        {{"device_clients", "gauge", "Clients of the device."}, "clients"},
    };
    for (size_t gauge = 0; gauge < COUNT_OF(gauges); gauge++) {
        family_print(gauges[gauge].family);
        for (uint32_t i = 0; i < devices.size; i++) {
            sample_begin(gauges[gauge].family.name, "device", &devices.ptr[i], "index");
            label_print("name", map_str(&devices.ptr[i], "name"));
            sample_end(map_get(&devices.ptr[i], gauges[gauge].key));
        }
    }
}

/* One sample for each entry of a user's map `section`, whose key becomes `label`, if there is one.
 */
typedef struct {
    Family family;
    const char *section, *label;
    const char *field;       /* the value within the entry; NULL for the entry itself */
    const char *const *keys; /* NULL for all */
} UserFamily;

static const char *const cache_results[] = {"memory_hits", "disk_hits", "merged", "misses", NULL};
static const char *const cache_entries[] = {"entries", NULL};
static const char *const cache_bytes[] = {"bytes", NULL};

static const UserFamily user_families[] = {
    {{"usage", "gauge", "A user's use of a resource; memory is in bytes."},
     "usage",
     "resource",
     "used"},
    {{"quota", "gauge", "A user's limit for a resource."}, "usage", "resource", "limit"},
    {{"requests_total", "counter", "Requests served."}, "requests", "method", "count"},
    {{"request_errors_total", "counter", "Requests that failed."}, "requests", "method", "errors"},
    {{"faults_total", "counter", "Workers that ended, by cause."}, "faults", "cause"},
    {{"events_total", "counter", "Loads, builds and hits of warm state."}, "counters", "event"},
    {{"cache_lookups_total", "counter", "Compile cache look-ups."},
     "cache",
     "result",
     NULL,
     cache_results},
    {{"cache_entries", "gauge", "Entries in the compile cache."}, "cache", .keys = cache_entries},
    {{"cache_bytes", "gauge", "The compile cache's size."}, "cache", .keys = cache_bytes},
};

static bool key_is_wanted(Str key, const char *const *keys) {
    while (keys && *keys && !str_is(key, *keys))
        keys++;
    return !keys || *keys;
}

static void user_family_print(const UserFamily *family, Value user) {
    msgpack_object_map entries = map_entries(map_get(user, family->section));
    for (uint32_t i = 0; i < entries.size; i++) {
        Str key = value_text(&entries.ptr[i].key);
        Value entry = &entries.ptr[i].val;
        if (!key_is_wanted(key, family->keys))
            continue;
        sample_begin(family->family.name, "uid", user, "uid");
        if (family->label)
            label_print(family->label, key);
        sample_end(family->field ? map_get(entry, family->field) : entry);
    }
}

static void histogram_begin(const char *name, Value user, Str method) {
    sample_begin(name, "uid", user, "uid");
    label_print("method", method);
}

/* The count is the buckets' own sum, so that it agrees with them in a snapshot of a busy daemon. */
static void histogram_print(Value user, Str method, Value request, msgpack_object_array bounds) {
    msgpack_object_array buckets = map_array(request, "buckets");
    uint64_t count = 0;
    for (uint32_t i = 0; i <= bounds.size; i++) {
        uint64_t here = 0;
        double bound = 0;
        Error unused;
        if (i < buckets.size && value_decode(&buckets.ptr[i], FIELD_U64, &here, &unused))
            count += here;
        histogram_begin("request_duration_seconds_bucket", user, method);
        if (i < bounds.size && value_decode(&bounds.ptr[i], FIELD_F64, &bound, &unused))
            printf(",le=\"%.9g\"} %" PRIu64 "\n", bound, count);
        else
            printf(",le=\"+Inf\"} %" PRIu64 "\n", count);
    }
    histogram_begin("request_duration_seconds_sum", user, method);
    sample_end(map_get(request, "seconds"));
    histogram_begin("request_duration_seconds_count", user, method);
    printf("} %" PRIu64 "\n", count);
}

static void histograms_print(msgpack_object_array users, msgpack_object_array bounds) {
    family_print((Family){"request_duration_seconds", "histogram", "Time to serve a request."});
    for (uint32_t user = 0; user < users.size; user++) {
        msgpack_object_map requests = map_entries(map_get(&users.ptr[user], "requests"));
        for (uint32_t i = 0; i < requests.size; i++)
            histogram_print(&users.ptr[user], value_text(&requests.ptr[i].key),
                            &requests.ptr[i].val, bounds);
    }
}

static void names_print(msgpack_object_array users) {
    family_print((Family){"named_buffer_bytes", "gauge", "The size of a named buffer."});
    for (uint32_t user = 0; user < users.size; user++) {
        msgpack_object_array names = map_array(&users.ptr[user], "names");
        for (uint32_t i = 0; i < names.size; i++) {
            sample_begin("named_buffer_bytes", "uid", &users.ptr[user], "uid");
            printf(",device=\"%" PRIu64 "\"", map_u64(&names.ptr[i], "device"));
            label_print("name", map_str(&names.ptr[i], "name"));
            sample_end(map_get(&names.ptr[i], "size"));
        }
    }
}

static void user_times_print(msgpack_object_array users) {
    family_print((Family){"gpu_seconds_total", "counter", "Time with a user's work on a device."});
    for (uint32_t i = 0; i < users.size; i++) {
        sample_begin("gpu_seconds_total", "uid", &users.ptr[i], "uid");
        sample_end(map_get(&users.ptr[i], "gpu_s"));
    }
}

static void clients_print(msgpack_object_array clients) {
    static const struct {
        Family family;
        const char *key;
    } samples[] = {
        {{"client_gpu_seconds_total", "counter", "Time with a client's work on its device."},
         "gpu_s"},
        {{"client_device_memory_bytes", "gauge", "Device memory that a client holds."},
         "device_memory"},
        {{"client_pinned_memory_bytes", "gauge", "Pinned memory that a client holds."},
         "pinned_memory"},
    };
    for (size_t sample = 0; sample < COUNT_OF(samples); sample++) {
        family_print(samples[sample].family);
        for (uint32_t i = 0; i < clients.size; i++) {
            sample_begin(samples[sample].family.name, "uid", &clients.ptr[i], "uid");
            printf(",client=\"%" PRIu64 "\"", map_u64(&clients.ptr[i], "id"));
            label_print("name", map_str(&clients.ptr[i], "name"));
            sample_end(map_get(&clients.ptr[i], samples[sample].key));
        }
    }
}

static void jobs_count_print(msgpack_object_array users, msgpack_object_array jobs) {
    family_print((Family){"jobs", "gauge", "Jobs that are running."});
    for (uint32_t user = 0; user < users.size; user++) {
        unsigned count = 0;
        for (uint32_t i = 0; i < jobs.size; i++)
            count += map_u64(&jobs.ptr[i], "uid") == map_u64(&users.ptr[user], "uid");
        sample_begin("jobs", "uid", &users.ptr[user], "uid");
        printf("} %u\n", count);
    }
}

int metrics_main(int argc, char **argv) {
    static const Usage usage = {
        "metrics", "Prints request counts, latency histograms, faults and use of resources in\n"
                   "Prometheus' text format. Root sees every user's."};
    options_parse(&usage, argc, argv);
    CLEANUP(cli_disconnect) kiln *k = NULL;
    CLEANUP(document_free) Document document = {0};
    Value stats = cli_stats(&k, &document);
    if (common.json) {
        print_json(stats);
        return EXIT_OK;
    }
    daemon_print(stats);
    devices_print(map_array(stats, "devices"));
    msgpack_object_array users = map_array(stats, "users");
    for (size_t family = 0; family < COUNT_OF(user_families); family++) {
        family_print(user_families[family].family);
        for (uint32_t user = 0; user < users.size; user++)
            user_family_print(&user_families[family], &users.ptr[user]);
    }
    histograms_print(users, map_array(stats, "latency_bounds_s"));
    names_print(users);
    user_times_print(users);
    jobs_count_print(users, map_array(stats, "jobs"));
    clients_print(map_array(stats, "clients"));
    return EXIT_OK;
}
