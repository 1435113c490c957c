#include "client/cli/load.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { CLIENTS_MAX = 2048, LENGTH_MAX = 1 << 24, TICK_US = 50000 };

/* How long a client may take over its last request; longer than the daemon's default deadline. */
#define GRACE_NS (90 * NS_PER_S)

typedef struct {
    LoadPlan plan;
    LoadBoard *board;
    pid_t pids[CLIENTS_MAX]; /* 0 once reaped */
} Run;

static volatile sig_atomic_t interrupted;

static void mix_parse(const char *text, uint64_t weights[LOAD_KINDS]) {
    CLEANUP(pointer_free) char *copy = cli_alloc(strlen(text) + 1, 1);
    char *rest = memcpy(copy, text, strlen(text) + 1);
    uint64_t total = 0;
    for (char *item; (item = strsep(&rest, ","));) {
        const char *name = strsep(&item, "=");
        LoadKind kind = 0;
        while (kind < LOAD_KINDS && strcmp(name, load_kind_name(kind)) != 0)
            kind++;
        if (kind == LOAD_KINDS)
            cli_die(EXIT_USAGE, "--mix: \"%s\" is none of compile, alloc, launch, copy, correlate",
                    name);
        if (weights[kind])
            cli_die(EXIT_USAGE, "--mix names %s twice", name);
        weights[kind] = item ? min_u64(parse_count(item, "a weight in --mix"), UINT32_MAX) : 1;
        total += weights[kind];
    }
    if (!total)
        cli_die(EXIT_USAGE, "--mix needs a weight above zero");
}

static void range_check(const char *flag, uint64_t value, uint64_t most) {
    if (value < 1 || value > most)
        cli_die(EXIT_USAGE, "%s must be from 1 to %" PRIu64, flag, most);
}

static LoadPlan plan_parse(int argc, char **argv) {
    LoadPlan plan = {.clients = 4,
                     .duration_ms = 10000,
                     .seed = (uint32_t)now_ns(),
                     .size = 64 * KIB,
                     .length = 4096,
                     .sources = 1};
    const char *mix = "launch=14,copy=2,alloc=2,correlate=1,compile=1";
    // clang-format off
    const Option options[] = {
        {"clients", 'c', OPTION_COUNT, &plan.clients, "N", "client processes (default 4)"},
        {"duration", 't', OPTION_TIME, &plan.duration_ms, "TIME", "how long to run (default 10s)"},
        {"rate", 'r', OPTION_NUMBER, &plan.rate, "N", "requests a second in all (default: closed loop)"},
        {"mix", 0, OPTION_TEXT, &mix, "LIST", "default launch=14,copy=2,alloc=2,correlate=1,compile=1"},
        {"size", 0, OPTION_COUNT, &plan.size, "BYTES", "of each alloc and copy (default 65536)"},
        {"length", 0, OPTION_COUNT, &plan.length, "N", "of each correlate (default 4096)"},
        {"sources", 0, OPTION_COUNT, &plan.sources, "N", "distinct sources to compile (default 1)"},
        {"seed", 0, OPTION_COUNT, &plan.seed, "N", "repeats a run's random input"},
        {NULL},
    };
    // clang-format on
    const Usage usage = {
        "load [OPTION]...",
        "Runs client processes against the daemon, checks every result, and reports throughput,\n"
        "latency and fairness: the slowest client's count over the mean. Ctrl-C ends it early.",
        options};
    Words operands = options_parse(&usage, argc, argv);
    words_free(&operands);
    range_check("--clients", plan.clients, CLIENTS_MAX);
    range_check("--duration, in ms,", plan.duration_ms, UINT32_MAX);
    range_check("--size", plan.size, UINT32_MAX);
    range_check("--length", plan.length, LENGTH_MAX);
    range_check("--sources", plan.sources, UINT32_MAX);
    if (plan.rate < 0)
        cli_die(EXIT_USAGE, "--rate must not be negative");
    mix_parse(mix, plan.weights);
    return plan;
}

