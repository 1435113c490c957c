#include "daemon/supervisor/clients/peer.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "daemon/supervisor/clients/access.h"
#include "daemon/supervisor/log.h"
#include "proto/fdpass.h"

/* Sockets that a user may have beyond their connections: for hellos to be read and refused. */
enum { SOCKETS_SPARE = 64 };

void peers_init(Peers *peers, Registry *registry, PeerRequest *on_request, void *context) {
    *peers = (Peers){.registry = registry, .on_request = on_request, .context = context};
    peers->ambiguous_uid = access_ambiguous_uid();
    list_init(&peers->waiting);
}

static void peer_closed(uv_handle_t *handle) {
    free(CONTAINER_OF(handle, Peer, poll));
}

void peer_free(Peer *peer) {
    if (!peer)
        return;
    list_remove(&peer->link);
    peer->user->sockets--;
    free(peer->hello);
    pack_free(&peer->reply);
    uv_close((uv_handle_t *)&peer->poll, peer_closed);
    store_drop(peer->peers->registry->store, &peer->kept);
    fd_close(&peer->fd);
}

bool peer_has_closed(const Peer *peer) {
    struct pollfd watched = {.fd = peer->fd};
    return poll(&watched, 1, 0) > 0;
}

static void refusal_send(int fd, uint32_t id, const Error *error, bool try_again) {
    CLEANUP(pack_free) Pack reply = {0};
    message_failure(&reply, id, error);
    if (try_again)
        pack_bool(&reply, "resume", true);
    message_failure_finish(&reply);
    if (!reply.failed)
        fdpass_send(fd, pack_bytes(&reply), -1);
    log_line(LEVEL_DEBUG, "refused a connection: %s", error->message);
}

void socket_refuse(int fd, uint32_t id, const Error *error) {
    refusal_send(fd, id, error, false);
    close(fd);
}

void peer_refuse(Peer *peer, const Error *error) {
    refusal_send(peer->fd, peer->hello_id, error,
                 peer->user->core->handing_over && error->code == ERR_INTERRUPTED);
    peer_free(peer);
}

static bool errno_is_passing(void) {
    return errno == EAGAIN || errno == EINTR;
}

static void peer_write(uv_poll_t *poll, int status, int events) {
    (void)events;
    Peer *peer = CONTAINER_OF(poll, Peer, poll);
    Str rest = {peer->reply.data + peer->reply_sent, peer->reply.size - peer->reply_sent};
    ssize_t sent = status < 0 || peer->reply.failed ? 0 : fdpass_send(peer->fd, rest, -1);
    if (sent < 0 ? !errno_is_passing() : sent == 0 || (size_t)sent == rest.size)
        peer_free(peer);
    else if (sent > 0)
        peer->reply_sent += (size_t)sent;
}

static void peer_set_deadline(Peer *peer) {
    Core *core = peer->peers->registry->core;
    peer->deadline = core_now(core) + core->config.hello_timeout;
    list_append(&peer->peers->waiting, &peer->link);
    core_wake(core);
}

void peer_answer(Peer *peer) {
    pack_finish(&peer->reply);
    peer_set_deadline(peer);
    uv_poll_start(&peer->poll, UV_WRITABLE, peer_write);
}

static void peer_serve_hello(Peer *peer) {
    CLEANUP(document_free) Document document = {0};
    Message message = {0};
    Error error = {0};
    uv_poll_stop(&peer->poll);
    bool accepted = document_unpack(&document, (Str){peer->hello, peer->hello_size}, &error) &&
                    message_decode(&document.root, &message, &error);
    peer->hello_id = message.id;
    /* The request borrows from these bytes, and the peer may be gone before it is done with. */
    char *bytes = peer->hello;
    peer->hello = NULL;
    list_remove(&peer->link);
    if (accepted)
        peer->peers->on_request(peer->peers->context, peer, &message);
    else
        peer_refuse(peer, &error);
    free(bytes);
}

