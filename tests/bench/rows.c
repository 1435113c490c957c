/* Each row runs its baseline to the end before kiln's side, as busy contexts slow each other. */
#include "tests/bench/rows.h"

#include <kiln.h>

#include "tests/bench/group.h"
#include "tests/bench/side.h"

enum { WARM_UP = 2000, CLIENTS_MAX = 1000 };

/* Smoke runs take the second figure. */
#define SCALED(full, small) (bench->smoke ? (small) : (full))
#define for_each_side(side) \
    for (Side side = SCALED(SIDE_DIRECT, SIDE_KILN); (side) <= SIDE_KILN; (side)++)

/* What a group of equals reached: the first one's figures, and all first figures together. */
typedef struct {
    double figures[FIGURES_MAX];
    double total, least;
    double worst; /* the largest third figure */
} Outcome;

static Outcome group_outcome(const Group *group) {
    Outcome outcome = {.least = group->members[0].figures[0]};
    memcpy(outcome.figures, group->members[0].figures, sizeof outcome.figures);
    for (unsigned i = 0; i < group->count; i++) {
        double figure = group->members[i].figures[0];
        outcome.total += figure;
        if (group->members[i].figures[2] > outcome.worst)
            outcome.worst = group->members[i].figures[2];
        outcome.least = figure < outcome.least ? figure : outcome.least;
    }
    return outcome;
}

static bool order_run(Side side, unsigned count, Order order, Outcome *outcome, Error *error) {
    CLEANUP(group_free) Group group = {side};
    if (!group_add(&group, count, order, error))
        return false;
    group_start(&group);
    if (!group_finish(&group, error))
        return false;
    *outcome = group_outcome(&group);
    return true;
}

static bool order_compare(const Bench *bench, unsigned count, Order order, Outcome outcomes[2],
                          Error *error) {
    memset(outcomes, 0, 2 * sizeof *outcomes);
    for_each_side(side) {
        if (!order_run(side, count, order, &outcomes[side], error))
            return false;
    }
    return true;
}

#define BOTH(outcomes, member) ((const double[]){(outcomes)[0].member, (outcomes)[1].member})

static bool visit_time(Side side, unsigned count, double *median, Error *error) {
    Histogram times = {0};
    bool ran = visits_run(side, "job", count, 0, &times, error);
    *median = (double)histogram_quantile(&times, 0.5);
    return ran;
}

/* One stream needs only one hardware queue, and a context with fewer queues starts sooner. */
static bool row_process(Bench *bench, Error *error) {
    double plain;
    double tuned;
    double served;
    setenv(QUEUES_VARIABLE, "1", 1);
    bool ran = visit_time(SIDE_DIRECT, SCALED(5, 0), &tuned, error);
    unsetenv(QUEUES_VARIABLE);
    if (!ran || !visit_time(SIDE_DIRECT, SCALED(5, 0), &plain, error) ||
        !visit_time(SIDE_KILN, SCALED(201, 3), &served, error))
        return false;
    bench_report(bench, (const double[]){plain, served}, UNIT_NS, "whole short process, median");
    bench_report(bench, (const double[]){tuned, served}, UNIT_NS,
                 "the same, against a context tuned to one hardware queue");
    return true;
}

static bool row_latency(Bench *bench, Error *error) {
    Order order = {"latency", SCALED(500, 20), SCALED(WARM_UP, 50)};
    Outcome outcomes[2];
    if (!order_compare(bench, 1, order, outcomes, error))
        return false;
    bench_report(bench, BOTH(outcomes, figures[1]), UNIT_NS, "launch + sync, median");
    setenv("KILN_RING", "0", 1);
    bool ran = order_run(SIDE_KILN, 1, order, &outcomes[SIDE_KILN], error);
    unsetenv("KILN_RING");
    if (ran)
        bench_report(bench, BOTH(outcomes, figures[1]), UNIT_NS,
                     "launch + sync, median, socket only");
    return ran;
}