static void clients_spawn(Run *run, const int gate[2]) {
    pid_t parent = getpid();
    for (unsigned i = 0; i < run->plan.clients; i++) {
        run->pids[i] = fork();
        if (run->pids[i] < 0)
            cli_die(EXIT_RESOURCE, "cannot start client %u: %s", i, strerror(errno));
        if (run->pids[i] > 0)
            continue;
        signal(SIGINT, SIG_IGN);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(gate[1]);
        if (getppid() == parent)
            load_client_run(&run->plan, run->board, i, gate[0]);
        _exit(0);
    }
}

/* Returns how many are still running. With `force`, none is. */
static unsigned clients_reap(Run *run, bool force) {
    unsigned running = 0;
    for (unsigned i = 0; i < run->plan.clients; i++) {
        if (!run->pids[i])
            continue;
        if (force)
            kill(run->pids[i], SIGKILL);
        if (waitpid(run->pids[i], NULL, force ? 0 : WNOHANG) == 0) {
            running++;
            continue;
        }
        run->pids[i] = 0;
        LoadAccount *account = &run->board->accounts[i];
        if (!account->ended && !account->status) {
            account->status = EXIT_FAILED;
            snprintf(account->message, sizeof account->message, "%s",
                     force ? "its last request was never answered" : "the process died");
        }
    }
    return running;
}

/* A client that cannot even start ends the command, since the load would not be what was asked. */
static void clients_await(Run *run) {
    for (unsigned ready = 0; ready < run->plan.clients;) {
        usleep(TICK_US);
        clients_reap(run, false);
        ready = 0;
        for (unsigned i = 0; i < run->plan.clients; i++) {
            const LoadAccount *account = &run->board->accounts[i];
            if (!run->pids[i])
                cli_die(account->status, "client %u: %s", i, account->message);
            ready += account->ready;
        }
        print_progress("connecting", ready, run->plan.clients);
    }
}

static void interrupt_note(int number) {
    (void)number;
    interrupted = true;
}

static void clients_watch(Run *run) {
    uint64_t length = run->plan.duration_ms * NS_PER_MS;
    for (uint64_t elapsed = 0; clients_reap(run, elapsed > length + GRACE_NS);) {
        usleep(TICK_US);
        run->board->stop = interrupted;
        elapsed = now_ns() - run->board->start;
        uint64_t done = 0;
        for (unsigned i = 0; i < run->plan.clients; i++)
            done += run->board->accounts[i].done;
        char label[48];
        snprintf(label, sizeof label, "%9.0f requests/s, ms", (double)done * 1e9 / (double)elapsed);
        print_progress(label, min_u64(elapsed / NS_PER_MS, run->plan.duration_ms - 1),
                       run->plan.duration_ms);
    }
    print_progress("", run->plan.duration_ms, run->plan.duration_ms);
}

static double run_seconds(const Run *run) {
    uint64_t end = run->board->start + 1;
    for (unsigned i = 0; i < run->plan.clients; i++)
        end = max_u64(end, run->board->accounts[i].ended);
    return (double)(end - run->board->start) / 1e9;
}

