/* bench-daemon: kiln against plain driver calls, as a Markdown table. See docs/performance.md. */
#include <err.h>
#include <getopt.h>
#include <kiln.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>

#include "tests/bench/rows.h"
#include "tests/bench/side.h"

static void figure_print(double value, Unit unit) {
    if (unit == UNIT_NS)
        printf(value < 1e6 ? "%.4g µs" : "%.4g ms", value / (value < 1e6 ? 1e3 : 1e6));
    else if (unit == UNIT_RATE)
        printf("%.1fk/s", value / 1e3);
    else if (unit == UNIT_BANDWIDTH)
        printf("%.1f GB/s", value / 1e9);
    else if (unit == UNIT_PERCENT)
        printf("%.3g%%", value);
    else if (unit == UNIT_BYTES)
        printf("%.1f MiB", value / (double)MIB);
    else
        printf("%.0f", value);
}

void bench_report(const Bench *bench, const double values[2], Unit unit, const char *label, ...) {
    if (bench->smoke)
        return;
    va_list arguments;
    va_start(arguments, label);
    fputs("| ", stdout);
    vprintf(label, arguments);
    va_end(arguments);
    for (int side = 0; side < 2; side++) {
        fputs(" | ", stdout);
        figure_print(values[side], unit);
    }
    printf(" | %.3g |\n", values[1] / values[0]);
}

static void heading_print(Bench *bench, const kiln *k) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(0, sizeof cpus, &cpus);
    unsigned driver = (unsigned)daemon_stat(&bench->daemon, "devices.0.driver_version");
    printf("kiln %s on %s, driver for CUDA %u.%u, %d cores\n\n", kiln_version(),
           kiln_device_info(k)->name, driver / 1000, driver % 1000 / 10, CPU_COUNT(&cpus));
    puts("| measure | baseline | kiln | kiln / baseline |\n"
         "| --- | --- | --- | --- |");
}

/* Fills the compile cache, and writes the same kernels out for the baseline. */
static bool kernels_prepare(Bench *bench, kiln *k, Error *error) {
    kiln_module module;
    if (kiln_compile(k, SIDE_SOURCE, NULL, &module))
        return fail(error, ERR_INTERNAL, "%s\n%s", kiln_error(k), kiln_log(k));
    if (bench->smoke)
        return true;
    CLEANUP(pointer_free) void *cubin = NULL;
    size_t size;
    if (kiln_fetch(k, module, KILN_CUBIN, &cubin, &size))
        return fail(error, ERR_INTERNAL, "%s", kiln_error(k));
    char path[PATH_MAX];
    scratch_path(path, "kernels.cubin");
    if (!file_put(path, (Str){cubin, size}))
        return fail_errno(error, "write the cubin");
    setenv(SIDE_CUBIN_VARIABLE, path, 1);
    heading_print(bench, k);
    return true;
}

static bool bench_prepare(Bench *bench, Error *error) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (!daemon_start(&bench->daemon, NULL, error))
        return false;
    setenv("KILN_SOCKET", bench->daemon.socket, 1);
    unsetenv("KILN_RING");
    unsetenv(QUEUES_VARIABLE);
    kiln *k;
    bool ready = kiln_connect(&k, NULL) ? fail(error, ERR_INTERNAL, "%s", kiln_error(k))
                                        : kernels_prepare(bench, k, error);
    kiln_close(k);
    return ready;
}

static bool row_is_named(const Row *row, char **names) {
    for (; *names; names++)
        if (!strcmp(*names, row->name))
            return true;
    return false;
}

/* Returns how many failed. */
static unsigned rows_run(Bench *bench, char **names) {
    unsigned failures = 0;
    for (const Row *row = bench_rows; row->name; row++) {
        if ((*names && !row_is_named(row, names)) || (!bench->soak_s && !strcmp(row->name, "soak")))
            continue;
        Error error = {0};
        if (!daemon_wait_spare(&bench->daemon, &error) || !row->run(bench, &error)) {
            printf("| %s: %s | | | failed |\n", row->name, error.message);
            failures++;
        } else if (bench->smoke) {
            printf("%s: results are right\n", row->name);
        }
    }
    return failures;
}

static int usage(FILE *to) {
    fputs("Usage: bench-daemon [--soak SECONDS] [--kernel SECONDS] [--smoke] [ROW]...\n"
          "  --soak   the length of the last row (default 180; 0 leaves it out)\n"
          "  --kernel the length of the long kernel in the row `newcomer` (default 10)\n"
          "  --smoke  only check that kiln's side works, on any device, and print no figure\n"
          "Rows:",
          to);
    for (const Row *row = bench_rows; row->name; row++)
        fprintf(to, " %s", row->name);
    fputc('\n', to);
    return to == stdout ? 0 : 2;
}

static bool names_are_known(char **names) {
    for (; *names; names++) {
        const Row *row = bench_rows;
        while (row->name && strcmp(row->name, *names) != 0)
            row++;
        if (!row->name) {
            warnx("there is no row called %s", *names);
            return false;
        }
    }
    return true;
}

static bool seconds_parse(const char *text, unsigned *seconds) {
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    *seconds = (unsigned)value;
    return end != text && !*end && value <= 86400;
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"soak", required_argument, NULL, 's'},
                                            {"kernel", required_argument, NULL, 'l'},
                                            {"smoke", no_argument, NULL, 'k'},
                                            {"help", no_argument, NULL, 'h'},
                                            {NULL}};
    static Bench bench = {.soak_s = 180, .kernel_s = 10};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'k')
            bench.smoke = true;
        else if ((option != 's' && option != 'l') ||
                 !seconds_parse(optarg, option == 's' ? &bench.soak_s : &bench.kernel_s))
            return usage(option == 'h' ? stdout : stderr);
    }
    if (!names_are_known(argv + optind))
        return usage(stderr);
    if (!bench.smoke && !test_on_gpu())
        errx(1, "there is no GPU, and the CPU device gives no measure of speed; try --smoke");
    setvbuf(stdout, NULL, _IOLBF, 0);

    Error error = {0};
    if (!bench_prepare(&bench, &error))
        errx(1, "%s", error.message);
    unsigned failures = rows_run(&bench, argv + optind);
    if (failures)
        daemon_print_log(&bench.daemon);
    if (!daemon_stop(&bench.daemon, &error))
        errx(1, "%s", error.message);
    return failures ? 1 : 0;
}
