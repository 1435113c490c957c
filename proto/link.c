#include "proto/link.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { INPUT_SIZE = 16 << 10, INPUT_KEPT_MAX = 2 << 20, BACKLOG_MAX = 1 << 20 };
static const char wake_byte = (char)0xc0;

void link_open(Link *link, int socket) {
    *link = (Link){.socket = socket};
}

void link_close(Link *link) {
    fd_close(&link->socket);
    fd_queue_clear(&link->fds);
    if (link->memory)
        munmap(link->memory, sizeof *link->memory);
    free(link->record);
    free(link->backlog);
    free(link->input);
    *link = (Link){.socket = -1, .closed = true};
}

bool link_attach_ring(Link *link, int fd, bool is_worker, Error *error) {
    struct stat status;
    if (fstat(fd, &status) < 0 || (size_t)status.st_size < sizeof(RingMemory))
        return fail(error, ERR_PROTOCOL, "the ring's memory is too small");
    if (!link->record && !(link->record = malloc(RING_RECORD_MAX)))
        return fail_memory(error);
    RingMemory *memory = mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return fail_errno(error, "map the ring");
    link->memory = memory;
    link->in = (Ring){is_worker ? &memory->requests : &memory->replies};
    link->out = (Ring){is_worker ? &memory->replies : &memory->requests};
    return true;
}

static void link_wake_peer(Link *link) {
    /* If the socket is full the peer is about to wake anyway. */
    fdpass_send(link->socket, (Str){&wake_byte, 1}, -1);
}

void link_trim(Link *link) {
    size_t held = link->end - link->begin;
    if (link->capacity <= INPUT_KEPT_MAX || held > INPUT_KEPT_MAX / 2)
        return;
    memmove(link->input, link->input + link->begin, held);
    link->begin = 0;
    link->end = held;
    char *input = realloc(link->input, INPUT_KEPT_MAX);
    if (!input)
        return;
    link->input = input;
    link->capacity = INPUT_KEPT_MAX;
    if (link->admit)
        link->admit(link, link->capacity);
}

/*
 * Forgets what the scanner has passed, but for one byte, which tells it that a message has begun.
 * It goes on to find the message's end, so the connection survives.
 */
static void input_drop_scanned(Link *link) {
    size_t passed = min_u64(link->scanner.size, link->end - link->begin) - 1;
    if (!link->dropped)
        memcpy(link->head, link->input + link->begin, sizeof link->head);
    link->dropped += passed;
    link->scanner.size -= passed;
    link->begin += passed;
    link_trim(link);
}

static bool input_grow(Link *link) {
    size_t capacity = min_u64(max_u64(2 * link->capacity, INPUT_SIZE), FRAME_SIZE_MAX + INPUT_SIZE);
    if (capacity <= link->capacity || (link->admit && !link->admit(link, capacity)))
        return false;
    char *input = realloc(link->input, capacity);
    if (!input)
        return false;
    link->input = input;
    link->capacity = capacity;
    return true;
}

static bool input_make_room(Link *link) {
    if (link->begin == link->end)
        link_trim(link);
    if (link->end - link->begin == link->capacity && (link->dropped || !input_grow(link))) {
        if (!link->admit || link->scanner.size < LINK_HEAD_SIZE)
            return false;
        input_drop_scanned(link);
    }
    size_t held = link->end - link->begin;
    if (held && link->begin)
        memmove(link->input, link->input + link->begin, held);
    link->begin = 0;
    link->end = held;
    return true;
}

static void input_skip_wakes(Link *link) {
    while (link->memory && !link->scanner.size && link->begin < link->end &&
           link->input[link->begin] == wake_byte)
        link->begin++;
}

/* Reads what the socket holds; false if that was nothing. */
static bool input_fill(Link *link) {
    if (link->closed || !input_make_room(link)) {
        link->closed = true;
        return false;
    }
    ssize_t size = fdpass_receive(link->socket, link->input + link->end, link->capacity - link->end,
                                  &link->fds);
    if (size <= 0) {
        link->closed = size == 0 || (errno != EAGAIN && errno != EINTR);
        return false;
    }
    link->end += (size_t)size;
    input_skip_wakes(link);
    return true;
}