static bool row_pipeline(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!order_compare(bench, 1, (Order){"pipeline", SCALED(500, 20), SCALED(20000, 500)}, outcomes,
                       error))
        return false;
    bench_report(bench, BOTH(outcomes, total), UNIT_RATE,
                 "pipelined launches with changing arguments");
    return true;
}

static Order order_crowded(const Bench *bench) {
    return (Order){"latency", SCALED(1000, 50), SCALED(200, 5)};
}

static bool row_clients(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!order_compare(bench, 8, order_crowded(bench), outcomes, error))
        return false;
    double shares[2] = {0};
    for_each_side(side) {
        shares[side] = 100 * outcomes[side].least / (outcomes[side].total / 8);
    }
    bench_report(bench, BOTH(outcomes, total), UNIT_RATE, "8 clients, launch + sync in all");
    bench_report(bench, shares, UNIT_PERCENT, "8 clients, slowest against the mean");
    return true;
}

static bool row_copy(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!order_compare(bench, 1, (Order){"copy", 0, SCALED(256, 4) * MIB}, outcomes, error))
        return false;
    for (unsigned i = 0; i < 4; i++)
        bench_report(bench, BOTH(outcomes, figures[i]), UNIT_BANDWIDTH, "256 MiB %s %s",
                     i % 2 ? "to" : "from", i < 2 ? "a shared host buffer" : "plain memory");
    return true;
}

static bool row_alloc(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!order_compare(bench, 1, (Order){"alloc", SCALED(300, 20), 4 * MIB}, outcomes, error))
        return false;
    double times[2] = {0};
    for_each_side(side) {
        times[side] = 1e9 / outcomes[side].total;
    }
    bench_report(bench, times, UNIT_NS, "alloc + free of 4 MiB, mean");
    return true;
}

/* Contexts cannot be made at this rate, so the baseline gets only as many as fit on any card. */
static bool row_arrivals(Bench *bench, Error *error) {
    double p99[2] = {0};
    for_each_side(side) {
        unsigned count = side == SIDE_KILN ? SCALED(200, 5) : 6;
        Order spin = {"spin", side == SIDE_KILN ? 20 * count + 20 : 2000, SCALED(100, 10)};
        CLEANUP(group_free) Group group = {side};
        Histogram times = {0};
        if (!group_add(&group, 1, spin, error))
            return false;
        group_start(&group);
        if (!visits_run(side, "job", count, 20, &times, error) || !group_finish(&group, error))
            return false;
        p99[side] = (double)histogram_quantile(&times, 0.99);
    }
    bench_report(bench, p99, UNIT_NS, "50 short processes a second beside 100 ms kernels, p99");
    return true;
}

static bool row_gate(Bench *bench, Error *error) {
    double worst[2] = {0};
    double kernel_ns = 0;
    for_each_side(side) {
        CLEANUP(group_free) Group group = {side};
        Histogram times = {0};
        if (!group_add(&group, 1, (Order){"spin", 0, SCALED(2000, 100)}, error) ||
            !group_add(&group, 1, (Order){"latency", SCALED(1900, 90), SCALED(200, 5)}, error))
            return false;
        group_start(&group);
        if (!visits_run(side, "visit", side == SIDE_KILN ? SCALED(85, 3) : 3, 20, &times, error) ||
            !group_finish(&group, error))
            return false;
        kernel_ns = group.members[0].figures[0];
        worst[side] = group.members[1].figures[2];
    }
    bench_report(bench, worst, UNIT_NS,
                 "worst launch + sync beside a %.1f s kernel while others come and go",
                 SCALED(kernel_ns / 1e9, 0.1));
    return true;
}

