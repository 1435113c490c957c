#include "daemon/worker/session/roster.h"

#include "daemon/worker/objects/buffer.h"

void roster_add(Client *client) {
    Roster *roster = &client->worker->roster;
    pthread_mutex_lock(&roster->lock);
    list_append(&roster->clients, &client->roster_link);
    pthread_mutex_unlock(&roster->lock);
}

void roster_remove(Client *client) {
    Roster *roster = &client->worker->roster;
    pthread_mutex_lock(&roster->lock);
    list_remove(&client->roster_link);
    pthread_mutex_unlock(&roster->lock);
}

bool roster_is_empty(Roster *roster) {
    pthread_mutex_lock(&roster->lock);
    bool empty = list_is_empty(&roster->clients);
    pthread_mutex_unlock(&roster->lock);
    return empty;
}

bool roster_is_busy(Roster *roster) {
    bool busy = false;
    pthread_mutex_lock(&roster->lock);
    list_for_each(Client, client, &roster->clients, roster_link)
        busy |= atomic_load(&client->busy);
    pthread_mutex_unlock(&roster->lock);
    return busy;
}

/* Moves the output that waits for the client into its state. */
static void client_save_output(Client *client) {
    if (!atomic_exchange(&client->listener.listening, false))
        return;
    StateMemory *memory = client->state.memory;
    memory->output_size =
        (uint32_t)listener_take(&client->listener, memory->output, STATE_OUTPUT_SIZE);
}

/* A failed assert prints even in a kernel without printf, so every suspect gets to hear it. */
static void suspects_listen(Worker *worker) {
    list_for_each(Client, client, &worker->roster.clients, roster_link) {
        Verdict verdict;
        verdict_make(worker->runtime.device.board, ending_cause(&worker->runtime.ending),
                     client->id, &verdict);
        if (verdict.suspected)
            atomic_store(&client->listener.listening, true);
    }
}

/* The caller holds the roster's lock. */
static void output_gather(Worker *worker) {
    if (worker->roster.output_gathered)
        return;
    worker->roster.output_gathered = true;
    if (ending_cause(&worker->runtime.ending)->kind == END_FAULT) {
        suspects_listen(worker);
        streams_flush_output(&worker->runtime);
    }
    output_collect(&worker->output);
    list_for_each(Client, client, &worker->roster.clients, roster_link) {
        if (!atomic_load(&client->settled_in))
            continue;
        client_count_zeroings(client);
        client_save_output(client);
    }
}

void roster_judge(const Client *client, Verdict *verdict) {
    Worker *worker = client->worker;
    pthread_mutex_lock(&worker->roster.lock);
    output_gather(worker);
    pthread_mutex_unlock(&worker->roster.lock);
    verdict_make(worker->runtime.device.board, ending_cause(&worker->runtime.ending), client->id,
                 verdict);
}

void roster_close(Worker *worker) {
    pthread_mutex_lock(&worker->roster.lock);
    output_gather(worker);
}
