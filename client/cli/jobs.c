/* kiln jobs and kiln cancel */
#include "client/cli/jobs.h"

#include <inttypes.h>
#include <math.h>

/* The request if it is the work itself, and otherwise the kernels that it waits for. */
static void work_pack(Pack *rows, Value job) {
    Str method = map_str(job, "method");
    msgpack_object_array kernels = map_array(job, "kernels");
    bool only_waits = str_is(method, "sync") || str_is(method, "launch") || str_is(method, "read");
    if (method.size && !(only_waits && kernels.size)) {
        pack_str(rows, "work", method);
        return;
    }
    char *text = cli_format("%s", kernels.size ? "" : "copies");
    for (uint32_t i = 0; i < kernels.size; i++) {
        CLEANUP(pointer_free) char *earlier = text;
        text = cli_format("%s%s%.*s", earlier, i ? ", " : "", STR_ARG(value_text(&kernels.ptr[i])));
    }
    pack_text(rows, "work", text);
    free(text);
}

void jobs_print(msgpack_object_array jobs) {
    static const Column columns[] = {{"id"},     {"client"}, {"pid"},    {"uid"},
                                     {"device"}, {"state"},  {"time_s"}, {"done_%"},
                                     {"name"},   {"work"},   {NULL}};
    if (!jobs.size) {
        puts("No jobs are running.");
        return;
    }
    Pack rows = {0};
    pack_array(&rows, NULL);
    for (uint32_t i = 0; i < jobs.size; i++) {
        Value job = &jobs.ptr[i];
        pack_map(&rows, NULL);
        pack_entries(&rows, job);
        pack_f64(&rows, "time_s", round(10 * map_f64(job, "seconds")) / 10);
        if (map_get(job, "progress"))
            pack_f64(&rows, "done_%", floor(100 * map_f64(job, "progress")));
        work_pack(&rows, job);
        pack_end(&rows);
    }
    report_print_table(&rows, columns);
}

int jobs_main(int argc, char **argv) {
    static const Usage usage = {
        "jobs", "Shows who is running which kernel, search or compile, and since when.\n"
                "Root sees every user's jobs."};
    options_parse(&usage, argc, argv);
    CLEANUP(cli_disconnect) kiln *k = NULL;
    CLEANUP(document_free) Document document = {0};
    Value stats = cli_stats(&k, &document);
    if (!common.json) {
        jobs_print(map_array(stats, "jobs"));
        return EXIT_OK;
    }
    Pack report = {0};
    pack_map(&report, NULL);
    pack_object(&report, "jobs", map_get(stats, "jobs"));
    report_print_json(&report);
    return EXIT_OK;
}

int cancel_main(int argc, char **argv) {
    bool by_client = false;
    const Option options[] = {
        {"client", 'c', OPTION_FLAG, &by_client, NULL,
         "ID is a client's; cancel whatever it is running"},
        {NULL},
    };
    const Usage usage = {
        "cancel [--client] ID",
        "Stops a job that 'kiln jobs' lists. Its client gets the error 'cancelled'\n"
        "and keeps its buffers. Root may cancel anyone's job.",
        options, 1, 1};
    CLEANUP(words_free) Words operands = options_parse(&usage, argc, argv);
    uint64_t id = parse_count(operands.items[0], "the ID");
    CLEANUP(cli_disconnect) kiln *k = NULL;
    CLEANUP(document_free) Document document = {0};
    cli_stats(&k, &document);
    uint64_t job = id;
    cli_check(k, by_client ? kiln_cancel_client(k, id, &job) : kiln_cancel_job(k, id));
    if (common.json) {
        Pack report = {0};
        pack_map(&report, NULL);
        job ? pack_u64(&report, "job", job) : pack_nil(&report, "job");
        report_print_json(&report);
    } else if (job) {
        printf("Cancelled job %" PRIu64 "\n", job);
    } else {
        printf("Client %" PRIu64 " is running nothing\n", id);
    }
    return EXIT_OK;
}