/* Puts a source in the compile cache, without loading it into the worker that the clients share. */
static bool source_cache(Bench *bench, const char *source, Error *error) {
    kiln *k;
    bool cached = !kiln_connect(&k, &(kiln_options){sizeof(kiln_options), .isolated = true}) &&
                  !kiln_compile(k, source, NULL, &(kiln_module){0});
    if (!cached)
        error_set(error, ERR_INTERNAL, "%s", kiln_error(k));
    kiln_close(k);
    return cached && daemon_wait_spare(&bench->daemon, error);
}

static bool row_newcomer(Bench *bench, Error *error) {
    static const char source[] = SIDE_SOURCE "// another module\n";
    unsigned ms = SCALED(1000 * bench->kernel_s, 300);
    double served[2] = {0};
    double worst[2] = {0};
    if (!source_cache(bench, source, error))
        return false;
    for_each_side(side) {
        CLEANUP(group_free) Group group = {side};
        if (!group_add(&group, 1, (Order){"spin", 0, ms}, error) ||
            !group_add(&group, 1, (Order){"latency", ms * 9 / 10, SCALED(200, 5)}, error))
            return false;
        group_start(&group);
        sleep_ms(ms / 10);
        setenv(SIDE_SOURCE_VARIABLE, source, 1);
        bool ran = visit_time(side, 1, &served[side], error);
        unsetenv(SIDE_SOURCE_VARIABLE);
        if (!ran || !group_finish(&group, error))
            return false;
        worst[side] = group.members[1].figures[2];
    }
    bench_report(bench, served, UNIT_NS,
                 "a whole process that loads a cached module beside a %u s kernel", ms / 1000);
    bench_report(bench, worst, UNIT_NS, "a warm client's worst launch + sync meanwhile");
    return true;
}

static bool row_frees(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!order_compare(bench, 1, (Order){"frees", SCALED(1000, 20), SCALED(20000, 200)}, outcomes,
                       error))
        return false;
    bench_report(bench, BOTH(outcomes, total), UNIT_NS, "20,000 frees beside a busy stream");
    return true;
}

static bool row_crowd(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!order_run(SIDE_KILN, 8, order_crowded(bench), &outcomes[0], error) ||
        !order_run(SIDE_KILN, SCALED(GROUP_MAX, 4), order_crowded(bench), &outcomes[1], error))
        return false;
    bench_report(bench, BOTH(outcomes, total), UNIT_RATE, "64 clients in all, against 8");
    bench_report(bench, BOTH(outcomes, worst), UNIT_NS, "their worst launch + sync");
    return true;
}

/* With the long kernel's stream, 7 clients are as many as a context has hardware queues for. */
static bool row_queues(Bench *bench, Error *error) {
    static const unsigned counts[] = {7, 24};
    double worst[2] = {0};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        CLEANUP(group_free) Group slow = {SIDE_KILN};
        CLEANUP(group_free) Group quick = {SIDE_KILN};
        if (!group_add(&slow, 1, (Order){"spin", SCALED(1000, 20), SCALED(100, 10)}, error) ||
            !group_add(&quick, SCALED(counts[i], 2), (Order){"steps", SCALED(1000, 20), 100000},
                       error))
            return false;
        group_start(&slow);
        group_start(&quick);
        if (!group_finish(&quick, error) || !group_finish(&slow, error))
            return false;
        worst[i] = group_outcome(&quick).worst;
    }
    bench_report(bench, worst, UNIT_NS,
                 "worst call beside 100 ms kernels, 24 clients with short kernels against 7");
    return true;
}

typedef struct {
    unsigned count;
    kiln *clients[CLIENTS_MAX];
} Idlers;

/* Each makes enough calls for the library to treat it as a client that has been busy. */
static bool idlers_sync(Idlers *idlers, unsigned calls, Error *error) {
    for (unsigned i = 0; i < idlers->count; i++)
        for (unsigned call = 0; call < calls; call++)
            if (kiln_sync(idlers->clients[i]))
                return fail(error, ERR_INTERNAL, "client %u: %s", i,
                            kiln_error(idlers->clients[i]));
    return true;
}

