#include "proto/fdpass.h"

#include <sys/socket.h>

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(FRAME_FDS_MAX * sizeof(int))];
} Control;

ssize_t fdpass_send(int socket, Str bytes, int fd) {
    Control control = {.space = {0}};
    struct iovec vector = {(void *)bytes.data, bytes.size};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(control.space + CMSG_LEN(0), &fd, sizeof fd);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t fdpass_receive(int socket, void *data, size_t size, FdQueue *queue) {
    Control control;
    struct iovec vector = {data, size};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t received = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received < 0)
        return received;
    queue->dropped |= (message.msg_flags & MSG_CTRUNC) != 0;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
         header = CMSG_NXTHDR(&message, header)) {
        if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
            if (queue->count < COUNT_OF(queue->fds)) {
                queue->fds[queue->count++] = fd;
            } else {
                close(fd);
                queue->dropped = true;
            }
        }
    }
    return received;
}

int fd_queue_take(FdQueue *queue) {
    if (!queue->count)
        return -1;
    int fd = queue->fds[0];
    memmove(queue->fds, queue->fds + 1, --queue->count * sizeof fd);
    return fd;
}

void fd_queue_clear(FdQueue *queue) {
    while (queue->count)
        close(queue->fds[--queue->count]);
    queue->dropped = false;
}
