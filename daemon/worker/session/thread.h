/* A client's thread, from hello to its last release. */
#pragma once

#include "daemon/worker/worker.h"

/* Starts the thread that greets and serves a client. Takes over the socket. */
void client_start(Worker *worker, const Packet *adoption, int socket);
