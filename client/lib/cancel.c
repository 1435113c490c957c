/*
 * Cancelling. The session's own connection is busy with the very work that is to stop, so each
 * cancel goes to the supervisor on a short connection of its own.
 */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "client/lib/state.h"

enum { ANSWER_WAIT_MS = 5000, TOKEN_SIZE_MAX = 255 };

/* Everything here is async-signal-safe. Returns the answer's size, or 0 with errno set. */
static size_t cancel_exchange(const char *path, Str request, char *answer, size_t capacity) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, path, strnlen(path, sizeof address.sun_path - 1));
    CLEANUP(fd_close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return 0;
    /* If this fails, the daemon's reason may still be there to read. */
    send(fd, request.data, request.size, MSG_NOSIGNAL);
    size_t size = 0;
    for (uint64_t now, end = now_ns() + ANSWER_WAIT_MS * NS_PER_MS; (now = now_ns()) < end;) {
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)((end - now) / NS_PER_MS) + 1);
        ssize_t got = recv(fd, answer + size, capacity - size, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            return size;
        size += got > 0 ? (size_t)got : 0;
    }
    errno = ETIMEDOUT;
    return 0;
}

void kiln_cancel(kiln *k) {
    /* The msgpack of [0, 1, "cancel", [{"token": and a string with a one-byte length. */
    static const char head[] = "\224\0\1\246cancel\221\201\245token\331";
    if (!k || !k->token || k->generation != process_generation)
        return;
    int saved_errno = errno;
    char request[sizeof head + TOKEN_SIZE_MAX];
    size_t size = strnlen(k->token, TOKEN_SIZE_MAX);
    memcpy(request, head, sizeof head - 1);
    request[sizeof head - 1] = (char)size;
    memcpy(request + sizeof head, k->token, size);
    atomic_store(&k->cancel_asked, true);
    /* Waiting for the answer keeps the cancel from reaching work that is sent after it. */
    char answer[2 * ERROR_MESSAGE_SIZE];
    cancel_exchange(k->options.socket, (Str){request, sizeof head + size}, answer, sizeof answer);
    errno = saved_errno;
}

static kiln_code cancel_numbered(kiln *k, const char *key, uint64_t id, uint64_t *job) {
    CLEANUP(pack_free) Pack request = {0};
    message_request(&request, 1, "cancel");
    pack_u64(&request, key, id);
    pack_finish(&request);
    if (request.failed)
        return report_no_memory(k);
    char answer[2 * ERROR_MESSAGE_SIZE];
    size_t size = cancel_exchange(kiln_socket_path(k), pack_bytes(&request), answer, sizeof answer);
    if (!size)
        return connection_fail(k, KILN_DISCONNECTED, "no answer from %s: %s", kiln_socket_path(k),
                               strerror(errno));
    CLEANUP(document_free) Document document = {0};
    Message reply;
    Error error;
    if (!document_parse(&document, (Str){answer, size}, &error) ||
        !message_decode(&document.root, &reply, &error))
        return report_error(k, &error);
    if (job)
        *job = map_u64(reply.fields, "job");
    return reply.error ? report_wire_error(k, reply.error) : KILN_OK;
}

kiln_code kiln_cancel_job(kiln *k, uint64_t job) {
    return cancel_numbered(k, "job", job, NULL);
}

kiln_code kiln_cancel_client(kiln *k, uint64_t client, uint64_t *job) {
    return cancel_numbered(k, "client", client, job);
}