static bool socket_send(Link *link, Str bytes, int fd) {
    while (bytes.size) {
        ssize_t sent = fdpass_send(link->socket, bytes, fd);
        if (sent > 0) {
            bytes = (Str){bytes.data + sent, bytes.size - (size_t)sent};
            fd = -1;
        } else if (errno == EAGAIN || errno == EINTR) {
            poll(&(struct pollfd){link->socket, POLLOUT, 0}, 1, -1);
        } else {
            return false;
        }
    }
    return true;
}

bool link_flush(Link *link) {
    Str backlog = {link->backlog, link->backlog_size};
    link->backlog_size = 0;
    return socket_send(link, backlog, -1);
}

/* Sends what the socket takes at once and returns the rest, which is nothing if the peer is gone.
 */
static Str socket_offer(Link *link, Str bytes) {
    ssize_t sent = fdpass_send(link->socket, bytes, -1);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? bytes : (Str){bytes.data, 0};
    return (Str){bytes.data + sent, bytes.size - (size_t)sent};
}

static void backlog_advance(Link *link) {
    if (!link->backlog_size)
        return;
    Str rest = socket_offer(link, (Str){link->backlog, link->backlog_size});
    if (rest.size != link->backlog_size)
        memmove(link->backlog, rest.data, rest.size);
    link->backlog_size = rest.size;
}

bool link_is_congested(Link *link, size_t size) {
    return size > RING_RECORD_MAX || link->backlog_size ||
           (link->memory && !ring_has_room(&link->out, size));
}

bool link_post(Link *link, Str message) {
    if (link->memory)
        return link_send(link, message, -1);
    backlog_advance(link);
    if (!link->backlog_size && !(message = socket_offer(link, message)).size)
        return true;
    if (message.size > BACKLOG_MAX - link->backlog_size ||
        (!link->backlog && !(link->backlog = malloc(BACKLOG_MAX))))
        return link_send(link, message, -1);
    memcpy(link->backlog + link->backlog_size, message.data, message.size);
    link->backlog_size += message.size;
    return true;
}

static bool link_poll(const Link *link, short events, int timeout_ms) {
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * (long)NS_PER_MS};
    return ppoll(&(struct pollfd){link->socket, events, 0}, 1, timeout_ms < 0 ? NULL : &timeout,
                 link->sleep_mask) > 0;
}

/* Sleeps on the socket with `flag` raised, unless `ready` turns true first. */
static void link_doze(Link *link, _Atomic uint32_t *flag, bool (*ready)(Link *), int timeout_ms) {
    atomic_store(flag, 1);
    if (!ready(link) && link_poll(link, POLLIN, timeout_ms))
        input_fill(link);
    atomic_store(flag, 0);
}

static bool link_has_room(Link *link) {
    return ring_has_room(&link->out, RING_RECORD_MAX);
}

bool link_send(Link *link, Str message, int fd) {
    if (!link->memory)
        return link_flush(link) && socket_send(link, message, fd);
    bool by_socket = fd >= 0 || message.size > RING_RECORD_MAX;
    Str record = by_socket ? (Str){0} : message;
    while (!ring_has_room(&link->out, record.size)) {
        if (link->closed)
            return false;
        link_doze(link, &link->out.queue->writer_asleep, link_has_room, -1);
    }
    ring_push(&link->out, record);
    if (ring_claim_reader_wake(&link->out))
        link_wake_peer(link);
    return !by_socket || socket_send(link, message, fd);
}

