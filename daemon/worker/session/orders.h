/*
 * What a client's thread does, between messages, about the orders that other threads have left for
 * it: to stop its work, or to move.
 */
#pragma once

#include "daemon/worker/client.h"

/* How often one message may make its client move. After that it waits where it is. */
enum { HOPS_MAX = 3 };

/* What becomes of a client's connection. */
typedef enum { COURSE_STAY, COURSE_CLOSE, COURSE_MOVED } Course;

/* Whether there may be something to attend to. It is cheap enough to ask before each message. */
bool client_has_orders(const Client *client);
/*
 * `frame` is the message that is about to be served, or empty. If it may add work, and the client
 * has to leave, it waits a while for the earlier work to drain.
 */
Course client_attend(Client *client, Str frame, bool adds_work);
/* After a request that failed with Task.wants_move and was taken back. */
Course client_move_on(Client *client, Str frame);

/* After a cancel: waits briefly for the work in flight, and condemns the worker if it goes on. */
void client_stop_work(Client *client);
/* Once the client has left: lets its work finish or stops it. False if the worker must end. */
bool client_wind_up(Client *client);
