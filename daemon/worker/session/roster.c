#include "daemon/worker/session/roster.h"

#include "daemon/runtime/poller.h"
#include "daemon/worker/objects/buffer.h"

/* It is blocked except while a client's thread sleeps, so one that comes early is not lost. */
#define WAKE_SIGNAL SIGUSR1

static void wake_handler(int number) {
    (void)number;
}

void roster_open(Worker *worker) {
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, WAKE_SIGNAL);
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = wake_handler}, NULL);
    pthread_sigmask(SIG_BLOCK, &wake, &worker->sleep_mask);
    sigdelset(&worker->sleep_mask, WAKE_SIGNAL);
}

/* This and the next two need the roster's lock. */
static void client_wake(const Client *client) {
    if (atomic_load(&client->settled_in))
        pthread_kill(client->thread, WAKE_SIGNAL);
}

static Client *roster_find(Roster *roster, uint64_t id) {
    list_for_each(Client, client, &roster->clients, roster_link)
        if (client->id == id && atomic_load(&client->settled_in))
            return client;
    return NULL;
}

static void roster_review(Worker *worker) {
    if (!atomic_load(&worker->runtime.condemned))
        return;
    list_for_each(Client, client, &worker->roster.clients, roster_link)
        if (!atomic_load(&client->task.doomed) && !atomic_load(&client->parked))
            return;
    ending_begin(&worker->runtime.ending, &worker->roster.cause);
}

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
    roster_review(client->worker);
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

bool roster_has_anchored(const Client *except) {
    Roster *roster = &except->worker->roster;
    bool found = false;
    pthread_mutex_lock(&roster->lock);
    list_for_each(Client, client, &roster->clients, roster_link)
        found |= client != except && client->anchored_modules;
    pthread_mutex_unlock(&roster->lock);
    return found;
}

void roster_settle(Client *client) {
    client->thread = pthread_self();
    atomic_store(&client->settled_in, true);
}

bool roster_unsettle(Client *client) {
    Roster *roster = &client->worker->roster;
    pthread_mutex_lock(&roster->lock);
    bool sound =
        !ending_cause(&client->worker->runtime.ending) && !atomic_load(&client->task.doomed);
    atomic_store(&client->settled_in, !sound);
    pthread_mutex_unlock(&roster->lock);
    return sound;
}

void roster_park(Client *client) {
    poller_release(&client->task);
    atomic_store(&client->parked, true);
    atomic_store(&client->busy, false);
    pthread_mutex_lock(&client->worker->roster.lock);
    roster_review(client->worker);
    pthread_mutex_unlock(&client->worker->roster.lock);
    ending_park();
}

void roster_cancel(Worker *worker, uint64_t id, uint64_t task) {
    pthread_mutex_lock(&worker->roster.lock);
    Client *client = roster_find(&worker->roster, id);
    if (client) {
        atomic_store(&client->task.cancel_up_to,
                     task ? task : atomic_load(&client->task.seat->task));
        client_wake(client);
    }
    pthread_mutex_unlock(&worker->roster.lock);
}

void roster_gather(Worker *worker, uint64_t id) {
    pthread_mutex_lock(&worker->roster.lock);
    Client *client = roster_find(&worker->roster, id);
    if (client) {
        atomic_store(&client->wish, WISH_GATHER);
        client_wake(client);
    }
    pthread_mutex_unlock(&worker->roster.lock);
}

void roster_evacuate(Worker *worker) {
    pthread_mutex_lock(&worker->roster.lock);
    atomic_store(&worker->evacuating, true);
    list_for_each(Client, client, &worker->roster.clients, roster_link)
        client_wake(client);
    pthread_mutex_unlock(&worker->roster.lock);
}

void roster_condemn(Worker *worker, const End *end) {
    pthread_mutex_lock(&worker->roster.lock);
    if (!atomic_load(&worker->runtime.condemned))
        worker->roster.cause = *end;
    list_for_each(Client, client, &worker->roster.clients, roster_link) {
        if (client->id == end->client && !atomic_load(&client->task.doomed)) {
            client->end = *end;
            atomic_store(&client->task.doomed, true);
        }
    }
    atomic_store(&worker->runtime.condemned, true);
    list_for_each(Client, client, &worker->roster.clients, roster_link)
        client_wake(client);
    roster_review(worker);
    pthread_mutex_unlock(&worker->roster.lock);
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
    const End *end = ending_cause(&worker->runtime.ending);
    pthread_mutex_lock(&worker->roster.lock);
    if (end)
        output_gather(worker);
    if (atomic_load(&client->task.doomed))
        end = &client->end;
    pthread_mutex_unlock(&worker->roster.lock);
    verdict_make(worker->runtime.device.board, end, client->id, verdict);
}

void roster_close(Worker *worker) {
    pthread_mutex_lock(&worker->roster.lock);
    output_gather(worker);
}