static bool idlers_connect(Idlers *idlers, unsigned count, Error *error) {
    while (idlers->count < count) {
        kiln **k = &idlers->clients[idlers->count++];
        if (kiln_connect(k, NULL))
            return fail(error, ERR_INTERNAL, "client %u: %s", idlers->count - 1, kiln_error(*k));
    }
    return idlers_sync(idlers, 64, error);
}

static void idlers_free(Idlers *idlers) {
    while (idlers->count)
        kiln_close(idlers->clients[--idlers->count]);
}

/* The baseline is one process that holds a context; it is idle, so it can be watched alongside. */
static bool row_idle(Bench *bench, Error *error) {
    CLEANUP(group_free) Group group = {SIDE_DIRECT};
    CLEANUP(idlers_free) Idlers idlers = {0};
    if (!group_add(&group, SCALED(1, 0), (Order){"latency", 0, 1}, error) ||
        !idlers_connect(&idlers, SCALED(100, 5), error))
        return false;
    sleep_ms(SCALED(1000, 0));
    const pid_t pids[2] = {group.members[0].pid, bench->daemon.pid};
    double before[2] = {0};
    double load[2] = {0};
    double memory[2] = {0};
    uint64_t start = now_ns();
    for_each_side(side) {
        before[side] = (double)family_usage(pids[side]).cpu_ns;
    }
    sleep_ms(SCALED(3000, 10));
    for_each_side(side) {
        double used = (double)family_usage(pids[side]).cpu_ns - before[side];
        load[side] = 100 * used / (double)(now_ns() - start);
        memory[side] = (double)process_memory(pids[side]);
    }
    if (!idlers_sync(&idlers, 1, error))
        return false;
    bench_report(bench, load, UNIT_PERCENT,
                 "100 idle clients, share of a core for all the daemon's processes");
    bench_report(bench, memory, UNIT_BYTES, "100 idle clients, the supervisor's resident memory");
    return true;
}

static bool row_soak(Bench *bench, Error *error) {
    unsigned busy = SCALED(GROUP_MAX, 4);
    unsigned ms = SCALED(1000 * bench->soak_s, 200);
    Outcome outcomes[2];
    CLEANUP(idlers_free) Idlers idlers = {0};
    CLEANUP(group_free) Group group = {SIDE_KILN};
    if (!order_run(SIDE_KILN, 8, order_crowded(bench), &outcomes[0], error) ||
        !idlers_connect(&idlers, SCALED(CLIENTS_MAX, 20) - busy, error) ||
        !group_add(&group, busy, (Order){"latency", ms, SCALED(200, 5)}, error))
        return false;
    group_start(&group);
    sleep_ms(ms / 10);
    Usage early = family_usage(bench->daemon.pid);
    sleep_ms(ms / 10 * 8);
    Usage late = family_usage(bench->daemon.pid);
    if (!group_finish(&group, error) || !idlers_sync(&idlers, 1, error))
        return false;
    outcomes[1] = group_outcome(&group);
    bench_report(bench, BOTH(outcomes, total), UNIT_RATE,
                 "1,000 clients, 64 busy, %u s without an error, against 8 clients", ms / 1000);
    bench_report(bench, (const double[]){(double)early.memory, (double)late.memory}, UNIT_BYTES,
                 "the daemon's resident memory, late against early");
    bench_report(bench, (const double[]){(double)early.fds, (double)late.fds}, UNIT_COUNT,
                 "the daemon's descriptors, late against early");
    return true;
}

const Row bench_rows[] = {
    {"process", row_process}, {"latency", row_latency},   {"pipeline", row_pipeline},
    {"clients", row_clients}, {"crowd", row_crowd},       {"queues", row_queues},
    {"copy", row_copy},       {"alloc", row_alloc},       {"arrivals", row_arrivals},
    {"gate", row_gate},       {"newcomer", row_newcomer}, {"frees", row_frees},
    {"idle", row_idle},       {"soak", row_soak},         {NULL},
};