/* One row, for the kinds from `first` to `last` together. */
static void row_pack(const Run *run, Pack *pack, const char *name, LoadKind first, LoadKind last) {
    static const struct {
        const char *key;
        double share;
    } quantiles[] = {{"p50_us", 0.5}, {"p99_us", 0.99}, {"p99.9_us", 0.999}};
    LoadTally sum = {0};
    uint64_t least = UINT64_MAX;
    for (unsigned i = 0; i < run->plan.clients; i++) {
        uint64_t before = sum.times.count;
        for (LoadKind kind = first; kind <= last; kind++) {
            const LoadTally *tally = &run->board->accounts[i].kinds[kind];
            if (tally->times.count)
                histogram_merge(&sum.times, &tally->times);
            sum.errors += tally->errors;
            sum.wrong += tally->wrong;
        }
        least = min_u64(least, sum.times.count - before);
    }
    double count = (double)sum.times.count;
    pack_map(pack, NULL);
    pack_text(pack, "kind", name);
    pack_u64(pack, "count", sum.times.count);
    pack_u64(pack, "errors", sum.errors);
    pack_u64(pack, "wrong", sum.wrong);
    pack_f64(pack, "per_s", round(10 * count / run_seconds(run)) / 10);
    if (sum.times.count) {
        for (size_t i = 0; i < COUNT_OF(quantiles); i++)
            pack_f64(pack, quantiles[i].key,
                     round((double)histogram_quantile(&sum.times, quantiles[i].share) / 100) / 10);
        pack_f64(pack, "max_us", round((double)sum.times.max / 100) / 10);
        pack_f64(pack, "fairness", round(1e3 * (double)(least * run->plan.clients) / count) / 1e3);
    }
    pack_end(pack);
}

static void run_report(const Run *run, const char *device) {
    static const Column columns[] = {{"kind"},   {"count"},    {"per_s"},  {"p50_us"},
                                     {"p99_us"}, {"p99.9_us"}, {"max_us"}, {"fairness"},
                                     {"errors"}, {"wrong"},    {NULL}};
    const LoadPlan *plan = &run->plan;
    CLEANUP(pack_free) Pack report = {0};
    pack_map(&report, NULL);
    pack_text(&report, "device", device);
    pack_u64(&report, "clients", plan->clients);
    pack_f64(&report, "seconds", run_seconds(run));
    plan->rate > 0 ? pack_f64(&report, "rate", plan->rate) : pack_nil(&report, "rate");
    pack_u64(&report, "seed", plan->seed);
    pack_array(&report, "requests");
    for (LoadKind kind = 0; kind < LOAD_KINDS; kind++)
        if (plan->weights[kind])
            row_pack(run, &report, load_kind_name(kind), kind, kind);
    row_pack(run, &report, "all", 0, LOAD_KINDS - 1);

    CLEANUP(document_free) Document document = {0};
    Value value = report_finish(&report, &document);
    if (common.json) {
        print_json(value);
        return;
    }
    printf("%" PRIu64 " client%s for %.1f s on %s, ", plan->clients, plan->clients > 1 ? "s" : "",
           run_seconds(run), device);
    plan->rate > 0 ? printf("%g requests a second", plan->rate) : printf("closed loop");
    printf(", seed %" PRIu64 "\n\n", plan->seed);
    print_table(map_array(value, "requests"), columns);
}

static ExitStatus run_status(const Run *run) {
    for (unsigned i = 0; i < run->plan.clients; i++) {
        const LoadAccount *account = &run->board->accounts[i];
        if (account->status) {
            cli_warn("client %u: %s", i, account->message);
            return account->status;
        }
    }
    return EXIT_OK;
}

int load_main(int argc, char **argv) {
    Run run = {plan_parse(argc, argv)};
    char device[128];
    kiln *k = cli_connect();
    snprintf(device, sizeof device, "%s", kiln_device_info(k)->name);
    cli_disconnect(&k);

    size_t size = sizeof(LoadBoard) + run.plan.clients * sizeof(LoadAccount);
    run.board = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int gate[2];
    if (run.board == MAP_FAILED || pipe(gate) != 0)
        cli_die(EXIT_RESOURCE, "cannot prepare the clients: %s", strerror(errno));
    clients_spawn(&run, gate);
    clients_await(&run);

    /* A second Ctrl-C ends everything at once. */
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt_note, .sa_flags = SA_RESETHAND},
              NULL);
    run.board->start = now_ns();
    close(gate[1]);
    clients_watch(&run);
    close(gate[0]);

    run_report(&run, device);
    ExitStatus status = run_status(&run);
    munmap(run.board, size);
    return status;
}
