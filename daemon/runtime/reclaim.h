/* Giving up memory that is kept only for speed: unused slabs, modules and plans. */
#pragma once

#include "daemon/runtime/task.h"

/*
 * After a failure: if it was `quota` or `out_of_memory`, gives up unused warm state, here and then
 * in other workers, and says whether to try again. `attempt` starts at 0.
 *
 *     for (unsigned attempt = 0; !try(error);)
 *         if (!reclaim_memory(task, &attempt, error))
 *             return false;
 */
bool reclaim_memory(Task *task, unsigned *attempt, Error *error);
/* Gives up unused warm state. Unless `urgent`, what needs the gate goes only if it is idle now. */
void reclaim_unused(Task *task, bool urgent);
/* Gives up what has been unused for too long or is over its bound. One thread calls it regularly.
 */
void reclaim_expired(Task *task);
