/* Each row runs its baseline to the end before kiln's side, as busy contexts slow each other. */
#include "tests/bench/rows.h"

#include <kiln.h>

#include "tests/bench/crew.h"

enum { WARM_UP = 2000, CLIENTS_MAX = 1000 };

/* Smoke runs take the second figure. */
#define SCALED(full, small) (bench->smoke ? (small) : (full))
#define for_each_side(side) \
    for (Side side = SCALED(SIDE_DIRECT, SIDE_KILN); (side) <= SIDE_KILN; (side)++)

/* What a crew of equals reached: the first one's figures, and all first figures together. */
typedef struct {
    double figures[FIGURES_MAX];
    double total, least;
} Outcome;

static Outcome crew_outcome(const Crew *crew) {
    Outcome outcome = {.least = crew->members[0].figures[0]};
    memcpy(outcome.figures, crew->members[0].figures, sizeof outcome.figures);
    for (unsigned i = 0; i < crew->count; i++) {
        double figure = crew->members[i].figures[0];
        outcome.total += figure;
        outcome.least = figure < outcome.least ? figure : outcome.least;
    }
    return outcome;
}

static bool task_run(Side side, unsigned count, Task task, Outcome *outcome, Error *error) {
    CLEANUP(crew_free) Crew crew = {side};
    if (!crew_add(&crew, count, task, error))
        return false;
    crew_start(&crew);
    if (!crew_finish(&crew, error))
        return false;
    *outcome = crew_outcome(&crew);
    return true;
}

static bool task_compare(const Bench *bench, unsigned count, Task task, Outcome outcomes[2],
                         Error *error) {
    memset(outcomes, 0, 2 * sizeof *outcomes);
    for_each_side(side) {
        if (!task_run(side, count, task, &outcomes[side], error))
            return false;
    }
    return true;
}

#define BOTH(outcomes, member) ((const double[]){(outcomes)[0].member, (outcomes)[1].member})

static bool job_time(Side side, unsigned count, double *median, Error *error) {
    Histogram times = {0};
    bool ran = jobs_run(side, "job", count, 0, &times, error);
    *median = (double)histogram_quantile(&times, 0.5);
    return ran;
}

/* One stream needs only one hardware queue, and a context with fewer queues starts sooner. */
static bool row_process(Bench *bench, Error *error) {
    double plain;
    double tuned;
    double served;
    setenv(QUEUES_VARIABLE, "1", 1);
    bool ran = job_time(SIDE_DIRECT, SCALED(5, 0), &tuned, error);
    unsetenv(QUEUES_VARIABLE);
    if (!ran || !job_time(SIDE_DIRECT, SCALED(5, 0), &plain, error) ||
        !job_time(SIDE_KILN, SCALED(201, 3), &served, error))
        return false;
    bench_report(bench, (const double[]){plain, served}, UNIT_NS, GOAL_SPEEDUP_ABOVE, 100,
                 "whole short process, median");
    bench_report(bench, (const double[]){tuned, served}, UNIT_NS, GOAL_SPEEDUP_ABOVE, 100,
                 "the same, against a context tuned to one hardware queue");
    return true;
}

static bool row_latency(Bench *bench, Error *error) {
    Task task = {"latency", SCALED(500, 20), SCALED(WARM_UP, 50)};
    Outcome outcomes[2];
    if (!task_compare(bench, 1, task, outcomes, error))
        return false;
    bench_report(bench, BOTH(outcomes, figures[1]), UNIT_NS, GOAL_RATIO_BELOW, 1.25,
                 "launch + sync, median");
    setenv("KILN_RING", "0", 1);
    bool ran = task_run(SIDE_KILN, 1, task, &outcomes[SIDE_KILN], error);
    unsetenv("KILN_RING");
    if (ran)
        bench_report(bench, BOTH(outcomes, figures[1]), UNIT_NS, GOAL_RATIO_BELOW, 3,
                     "launch + sync, median, socket only");
    return ran;
}

static bool row_pipeline(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!task_compare(bench, 1, (Task){"pipeline", SCALED(500, 20), SCALED(20000, 500)}, outcomes,
                      error))
        return false;
    bench_report(bench, BOTH(outcomes, total), UNIT_RATE, GOAL_RATIO_ABOVE, 2,
                 "pipelined launches with changing arguments");
    return true;
}

static Task task_crowded(const Bench *bench) {
    return (Task){"latency", SCALED(1000, 50), SCALED(200, 5)};
}

static bool row_clients(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!task_compare(bench, 8, task_crowded(bench), outcomes, error))
        return false;
    double shares[2] = {0};
    for_each_side(side) {
        shares[side] = 100 * outcomes[side].least / (outcomes[side].total / 8);
    }
    bench_report(bench, BOTH(outcomes, total), UNIT_RATE, GOAL_RATIO_ABOVE, 40,
                 "8 clients, launch + sync in all");
    bench_report(bench, shares, UNIT_PERCENT, GOAL_ABOVE, 80,
                 "8 clients, slowest against the mean");
    return true;
}

static bool row_copy(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!task_compare(bench, 1, (Task){"copy", 0, SCALED(256, 4) * MIB}, outcomes, error))
        return false;
    for (unsigned i = 0; i < 4; i++)
        bench_report(bench, BOTH(outcomes, figures[i]), UNIT_BANDWIDTH, GOAL_RATIO_ABOVE,
                     i < 2 ? 0.95 : 0.9, "256 MiB %s %s", i % 2 ? "to" : "from",
                     i < 2 ? "a shared host buffer" : "plain memory");
    return true;
}