/* It peeks first, so that what follows hello stays in the socket for the worker. */
static void peer_read(uv_poll_t *poll, int status, int events) {
    (void)events;
    Peer *peer = CONTAINER_OF(poll, Peer, poll);
    char *space = peer->hello + peer->hello_size;
    ssize_t size =
        status < 0 ? 0 : recv(peer->fd, space, HELLO_SIZE_MAX - peer->hello_size, MSG_PEEK);
    if (size <= 0) {
        if (size == 0 || !errno_is_passing())
            peer_free(peer);
        return;
    }
    FrameScanner scanner = {0};
    Error error = {0};
    FrameStatus scanned = frame_scan(&scanner, (Str){peer->hello, peer->hello_size + (size_t)size},
                                     HELLO_SIZE_MAX, &error);
    if (scanned == FRAME_COMPLETE)
        size = (ssize_t)(scanner.size - peer->hello_size);
    if (scanned == FRAME_PARTIAL && peer->hello_size + (size_t)size == HELLO_SIZE_MAX) {
        error_set(&error, ERR_LIMIT, "the message is larger than %d bytes", HELLO_SIZE_MAX);
        scanned = FRAME_REFUSED;
    }
    if (scanned == FRAME_REFUSED) {
        error_prefix(&error, "hello");
        peer_refuse(peer, &error);
    } else if (recv(peer->fd, space, (size_t)size, 0) != size) {
        peer_free(peer);
    } else {
        peer->hello_size += (size_t)size;
        if (scanned == FRAME_COMPLETE)
            peer_serve_hello(peer);
    }
}

static Peer *peer_new(Peers *peers, int fd, Error *error) {
    const Core *core = peers->registry->core;
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0) {
        error_set_errno(error, "read the peer's credentials");
        return NULL;
    }
    if (credentials.uid == peers->ambiguous_uid) {
        error_set(error, ERR_DENIED,
                  "kilnd runs in a user namespace where every unmapped user appears as uid %u, so "
                  "it cannot tell who you are; map your user there to another uid, or run kilnd "
                  "outside it",
                  credentials.uid);
        return NULL;
    }
    User *user = registry_user(peers->registry, credentials.uid);
    uint64_t limit = quota_limit(core, RESOURCE_CONNECTIONS);
    if (user && user->sockets >= limit + SOCKETS_SPARE) {
        error_set(error, ERR_QUOTA,
                  "the connections quota is %" PRIu64 "; uid %u has %u sockets open", limit,
                  user->uid, user->sockets);
        return NULL;
    }
    Peer *peer = user ? calloc(1, sizeof *peer) : NULL;
    char *hello = malloc(HELLO_SIZE_MAX);
    if (!peer || !hello || uv_poll_init(core->loop, &peer->poll, fd) < 0) {
        (void)fail_memory(error);
        free(peer);
        free(hello);
        return NULL;
    }
    peer->peers = peers;
    peer->user = user;
    peer->pid = credentials.pid;
    peer->fd = fd;
    peer->hello = hello;
    user->sockets++;
    return peer;
}

void peer_accept(Peers *peers, int fd) {
    Error error = {0};
    Peer *peer = peer_new(peers, fd, &error);
    if (!peer) {
        socket_refuse(fd, 0, &error);
        return;
    }
    peer_set_deadline(peer);
    uv_poll_start(&peer->poll, UV_READABLE, peer_read);
    peer_read(&peer->poll, 0, UV_READABLE);
}

Peer *peer_restore(Peers *peers, User *user, uint64_t session) {
    Registry *registry = peers->registry;
    Peer *peer = malloc(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (Peer){.peers = peers, .user = user};
    list_init(&peer->link);
    peer->fd = store_take(registry->store, &peer->kept, KEPT_CONNECTION, session);
    if (peer->fd >= 0 && uv_poll_init(registry->core->loop, &peer->poll, peer->fd) == 0) {
        user->sockets++;
        return peer;
    }
    store_drop(registry->store, &peer->kept);
    fd_close(&peer->fd);
    free(peer);
    return NULL;
}

static void peer_discard(uv_poll_t *poll, int status, int events) {
    (void)events;
    Peer *peer = CONTAINER_OF(poll, Peer, poll);
    char sink[64 << 10];
    ssize_t size = status < 0 ? 0 : recv(peer->fd, sink, sizeof sink, 0);
    if (size == 0 || (size < 0 && !errno_is_passing()))
        peer->on_hangup(peer->context, peer->owner);
}

void peer_orphan(Peer *peer, PeerHangup *on_hangup, void *context, void *owner) {
    peer->on_hangup = on_hangup;
    peer->context = context;
    peer->owner = owner;
    shutdown(peer->fd, SHUT_WR);
    uv_poll_start(&peer->poll, UV_READABLE, peer_discard);
}

void peers_expire(Peers *peers, bool all) {
    const Core *core = peers->registry->core;
    Error error = {0};
    list_for_each(Peer, peer, &peers->waiting, link) {
        if (!all && core_now(core) < peer->deadline)
            continue;
        if (all)
            error_set(&error, ERR_INTERRUPTED, "the daemon is stopping");
        else
            error_set(&error, ERR_TIMEOUT, "hello did not come within %" PRIu64 " ms",
                      core->config.hello_timeout);
        if (peer->hello)
            peer_refuse(peer, &error);
        else
            peer_free(peer);
    }
}

bool peers_are_waiting(const Peers *peers) {
    return !list_is_empty(&peers->waiting);
}
