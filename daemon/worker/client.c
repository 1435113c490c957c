#include "daemon/worker/client.h"

bool client_is_isolated(const Client *client) {
    return client->adoption.isolated;
}

bool client_set_timeout(Client *client, bool given, uint32_t timeout_ms, Error *error) {
    if (!given)
        return true;
    uint32_t most = atomic_load(&task_device(&client->task)->board->max_timeout_ms);
    if (timeout_ms == 0)
        return fail(error, ERR_BAD_ARGUMENT, "timeout_ms: expected at least 1, got 0");
    if (timeout_ms > most || timeout_ms == BATCH_NO_DEADLINE)
        return fail(error, ERR_LIMIT, "timeout_ms: %u is above the operator's maximum of %u",
                    timeout_ms, most);
    task_set_timeout(&client->task, timeout_ms);
    return true;
}

void client_shun_congestion(Client *client) {
    if (slabs_are_congested(&client->task))
        atomic_store(&client->wish, WISH_ELSEWHERE);
}
