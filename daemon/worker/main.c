/*
 * kiln-worker: one context on one device. The main thread receives from the supervisor, notices
 * faults and ends the process, and never waits for the device. The caretaker releases what is no
 * longer needed, which may take a while. Each client has a thread of its own.
 */
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "daemon/runtime/poller.h"
#include "daemon/runtime/reclaim.h"
#include "daemon/worker/process/setup.h"
#include "daemon/worker/session/roster.h"
#include "daemon/worker/session/thread.h"
#include "daemon/worker/warmup.h"

enum { CHECK_INTERVAL_MS = 50, TIDY_INTERVAL_MS = 100, DOZING_INTERVAL_MS = 1000 };
#define ANSWER_GRACE_NS (100 * NS_PER_MS)
#define DRAIN_QUIET_NS (200 * NS_PER_MS)
#define DUMP_DELAY_NS (2 * NS_PER_S) /* from the end of a kernel to the start of its core dump */

typedef struct {
    Worker worker;
    sem_t trim_wanted;
    bool draining;
    uint64_t last_served, quiet_since; /* while draining */
} Process;

static int interval_ms(const Worker *worker, int when_busy) {
    return atomic_load(&worker->runtime.device.board->dozing) ? DOZING_INTERVAL_MS : when_busy;
}

static void *caretaker_main(void *argument) {
    Process *process = argument;
    Worker *worker = &process->worker;
    Task task = {.runtime = &worker->runtime};
    device_attach_thread(&worker->runtime.device);
    warmup_run(worker, &task);
    uplink_send(&(Packet){.type = PACKET_READY}, -1);
    while (!ending_cause(&worker->runtime.ending)) {
        poller_release(&task);
        uint64_t due = now_ns() + (uint64_t)interval_ms(worker, TIDY_INTERVAL_MS) * NS_PER_MS;
        struct timespec until = timespec_from(due);
        if (sem_clockwait(&process->trim_wanted, CLOCK_MONOTONIC, &until) == 0) {
            reclaim_unused(&task, false);
            uplink_send(&(Packet){.type = PACKET_TRIMMED}, -1);
        } else {
            reclaim_expired(&task);
            /* Text that follows a fault must wait until the suspects are known. */
            if (output_is_awaited(&worker->output))
                output_collect(&worker->output);
        }
    }
    ending_park();
}

static _Noreturn void worker_end(Worker *worker) {
    uplink_send(&(Packet){.type = PACKET_ENDING, .end = *ending_cause(&worker->runtime.ending)},
                -1);
    uplink_abandon(&worker->runtime.uplink);
    for (uint64_t start = now_ns();
         roster_is_busy(&worker->roster) && now_ns() - start < ANSWER_GRACE_NS;)
        usleep(100);
    roster_close(worker);
    _exit(EXIT_FAILURE);
}

/* A drain is over once nothing runs and no request has come for a moment. */
static bool worker_is_drained(Process *process) {
    Worker *worker = &process->worker;
    uint64_t served = 1;
    for (size_t method = 0; method < METHOD_COUNT; method++)
        served += atomic_load(&worker->runtime.device.board->tally.methods[method].nanoseconds);
    if (served != process->last_served || roster_is_busy(&worker->roster) ||
        !streams_idle(&worker->runtime) || device_is_dumping(&worker->runtime.device))
        process->quiet_since = now_ns();
    process->last_served = served;
    if (worker->runtime.device.dump_file)
        return now_ns() - process->quiet_since > DUMP_DELAY_NS;
    return roster_is_empty(&worker->roster) || now_ns() - process->quiet_since > DRAIN_QUIET_NS;
}

static void packet_serve(Process *process, const Packet *packet, int fd) {
    Worker *worker = &process->worker;
    switch (packet->type) {
    case PACKET_ANSWER:
        uplink_deliver(&worker->runtime.uplink, packet, fd);
        break;
    case PACKET_ADOPT:
        client_start(worker, packet, fd);
        break;
    case PACKET_EXPIRE:
        roster_condemn(worker, &packet->end);
        break;
    case PACKET_CANCEL:
        roster_cancel(worker, packet->client, packet->size);
        break;
    case PACKET_GATHER:
        roster_gather(worker, packet->client);
        break;
    case PACKET_TRIM:
        sem_post(&process->trim_wanted);
        break;
    case PACKET_EVACUATE:
        roster_evacuate(worker);
        process->draining = true;
        break;
    case PACKET_DRAIN:
        process->draining = true;
        break;
    default: /* PACKET_WAKE has done its job by arriving */
        break;
    }
}

static void packets_receive(Process *process) {
    Packet packet;
    int fd = -1;
    ChannelStatus status;
    while ((status = channel_receive(WORKER_CHANNEL_FD, &packet, &fd)) == CHANNEL_OK)
        packet_serve(process, &packet, fd);
    if (status == CHANNEL_CLOSED)
        _exit(EXIT_FAILURE);
}

static _Noreturn void worker_serve(Process *process) {
    Worker *worker = &process->worker;
    struct pollfd watched[] = {{WORKER_CHANNEL_FD, POLLIN, 0},
                               {worker->runtime.ending.wake_fd, POLLIN, 0}};
    for (uint64_t next_check = 0; !ending_cause(&worker->runtime.ending);) {
        poll(watched, COUNT_OF(watched),
             process->draining ? CHECK_INTERVAL_MS : interval_ms(worker, CHECK_INTERVAL_MS));
        packets_receive(process);
        if (now_ns() >= next_check) {
            streams_check(&worker->runtime);
            gate_watch(&worker->runtime);
            next_check = now_ns() + CHECK_INTERVAL_MS * NS_PER_MS / 2;
        }
        if (process->draining && worker_is_drained(process))
            _exit(EXIT_SUCCESS);
    }
    worker_end(worker);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        (void)fprintf(stderr, "%s is started by kilnd and takes no arguments\n", argv[0]);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)signal(SIGPIPE, SIG_IGN);
    /* A service manager signals every process of the unit; the supervisor orders the drain. */
    (void)signal(SIGTERM, SIG_IGN);
    /* Requests that need a megabyte or two must not fault it in afresh each time. */
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    Process process = {0};
    sem_init(&process.trim_wanted, 0, 0);

    Error error = {0};
    int device_count = 0;
    bool opened = worker_open(&process.worker, &device_count, &error);
    Packet report = {.type = PACKET_OPENED, .size = (uint64_t)device_count};
    if (opened)
        worker_describe(&process.worker, &report.info);
    else
        packet_set_error(&report, &error);
    uplink_send(&report, -1);

    roster_open(&process.worker);
    pthread_t caretaker;
    if (!opened || pthread_create(&caretaker, NULL, caretaker_main, &process) != 0)
        _exit(EXIT_FAILURE);
    pthread_detach(caretaker);
    worker_serve(&process);
}
