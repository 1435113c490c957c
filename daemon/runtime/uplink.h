/* The worker's end of the channel. Any thread may send; the main thread receives. */
#pragma once

#include <pthread.h>

#include "daemon/common/channel.h"
#include "daemon/common/list.h"
#include "daemon/runtime/task.h"

typedef struct {
    pthread_mutex_t lock;
    List calls; /* that await their answers */
    uint32_t last_number;
} Uplink;

/* `fd` (-1 for none) stays the caller's. */
void uplink_send(const Packet *packet, int fd);
/*
 * Sends the packet and replaces it by its answer. With `answer_fd` a successful answer must bring a
 * descriptor; a failed one may, and either way it is the caller's.
 */
bool uplink_call(Task *task, Packet *packet, int fd, int *answer_fd, Error *error);

/* For the main thread: hands an answer and its descriptor to the caller that waits. */
void uplink_deliver(Uplink *uplink, const Packet *answer, int fd);
/* Fails the calls that wait, once the worker's end has begun. */
void uplink_abandon(Uplink *uplink);
