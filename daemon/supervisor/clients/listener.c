#include "daemon/supervisor/clients/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "daemon/supervisor/clients/peer.h"
#include "daemon/supervisor/log.h"

enum { ACCEPTS_PER_TURN = 32, EXHAUSTION_LOG_INTERVAL_MS = 10000 };

static int listener = -1;
static int reserve = -1; /* given up for a moment to refuse a client when none is left */
static uv_poll_t listener_poll;
static bool is_polled;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static struct stat bound; /* the file that this daemon made, if any */

const char *listener_name(void) {
    return address.sun_path[0] ? address.sun_path : "the socket from systemd";
}

static bool listener_inherit(int count, Error *error) {
    if (count != 1 || sd_is_socket(SD_LISTEN_FDS_START, AF_UNIX, SOCK_STREAM, 1) <= 0)
        return fail(error, ERR_BAD_ARGUMENT,
                    "socket activation must pass one listening Unix stream socket");
    listener = SD_LISTEN_FDS_START;
    return true;
}

/* Only a socket that refuses connections is stale. */
static bool address_clear(Error *error) {
    const char *path = address.sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return fail(error, ERR_BAD_ARGUMENT, "%s exists and is not a socket", path);
    CLEANUP(fd_close) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return fail_errno(error, "create a socket");
    if (connect(probe, (struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN)
        return fail(error, ERR_BAD_ARGUMENT, "another daemon is already listening on %s", path);
    if (errno != ECONNREFUSED || unlink(path) < 0)
        return fail(error, ERR_BAD_ARGUMENT, "cannot replace %s: %s", path, strerror(errno));
    return true;
}

static bool listener_bind(const char *path, Error *error) {
    if (strlen(path) >= sizeof address.sun_path)
        return fail(error, ERR_BAD_ARGUMENT, "the socket path %s is longer than %zu bytes", path,
                    sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    if (!address_clear(error))
        return false;
    if ((listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0)
        return fail_errno(error, "create a socket");
    mode_t mask = umask(~kilnd.config.socket_mode & 0777);
    int result = bind(listener, (struct sockaddr *)&address, sizeof address);
    umask(mask);
    if (result < 0 || lstat(path, &bound) < 0 || listen(listener, SOMAXCONN) < 0)
        return fail(error, ERR_BAD_ARGUMENT, "cannot listen on %s: %s", path, strerror(errno));
    return true;
}

bool listener_open(Error *error) {
    int passed = sd_listen_fds(1);
    if (!(passed > 0 ? listener_inherit(passed, error) : listener_bind(kilnd.config.socket, error)))
        return false;
    reserve = open("/dev/null", O_RDONLY | O_CLOEXEC);
    is_polled = uv_poll_init(kilnd.loop, &listener_poll, listener) == 0;
    return is_polled || fail(error, ERR_INTERNAL, "cannot watch the socket");
}

static void listener_shed(void) {
    static uint64_t next_log;
    if (daemon_now() >= next_log) {
        log_line(LEVEL_WARNING, "out of file descriptors; refusing connections");
        next_log = daemon_now() + EXHAUSTION_LOG_INTERVAL_MS;
    }
    fd_close(&reserve);
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        socket_refuse(
            fd, 0, &(Error){.code = ERR_LIMIT, .message = "the daemon is out of file descriptors"});
    reserve = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void listener_polled(uv_poll_t *poll, int status, int events) {
    (void)poll;
    (void)status;
    (void)events;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE)
                listener_shed();
            return;
        }
        peer_accept(fd);
    }
}

void listener_start(void) {
    uv_poll_start(&listener_poll, UV_READABLE, listener_polled);
}

void listener_close(void) {
    struct stat status;
    if (bound.st_ino && lstat(address.sun_path, &status) == 0 && status.st_ino == bound.st_ino &&
        status.st_dev == bound.st_dev)
        unlink(address.sun_path);
    bound.st_ino = 0;
    if (is_polled)
        uv_close((uv_handle_t *)&listener_poll, NULL);
    is_polled = false;
    fd_close(&listener);
    fd_close(&reserve);
}
