#include "daemon/supervisor/clients/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "daemon/supervisor/log.h"

enum { ACCEPTS_PER_TURN = 32, EXHAUSTION_LOG_INTERVAL_MS = 10000 };

const char *listener_name(const Listener *listener) {
    return listener->address.sun_path[0] ? listener->address.sun_path : "the socket from systemd";
}

static Store *listener_store(const Listener *listener) {
    return listener->peers->registry->store;
}

static bool listener_activate(Listener *listener, size_t count, Error *error) {
    listener->fd = store_take(listener_store(listener), &listener->kept, KEPT_ACTIVATION, 0);
    return (count == 1 && sd_is_socket(listener->fd, AF_UNIX, SOCK_STREAM, 1) > 0) ||
           fail(error, ERR_BAD_ARGUMENT,
                "socket activation must pass one listening Unix stream socket");
}

/* An earlier supervisor's socket, unless the settings now name another or its file is gone. */
static bool listener_inherit(Listener *listener, const char *path) {
    listener->fd = store_take(listener_store(listener), &listener->kept, KEPT_LISTENER, 0);
    if (listener->fd >= 0 && sd_is_socket_unix(listener->fd, SOCK_STREAM, 1, path, 0) > 0 &&
        lstat(path, &listener->bound) == 0)
        return true;
    store_drop(listener_store(listener), &listener->kept);
    fd_close(&listener->fd);
    return false;
}

/* Only a socket that refuses connections is stale. */
static bool address_clear(const Listener *listener, Error *error) {
    const char *path = listener->address.sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return fail(error, ERR_BAD_ARGUMENT, "%s exists and is not a socket", path);
    CLEANUP(fd_close) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return fail_errno(error, "create a socket");
    if (connect(probe, (struct sockaddr *)&listener->address, sizeof listener->address) == 0 ||
        errno == EAGAIN)
        return fail(error, ERR_BAD_ARGUMENT, "another daemon is already listening on %s", path);
    if (errno != ECONNREFUSED || unlink(path) < 0)
        return fail(error, ERR_BAD_ARGUMENT, "cannot replace %s: %s", path, strerror(errno));
    return true;
}

static bool listener_bind(Listener *listener, const Config *config, Error *error) {
    const char *path = config->socket;
    if (strlen(path) >= sizeof listener->address.sun_path)
        return fail(error, ERR_BAD_ARGUMENT, "the socket path %s is longer than %zu bytes", path,
                    sizeof listener->address.sun_path - 1);
    memcpy(listener->address.sun_path, path, strlen(path));
    if (listener_inherit(listener, path))
        return chmod(path, config->socket_mode) == 0 || fail_errno(error, "set the socket's mode");
    if (!address_clear(listener, error))
        return false;
    if ((listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0)
        return fail_errno(error, "create a socket");
    mode_t mask = umask(~config->socket_mode & 0777);
    int result =
        bind(listener->fd, (struct sockaddr *)&listener->address, sizeof listener->address);
    umask(mask);
    if (result < 0 || lstat(path, &listener->bound) < 0 || listen(listener->fd, SOMAXCONN) < 0)
        return fail(error, ERR_BAD_ARGUMENT, "cannot listen on %s: %s", path, strerror(errno));
    store_keep(listener_store(listener), &listener->kept, KEPT_LISTENER, 0, listener->fd);
    return true;
}

bool listener_open(Listener *listener, Peers *peers, Error *error) {
    const Core *core = peers->registry->core;
    *listener = (Listener){.peers = peers, .fd = -1, .reserve = -1, .address.sun_family = AF_UNIX};
    size_t passed = 0;
    store_inherited(listener_store(listener), KEPT_ACTIVATION, &passed);
    if (!(passed > 0 ? listener_activate(listener, passed, error)
                     : listener_bind(listener, &core->config, error)))
        return false;
    listener->reserve = open("/dev/null", O_RDONLY | O_CLOEXEC);
    listener->is_polled = uv_poll_init(core->loop, &listener->poll, listener->fd) == 0;
    return listener->is_polled || fail(error, ERR_INTERNAL, "cannot watch the socket");
}

static void listener_shed(Listener *listener) {
    uint64_t now = core_now(listener->peers->registry->core);
    if (now >= listener->next_warning) {
        log_line(LEVEL_WARNING, "out of file descriptors; refusing connections");
        listener->next_warning = now + EXHAUSTION_LOG_INTERVAL_MS;
    }
    fd_close(&listener->reserve);
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        socket_refuse(
            fd, 0, &(Error){.code = ERR_LIMIT, .message = "the daemon is out of file descriptors"});
    listener->reserve = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void listener_polled(uv_poll_t *poll, int status, int events) {
    Listener *listener = CONTAINER_OF(poll, Listener, poll);
    (void)status;
    (void)events;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE)
                listener_shed(listener);
            return;
        }
        peer_accept(listener->peers, fd);
    }
}

void listener_start(Listener *listener) {
    uv_poll_start(&listener->poll, UV_READABLE, listener_polled);
}

void listener_pause(Listener *listener) {
    uv_poll_stop(&listener->poll);
}

void listener_refuse_waiting(Listener *listener, const Error *error) {
    for (int i = 0, fd;
         i < SOMAXCONN && (fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0; i++)
        socket_refuse(fd, 0, error);
}

void listener_close(Listener *listener) {
    struct stat status;
    if (!listener->kept.stored && listener->bound.st_ino &&
        lstat(listener->address.sun_path, &status) == 0 &&
        status.st_ino == listener->bound.st_ino && status.st_dev == listener->bound.st_dev)
        unlink(listener->address.sun_path);
    listener->bound.st_ino = 0;
    if (listener->is_polled)
        uv_close((uv_handle_t *)&listener->poll, NULL);
    listener->is_polled = false;
    fd_close(&listener->fd);
    fd_close(&listener->reserve);
}
