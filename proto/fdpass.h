/* Bytes and descriptors on a Unix socket. Neither call blocks or raises SIGPIPE. */
#pragma once

#include <sys/types.h>

#include "proto/frame.h"

/* Descriptors that have arrived and are not yet taken, oldest first. */
typedef struct {
    int fds[2 * FRAME_FDS_MAX];
    unsigned count;
    bool dropped; /* some were lost: too many came, or this process has no room for them */
} FdQueue;

/* Like send; `fd` (-1 for none) goes with the first byte. */
ssize_t fdpass_send(int socket, Str bytes, int fd);
/* Like recv; descriptors join the queue, close-on-exec. */
ssize_t fdpass_receive(int socket, void *data, size_t size, FdQueue *queue);

/* The oldest descriptor, now the caller's, or -1. */
int fd_queue_take(FdQueue *queue);
void fd_queue_clear(FdQueue *queue);
