/*
 * kiln-worker: one context on one device. The main thread receives from the supervisor, notices
 * faults and ends the process, and never waits for the device. The caretaker releases what is no
 * longer needed, which may take a while. Each client has a thread of its own.
 */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "daemon/runtime/ending.h"
#include "daemon/runtime/uplink.h"
#include "daemon/runtime/wait.h"
#include "daemon/worker/roster.h"
#include "daemon/worker/worker.h"

enum { CHECK_INTERVAL_MS = 50, TIDY_INTERVAL_MS = 100, DOZING_INTERVAL_MS = 1000 };
#define ANSWER_GRACE_NS (100 * NS_PER_MS)
#define DRAIN_QUIET_NS (200 * NS_PER_MS)
#define DUMP_DELAY_NS (2 * NS_PER_S) /* from the end of a kernel to the start of its core dump */

static sem_t trim_wanted;

static int interval_ms(int when_busy) {
    return atomic_load(&device.board->dozing) ? DOZING_INTERVAL_MS : when_busy;
}

static void *caretaker_main(void *unused) {
    device_attach_thread();
    worker_warm();
    uplink_send(&(Packet){.type = PACKET_READY}, -1);
    while (!ending_cause()) {
        poller_release();
        uint64_t due = now_ns() + (uint64_t)interval_ms(TIDY_INTERVAL_MS) * NS_PER_MS;
        struct timespec until = {(time_t)(due / NS_PER_S), (long)(due % NS_PER_S)};
        if (sem_clockwait(&trim_wanted, CLOCK_MONOTONIC, &until) == 0) {
            memory_trim(false);
            uplink_send(&(Packet){.type = PACKET_TRIMMED}, -1);
        } else {
            memory_tidy();
            /* Text that follows a fault must wait until the suspects are known. */
            if (output_is_awaited())
                output_collect();
        }
    }
    return unused;
}

static _Noreturn void worker_end(void) {
    uplink_send(&(Packet){.type = PACKET_ENDING, .end = *ending_cause()}, -1);
    uplink_abandon();
    for (uint64_t start = now_ns(); roster_is_busy() && now_ns() - start < ANSWER_GRACE_NS;)
        usleep(100);
    roster_close();
    _exit(EXIT_FAILURE);
}

/* A drain is over once nothing runs and no request has come for a moment. */
static bool worker_is_drained(void) {
    static uint64_t last_served, quiet_since;
    uint64_t served = 1;
    for (size_t method = 0; method < METHOD_COUNT; method++)
        served += atomic_load(&device.board->tally.methods[method].nanoseconds);
    if (served != last_served || roster_is_busy() || !streams_idle() || device_is_dumping())
        quiet_since = now_ns();
    last_served = served;
    if (device.dump_file)
        return now_ns() - quiet_since > DUMP_DELAY_NS;
    return roster_is_empty() || now_ns() - quiet_since > DRAIN_QUIET_NS;
}

static void packets_receive(bool *draining) {
    Packet packet;
    int fd = -1;
    ChannelStatus status;
    while ((status = channel_receive(WORKER_CHANNEL_FD, &packet, &fd)) == CHANNEL_OK) {
        if (packet.type == PACKET_ANSWER)
            uplink_deliver(&packet, fd);
        else if (packet.type == PACKET_ADOPT)
            client_start(&packet, fd);
        else if (packet.type == PACKET_EXPIRE)
            ending_begin(&packet.end);
        else if (packet.type == PACKET_TRIM)
            sem_post(&trim_wanted);
        else if (packet.type == PACKET_DRAIN)
            *draining = true;
    }
    if (status == CHANNEL_CLOSED)
        _exit(EXIT_FAILURE);
}

static _Noreturn void worker_serve(int ending_fd) {
    struct pollfd watched[] = {{WORKER_CHANNEL_FD, POLLIN, 0}, {ending_fd, POLLIN, 0}};
    bool draining = false;
    for (uint64_t next_check = 0; !ending_cause();) {
        poll(watched, COUNT_OF(watched),
             draining ? CHECK_INTERVAL_MS : interval_ms(CHECK_INTERVAL_MS));
        packets_receive(&draining);
        if (now_ns() >= next_check) {
            streams_check();
            next_check = now_ns() + CHECK_INTERVAL_MS * NS_PER_MS / 2;
        }
        if (draining && worker_is_drained())
            _exit(EXIT_SUCCESS);
    }
    worker_end();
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
    sem_init(&trim_wanted, 0, 0);

    Error error = {0};
    int device_count = 0;
    int ending_fd = ending_open();
    bool opened = ending_fd >= 0 ? worker_open(&device_count, &error)
                                 : fail_errno(&error, "create an eventfd");
    Packet report = {.type = PACKET_OPENED, .size = (uint64_t)device_count};
    if (opened)
        worker_describe(&report.info);
    else
        packet_set_error(&report, &error);
    uplink_send(&report, -1);

    pthread_t caretaker;
    if (!opened || pthread_create(&caretaker, NULL, caretaker_main, NULL) != 0)
        _exit(EXIT_FAILURE);
    pthread_detach(caretaker);
    worker_serve(ending_fd);
}