static bool row_alloc(Bench *bench, Error *error) {
    Outcome outcomes[2];
    if (!task_compare(bench, 1, (Task){"alloc", SCALED(300, 20), 4 * MIB}, outcomes, error))
        return false;
    double times[2] = {0};
    for_each_side(side) {
        times[side] = 1e9 / outcomes[side].total;
    }
    bench_report(bench, times, UNIT_NS, GOAL_SPEEDUP_ABOVE, 5, "alloc + free of 4 MiB, mean");
    return true;
}

/* Contexts cannot be made at this rate, so the baseline gets only as many as fit on any card. */
static bool row_arrivals(Bench *bench, Error *error) {
    double p99[2] = {0};
    for_each_side(side) {
        unsigned count = side == SIDE_KILN ? SCALED(200, 5) : 6;
        Task spin = {"spin", side == SIDE_KILN ? 20 * count + 20 : 2000, SCALED(100, 10)};
        CLEANUP(crew_free) Crew crew = {side};
        Histogram times = {0};
        if (!crew_add(&crew, 1, spin, error))
            return false;
        crew_start(&crew);
        if (!jobs_run(side, "job", count, 20, &times, error) || !crew_finish(&crew, error))
            return false;
        p99[side] = (double)histogram_quantile(&times, 0.99);
    }
    bench_report(bench, p99, UNIT_NS, GOAL_BELOW, 20e6,
                 "50 short processes a second beside 100 ms kernels, p99");
    return true;
}

static bool row_gate(Bench *bench, Error *error) {
    double worst[2] = {0};
    double kernel_ns = 0;
    for_each_side(side) {
        CLEANUP(crew_free) Crew crew = {side};
        Histogram times = {0};
        if (!crew_add(&crew, 1, (Task){"spin", 0, SCALED(2000, 100)}, error) ||
            !crew_add(&crew, 1, (Task){"latency", SCALED(1900, 90), SCALED(200, 5)}, error))
            return false;
        crew_start(&crew);
        if (!jobs_run(side, "visit", side == SIDE_KILN ? SCALED(85, 3) : 3, 20, &times, error) ||
            !crew_finish(&crew, error))
            return false;
        kernel_ns = crew.members[0].figures[0];
        worst[side] = crew.members[1].figures[2];
    }
    bench_report(bench, worst, UNIT_NS, GOAL_BELOW, 5e6,
                 "worst launch + sync beside a %.1f s kernel while others come and go",
                 SCALED(kernel_ns / 1e9, 0.1));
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
    CLEANUP(crew_free) Crew crew = {SIDE_DIRECT};
    CLEANUP(idlers_free) Idlers idlers = {0};
    if (!crew_add(&crew, SCALED(1, 0), (Task){"latency", 0, 1}, error) ||
        !idlers_connect(&idlers, SCALED(100, 5), error))
        return false;
    sleep_ms(SCALED(1000, 0));
    const pid_t pids[2] = {crew.members[0].pid, bench->daemon.pid};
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
    bench_report(bench, load, UNIT_PERCENT, GOAL_BELOW, 0.5,
                 "100 idle clients, share of a core for all the daemon's processes");
    bench_report(bench, memory, UNIT_BYTES, GOAL_BELOW, 20 * MIB,
                 "100 idle clients, the supervisor's resident memory");
    return true;
}

static bool row_soak(Bench *bench, Error *error) {
    unsigned busy = SCALED(CREW_MAX, 4);
    unsigned ms = SCALED(1000 * bench->soak_s, 200);
    Outcome outcomes[2];
    CLEANUP(idlers_free) Idlers idlers = {0};
    CLEANUP(crew_free) Crew crew = {SIDE_KILN};
    if (!task_run(SIDE_KILN, 8, task_crowded(bench), &outcomes[0], error) ||
        !idlers_connect(&idlers, SCALED(CLIENTS_MAX, 20) - busy, error) ||
        !crew_add(&crew, busy, (Task){"latency", ms, SCALED(200, 5)}, error))
        return false;
    crew_start(&crew);
    sleep_ms(ms / 10);
    Usage early = family_usage(bench->daemon.pid);
    sleep_ms(ms / 10 * 8);
    Usage late = family_usage(bench->daemon.pid);
    if (!crew_finish(&crew, error) || !idlers_sync(&idlers, 1, error))
        return false;
    outcomes[1] = crew_outcome(&crew);
    bench_report(bench, BOTH(outcomes, total), UNIT_RATE, GOAL_NONE, 0,
                 "1,000 clients, 64 busy, %u s without an error, against 8 clients", ms / 1000);
    bench_report(bench, (const double[]){(double)early.memory, (double)late.memory}, UNIT_BYTES,
                 GOAL_RATIO_BELOW, 1.01, "the daemon's resident memory, late against early");
    bench_report(bench, (const double[]){(double)early.fds, (double)late.fds}, UNIT_COUNT,
                 GOAL_RATIO_BELOW, 1, "the daemon's descriptors, late against early");
    return true;
}

const Row bench_rows[] = {
    {"process", row_process},
    {"latency", row_latency},
    {"pipeline", row_pipeline},
    {"clients", row_clients},
    {"copy", row_copy},
    {"alloc", row_alloc},
    {"arrivals", row_arrivals},
    {"gate", row_gate},
    {"idle", row_idle},
    {"soak", row_soak},
    {NULL},
};
