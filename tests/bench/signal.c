/* Times correlate at the client, beside cuFFT, cuFFTDx and another build of kiln. */
#include "tests/bench/signal.h"

#include <math.h>
#include <stdio.h>

#include "tests/support/daemon.h"
#include "tests/support/random.h"

static const char USAGE[] =
    "usage: bench-signal [--tsv] [--against BUILD] [--no-baselines] [ROW...]\n"
    "A ROW is KIND:N, such as peaks:2^20 or max:1000, or one of radar, radar-p99 and neighbour.\n"
    "--tsv prints one figure a line: row, unit, contender, value and description.\n"
    "--against also times the kiln in the folder BUILD, with that build's own library.\n"
    "--no-baselines leaves out cuFFT and cuFFTDx.\n"
    "The kinds are:\n";

// clang-format off
static const char *const DEFAULT_ROWS[] = {
    "max:2^7", "max:2^8", "max:2^10", "max:2^12", "max:2^14", "max:2^16", "max:2^18", "max:2^20",
    "max:2^22", "max:1000", "max:48000", "max:1000000", "max:65537",
    "peaks:2^10", "peaks:2^12", "peaks:2^14", "peaks:2^16", "peaks:2^18", "peaks:2^20", "peaks:2^22",
    "square:2^12", "segments:2^20", "bank:2^20", "band32:2^20", "band128:2^20", "crowded:2^20",
    "host:2^20", "written:2^20", "pinned:2^20", "distance:2^20", "glitch:2^20",
    "complex:2^8", "complex:2^12", "complex:2^16", "complex:2^20", "complex:48000",
    "radar", "radar-p99", "neighbour"};
// clang-format on

static const char *const CONTENDERS[CONTENDER_COUNT] = {"kiln", "other build", "cuFFT", "cuFFTDx"};

enum { ROWS_MAX = 128 };

typedef struct {
    bool tsv, baselines;
    const char *against; /* the build to compare with */
    const char *build;   /* the build to time, if not this one */
    Row rows[ROWS_MAX];
    size_t count;
} Plan;

void require_kiln(kiln *k, kiln_code code) {
    if (!code)
        return;
    fprintf(stderr, "bench-signal: %s\n%s", kiln_error(k), kiln_log(k));
    exit(1);
}

kiln *bench_connect(void) {
    kiln *k = NULL;
    kiln_code code = kiln_connect(&k, NULL);
    require_kiln(k, code);
    return k;
}

static int double_compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double percentile(double *values, size_t count, unsigned percent) {
    qsort(values, count, sizeof *values, double_compare);
    return values[count * percent / 100];
}

double median_seconds(void (*run)(void *), void *context, unsigned repeats) {
    double times[REPEATS_MAX];
    run(context);
    for (unsigned i = 0; i < repeats; i++) {
        uint64_t start = now_ns();
        run(context);
        times[i] = (double)(now_ns() - start) / NS_PER_S;
    }
    return percentile(times, repeats, 50);
}

static bool plan_parse(Plan *plan, int argc, char **argv) {
    int i = 1;
    for (; i < argc && argv[i][0] == '-'; i++) {
        if (!strcmp(argv[i], "--tsv"))
            plan->tsv = true;
        else if (!strcmp(argv[i], "--no-baselines"))
            plan->baselines = false;
        else if (!strcmp(argv[i], "--against") && i + 1 < argc)
            plan->against = argv[++i];
        else if (!strcmp(argv[i], "--build") && i + 1 < argc)
            plan->build = argv[++i];
        else
            return false;
    }
    const char *const *names = i < argc ? (const char *const *)argv + i : DEFAULT_ROWS;
    size_t count = i < argc ? (size_t)(argc - i) : COUNT_OF(DEFAULT_ROWS);
    for (size_t j = 0; j < count; j++) {
        Row *row = &plan->rows[plan->count];
        if (count > ROWS_MAX || !(latency_parse(names[j], row) || search_parse(names[j], row)))
            return false;
        if (test_on_gpu() || !row->kind)
            plan->count++;
    }
    if (plan->count < count)
        fputs("bench-signal: skipped the rows that need a GPU\n", stderr);
    return true;
}

