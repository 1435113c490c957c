/* The worker's end of the channel. Any thread may send; the main thread receives. */
#pragma once

#include "daemon/common/channel.h"

/* `fd` (-1 for none) stays the caller's. */
void uplink_send(const Packet *packet, int fd);
/*
 * Sends the packet and replaces it by its answer. With `answer_fd` a successful answer must bring a
 * descriptor; a failed one may, and either way it is the caller's.
 */
bool uplink_call(Packet *packet, int fd, int *answer_fd, Error *error);

/* For the main thread: hands an answer and its descriptor to the caller that waits. */
void uplink_deliver(const Packet *answer, int fd);
/* Fails the calls that wait, once the worker's end has begun. */
void uplink_abandon(void);
