#include "daemon/supervisor/workers/worker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "daemon/common/memfile.h"
#include "daemon/supervisor/log.h"
#include "daemon/supervisor/registry/registry.h"
#include "daemon/supervisor/workers/child.h"

enum { PACKETS_PER_TURN = 64, START_TIMEOUT_MS = 120000, OUTBOX_MAX = 16384 };

typedef struct {
    List link;
    Packet packet;
    int fd;
} QueuedPacket;

static int setup_create(const WorkerTemplate *template, const Worker *worker, bool dumps,
                        Error *error) {
    unsigned device = worker->device;
    const Config *config = &worker->core->config;
    CLEANUP(pack_free) Pack setup = {0};
    pack_map(&setup, NULL);
    pack_text(&setup, "version", KILN_VERSION);
    pack_bool(&setup, "cpu", config->device.cpu);
    pack_u64(&setup, "index", device);
    pack_u64(&setup, "ordinal", device_ordinal(&config->device, device));
    pack_u64(&setup, "warm_memory", config->warm_memory);
    if (dumps)
        pack_text(&setup, "coredump_dir", config->coredump_dir);
    if (worker->jit_cache.path)
        pack_text(&setup, "jit_cache", worker->jit_cache.path);
    pack_encoded(&setup, "sources", pack_bytes(&template->warm_sources));
    pack_array(&setup, "ffts");
    for (unsigned i = 0; i < config->warm_fft_count; i++)
        pack_u64(&setup, NULL, config->warm_ffts[i]);
    pack_finish(&setup);
    if (!setup.failed)
        return memfile_from(pack_bytes(&setup), error);
    (void)fail_memory(error);
    return -1;
}

static void queued_packet_free(QueuedPacket *queued) {
    list_remove(&queued->link);
    fd_close(&queued->fd);
    free(queued);
}

static void worker_free(Worker *worker) {
    if (worker->board)
        munmap(worker->board, sizeof *worker->board);
    fd_close(&worker->channel);
    fd_close(&worker->board_fd);
    jit_cache_close(&worker->jit_cache);
    free(worker);
}

static void worker_handle_closed(uv_handle_t *handle) {
    Worker *worker = handle->data;
    if (--worker->open_handles == 0)
        worker_free(worker);
}

static void worker_close(Worker *worker) {
    list_for_each(QueuedPacket, queued, &worker->outbox, link)
        queued_packet_free(queued);
    uv_close((uv_handle_t *)&worker->process, worker_handle_closed);
    uv_close((uv_handle_t *)&worker->poll, worker_handle_closed);
}

Session *session_in_worker(const Worker *worker, uint64_t id) {
    Session *session = session_find(worker->user->registry, id);
    return session && session->worker == worker ? session : NULL;
}

void worker_dismiss(Worker *worker, uint64_t grace) {
    uint64_t due = core_now(worker->core) + grace;
    if (!worker->leaving || due < worker->kill_at)
        worker->kill_at = due;
    worker->leaving = true;
    core_wake(worker->core);
}

void worker_retire(Worker *worker) {
    if (worker->leaving)
        return;
    worker->retired = true;
    PacketType type = worker->core->handing_over ? PACKET_EVACUATE : PACKET_DRAIN;
    worker_send(worker, &(Packet){.type = type}, -1);
    worker_dismiss(
        worker, worker->ready || !worker_is_empty(worker) ? worker->core->config.drain_timeout : 0);
}

/* A worker whose channel has closed is exiting; one that is not soon gone is killed. */
static void worker_hang_up(Worker *worker, uint64_t grace) {
    uv_poll_stop(&worker->poll);
    worker->hung_up = true;
    worker_dismiss(worker, grace);
}

static void worker_receive(Worker *worker, unsigned most) {
    for (; most && !worker->hung_up; most--) {
        Packet packet;
        CLEANUP(fd_close) int fd = -1;
        ChannelStatus status = channel_receive(worker->channel, &packet, &fd);
        if (status == CHANNEL_AGAIN)
            return;
        if (status == CHANNEL_CLOSED) {
            worker_hang_up(worker, ENDING_GRACE_MS);
        } else if (!worker->events.on_packet(worker->events.context, worker, &packet, &fd)) {
            log_line(LEVEL_ERROR, "worker %d sent an unsound packet of type %u",
                     worker->process.pid, packet.type);
            worker_hang_up(worker, 0);
        }
    }
}

static void worker_polled(uv_poll_t *poll, int status, int events);

static void worker_listen(Worker *worker) {
    if (!worker->hung_up)
        uv_poll_start(&worker->poll,
                      UV_READABLE | (list_is_empty(&worker->outbox) ? 0 : UV_WRITABLE),
                      worker_polled);
}