/* Runs this program again with the other build's daemon and library, and reads its figures. */
static bool other_build_measure(Plan *plan) {
    char library[PATH_MAX];
    snprintf(library, sizeof library, "%s/lib", plan->against);
    const char *arguments[ROWS_MAX + 6] = {"bench-signal", "--tsv", "--no-baselines", "--build",
                                           plan->against};
    for (size_t i = 0; i < plan->count; i++)
        arguments[5 + i] = plan->rows[i].name;
    int ends[2];
    if (pipe(ends))
        return false;
    pid_t child = process_fork();
    if (!child) {
        const char *rest = getenv("LD_LIBRARY_PATH");
        char *path = NULL;
        if (asprintf(&path, "%s%s%s", library, rest ? ":" : "", rest ? rest : "") > 0 &&
            !setenv("LD_LIBRARY_PATH", path, 1) && dup2(ends[1], STDOUT_FILENO) >= 0)
            execv("/proc/self/exe", (char *const *)arguments);
        _exit(1);
    }
    close(ends[1]);
    FILE *lines = fdopen(ends[0], "r");
    for (char line[512]; lines && fgets(line, sizeof line, lines);) {
        const char *value = strstr(line, "\tkiln\t");
        for (size_t i = 0; value && i < plan->count; i++)
            if (str_is((Str){line, strcspn(line, "\t")}, plan->rows[i].name))
                plan->rows[i].figures[CONTENDER_OTHER] = strtod(value + 6, NULL);
    }
    bool ok = lines && process_wait(child, 60000) == 0;
    if (lines)
        fclose(lines);
    return ok;
}

static void header_print(const Plan *plan, kiln *k) {
    if (plan->tsv) {
        printf("# %s\n", kiln_device_info(k)->name);
        return;
    }
    printf("%s. In brackets: that time over kiln's.\n\n| row | what | unit |",
           kiln_device_info(k)->name);
    for (Contender c = 0; c < CONTENDER_COUNT; c++)
        if (c != CONTENDER_OTHER || plan->against)
            printf(" %s |", CONTENDERS[c]);
    printf("\n| --- | --- | --- | --- | --- | --- |%s\n", plan->against ? " --- |" : "");
}

static void row_print(const Plan *plan, const Row *row) {
    const char *unit = row->kind ? "µs a pair" : "µs";
    if (!plan->tsv)
        printf("| %s | %s | %s |", row->name, row->description, unit);
    for (Contender c = 0; c < CONTENDER_COUNT; c++) {
        double figure = row->figures[c];
        if (plan->tsv && figure > 0)
            printf("%s\t%s\t%s\t%.5g\t%s\n", row->name, unit, CONTENDERS[c], figure,
                   row->description);
        else if (plan->tsv || (c == CONTENDER_OTHER && !plan->against))
            continue;
        else if (figure > 0 && c != CONTENDER_KILN)
            printf(" %.3g (%.2fx) |", figure, figure / row->figures[CONTENDER_KILN]);
        else if (figure > 0)
            printf(" %.3g |", figure);
        else
            printf(" |");
    }
    if (!plan->tsv)
        putchar('\n');
}

static bool rows_measure(Plan *plan, Daemon *daemon, Error *error) {
    setenv("KILN_SOCKET", daemon->socket, 1);
    Bench bench = {.k = bench_connect(), .seed = random_u64(), .foreign = plan->build};
    if (test_on_gpu())
        searches_prepare(&bench, plan->rows, plan->count, plan->baselines);
    bool ok = daemon_wait_spare(daemon, error);
    header_print(plan, bench.k);
    for (size_t i = 0; ok && i < plan->count; i++) {
        Row *row = &plan->rows[i];
        (row->kind ? search_measure : latency_measure)(&bench, row);
        row_print(plan, row);
    }
    kiln_close(bench.k);
    return ok;
}

/* A daemon's program is named from this program's folder. */
static bool daemon_path(const char *build, char path[PATH_MAX], Error *error) {
    char own[PATH_MAX];
    char whole[PATH_MAX];
    if (!realpath(build, whole))
        return fail_errno(error, "find the other build");
    program_path(own, "");
    size_t used = 0;
    for (const char *c = own; *c && used < PATH_MAX / 2; c++)
        if (*c == '/')
            used += (size_t)snprintf(path + used, PATH_MAX - used, "../");
    return snprintf(path + used, PATH_MAX - used, "%s/bin/kilnd", whole) < PATH_MAX - (int)used ||
           fail(error, ERR_LIMIT, "the other build's path is too long");
}

int main(int argc, char **argv) {
    static Plan plan = {.baselines = true};
    if (!plan_parse(&plan, argc, argv)) {
        fputs(USAGE, stderr);
        kinds_print();
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    static Daemon daemon;
    char program[PATH_MAX];
    Error error = {0};
    if ((!plan.against || !plan.count || other_build_measure(&plan) ||
         fail(&error, ERR_INTERNAL, "the build in %s could not be timed", plan.against)) &&
        (!plan.build || daemon_path(plan.build, program, &error)) &&
        daemon_start(&daemon, &(DaemonOptions){.program = plan.build ? program : NULL}, &error) &&
        rows_measure(&plan, &daemon, &error) && daemon_stop(&daemon, &error))
        return 0;
    fprintf(stderr, "bench-signal: %s\n", error.message);
    return 1;
}