static LinkStatus socket_receive(Link *link, Str *frame, Error *error) {
    do {
        input_skip_wakes(link);
        if (link->begin == link->end)
            continue;
        Str held = {link->input + link->begin, link->end - link->begin};
        FrameStatus status =
            frame_scan(&link->scanner, held, FRAME_SIZE_MAX - link->dropped, error);
        if (status == FRAME_REFUSED)
            return LINK_REFUSED;
        if (status == FRAME_COMPLETE) {
            *frame = (Str){held.data, link->scanner.size};
            link->begin += frame->size;
            link->scanner = (FrameScanner){0};
            link->marked = false;
            if (!link->dropped)
                return LINK_OK;
            link->dropped = 0;
            *frame = (Str){link->head, sizeof link->head};
            return LINK_DROPPED;
        }
    } while (input_fill(link));
    return link->closed ? LINK_CLOSED : LINK_EMPTY;
}

static bool record_check(RingStatus status, Str record, Error *error) {
    FrameScanner scanner = {0};
    FrameStatus scanned =
        status == RING_RECORD ? frame_scan(&scanner, record, FRAME_SIZE_MAX, error) : FRAME_PARTIAL;
    if (scanned == FRAME_REFUSED)
        return false;
    return (scanned == FRAME_COMPLETE && scanner.size == record.size) ||
           fail(error, ERR_PROTOCOL, "a record in the ring is not one whole message");
}

LinkStatus link_receive(Link *link, Str *frame, Error *error) {
    if (!link->memory || link->marked)
        return socket_receive(link, frame, error);
    size_t size = 0;
    RingStatus status = ring_pop(&link->in, link->record, &size);
    if (status == RING_EMPTY) {
        /* A marker is written before its message, so bytes read earlier than this have none. */
        input_skip_wakes(link);
        if (link->begin == link->end)
            return link->closed ? LINK_CLOSED : LINK_EMPTY;
        error_set(error, ERR_PROTOCOL, "a message came by socket without a marker in the ring");
        return LINK_REFUSED;
    }
    if (ring_claim_writer_wake(&link->in))
        link_wake_peer(link);
    if (status == RING_RECORD && size == 0) {
        link->marked = true;
        return socket_receive(link, frame, error);
    }
    *frame = (Str){link->record, size};
    return record_check(status, *frame, error) ? LINK_OK : LINK_REFUSED;
}

bool link_has_input(Link *link) {
    return link->memory ? ring_has_record(&link->in) : link->begin < link->end;
}

void link_sleep(Link *link, int timeout_ms) {
    if (link->closed)
        return;
    if (link->memory && !link->marked) {
        link_doze(link, &link->in.queue->reader_asleep, link_has_input, timeout_ms);
        return;
    }
    short events = link->backlog_size ? POLLIN | POLLOUT : POLLIN;
    link_poll(link, events, timeout_ms);
    backlog_advance(link);
}

bool link_can_snapshot(const Link *link) {
    return !link->fds.count && !link->dropped && !link->closed;
}

LinkSnapshot link_snapshot(const Link *link) {
    return (LinkSnapshot){{link->input ? link->input + link->begin : NULL, link->end - link->begin},
                          {link->backlog, link->backlog_size},
                          link->in.position,
                          link->out.position,
                          link->marked};
}

bool link_restore(Link *link, const LinkSnapshot *snapshot, Error *error) {
    if (snapshot->backlog.size > BACKLOG_MAX)
        return fail(error, ERR_INTERNAL, "the connection's record is damaged");
    while (link->capacity <= snapshot->input.size)
        if (!input_grow(link))
            return fail_memory(error);
    if (snapshot->backlog.size && !(link->backlog = malloc(BACKLOG_MAX)))
        return fail_memory(error);
    if ((link->end = snapshot->input.size))
        memcpy(link->input, snapshot->input.data, link->end);
    if ((link->backlog_size = snapshot->backlog.size))
        memcpy(link->backlog, snapshot->backlog.data, link->backlog_size);
    /* The peer's positions are taken to be the worst, so that they are read afresh. */
    link->in.peer = link->in.position = snapshot->consumed;
    link->out.position = snapshot->written;
    link->out.peer = snapshot->written - RING_SIZE;
    link->marked = snapshot->marked;
    return true;
}