static void worker_polled(uv_poll_t *poll, int status, int events) {
    Worker *worker = poll->data;
    if (events & UV_WRITABLE) {
        list_for_each(QueuedPacket, queued, &worker->outbox, link) {
            if (channel_send(worker->channel, &queued->packet, queued->fd) == CHANNEL_AGAIN)
                break;
            queued_packet_free(queued);
            worker->outbox_count--;
        }
        worker_listen(worker);
    }
    /* After an error libuv stops polling, so all that is left is read now. */
    worker_receive(worker, status < 0 ? UINT32_MAX : PACKETS_PER_TURN);
}

void worker_send(Worker *worker, const Packet *packet, int fd) {
    if (worker->hung_up || (list_is_empty(&worker->outbox) &&
                            channel_send(worker->channel, packet, fd) != CHANNEL_AGAIN))
        return;
    QueuedPacket *queued = worker->outbox_count < OUTBOX_MAX ? malloc(sizeof *queued) : NULL;
    if (!queued) {
        log_line(LEVEL_ERROR, "worker %d does not keep up with its channel", worker->process.pid);
        worker_hang_up(worker, 0);
        return;
    }
    /* If no descriptor is to be had, the worker sees that none came and reports it. */
    *queued = (QueuedPacket){.packet = *packet, .fd = fd >= 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1};
    list_append(&worker->outbox, &queued->link);
    worker->outbox_count++;
    worker_listen(worker);
}

void worker_answer(Worker *worker, uint32_t call, Packet *answer, int fd) {
    answer->type = PACKET_ANSWER;
    answer->call = call;
    worker_send(worker, answer, fd);
}

static void worker_exited(uv_process_t *process, int64_t status, int signal) {
    Worker *worker = process->data;
    worker->leaving = true;
    worker_receive(worker, UINT32_MAX);
    worker->hung_up = true;
    End *end = &worker->end;
    if (end->kind == END_NONE) {
        end->kind = signal && signal != SIGKILL ? END_CRASH : END_KILLED;
        if (worker->core->handing_over && end->kind == END_KILLED)
            snprintf(end->reason, sizeof end->reason, "kilnd restarted");
        else if (signal)
            snprintf(end->reason, sizeof end->reason, "the worker %s (%s)",
                     signal == SIGKILL ? "was killed" : "crashed", strsignal(signal));
        else
            snprintf(end->reason, sizeof end->reason, "the worker exited with status %" PRId64,
                     status);
    }
    list_remove(&worker->link);
    worker->events.on_exit(worker->events.context, worker);
    store_drop(worker->user->registry->store, &worker->kept_board);
    worker_close(worker);
}

static bool worker_prepare(WorkerTemplate *template, Worker *worker, bool dumps,
                           int fds[CHILD_FDS_MAX], Error *error) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "create a worker's channel");
    worker->channel = pair[0];
    fds[0] = pair[1];
    jit_cache_open(&worker->jit_cache, &template->jit_root);
    if ((fds[1] = memfile_create("kiln-board", sizeof(Board), error)) < 0 ||
        (fds[2] = setup_create(template, worker, dumps, error)) < 0)
        return false;
    void *board = mmap(NULL, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, fds[1], 0);
    if (board == MAP_FAILED)
        return fail_errno(error, "map a worker's board");
    worker->board = board;
    return uv_poll_init(worker->core->loop, &worker->poll, worker->channel) == 0 ||
           fail(error, ERR_INTERNAL, "cannot watch a worker's channel");
}

Worker *worker_spawn(WorkerTemplate *template, unsigned device, bool dumps, Error *error) {
    Worker *worker = calloc(1, sizeof *worker);
    if (!worker) {
        (void)fail_memory(error);
        return NULL;
    }
    worker->core = template->core;
    worker->events = template->events;
    worker->device = device;
    worker->user = template->operator_user;
    worker->channel = worker->board_fd = -1;
    worker->open_handles = 2;
    list_init(&worker->sessions);
    list_init(&worker->arrivals);
    list_init(&worker->outbox);
    holds_init(&worker->slabs, false);
    int fds[CHILD_FDS_MAX] = {-1, -1, -1};
    bool prepared = worker_prepare(template, worker, dumps, fds, error);
    bool started = prepared && child_spawn(worker->core->loop, &worker->process,
                                           (const char *[]){"kiln-worker", NULL}, fds,
                                           COUNT_OF(fds), worker_exited, error);
    worker->board_fd = fd_take(&fds[1]);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_close(&fds[i]);
    worker->process.data = worker->poll.data = worker;
    if (!started) {
        (prepared ? worker_close : worker_free)(worker);
        return NULL;
    }
    const Config *config = &worker->core->config;
    worker->kill_at =
        core_now(worker->core) + START_TIMEOUT_MS +
        config->compile_timeout * (config->warm_source_count + config->warm_fft_count);
    store_keep(worker->user->registry->store, &worker->kept_board, KEPT_BOARD,
               (uint64_t)worker->process.pid, worker->board_fd);
    worker_listen(worker);
    return worker;
}
