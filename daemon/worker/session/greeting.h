/* The answer to hello: for a new client, or for one that resumes and is told what it lost. */
#pragma once

#include "daemon/worker/client.h"

/* Answers hello, or says why not. */
bool client_greet(Client *client, Error *error);
/* Adds the fields of the error that tells the client what it has lost. */
void client_pack_loss(Client *client, const Verdict *verdict, bool work_lost, Pack *pack);
