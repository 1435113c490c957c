#include "daemon/worker/roster.h"

#include <pthread.h>

#include "daemon/runtime/ending.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static List clients = LIST_INIT(clients);

void roster_add(Client *client) {
    pthread_mutex_lock(&lock);
    list_append(&clients, &client->roster_link);
    pthread_mutex_unlock(&lock);
}

void roster_remove(Client *client) {
    pthread_mutex_lock(&lock);
    list_remove(&client->roster_link);
    pthread_mutex_unlock(&lock);
}

bool roster_is_empty(void) {
    pthread_mutex_lock(&lock);
    bool empty = list_is_empty(&clients);
    pthread_mutex_unlock(&lock);
    return empty;
}

bool roster_is_busy(void) {
    bool busy = false;
    pthread_mutex_lock(&lock);
    list_for_each(Client, client, &clients, roster_link)
        busy |= atomic_load(&client->busy);
    pthread_mutex_unlock(&lock);
    return busy;
}

/* A failed assert prints even in a kernel without printf, so every suspect gets to hear it. */
static void suspects_listen(void) {
    pthread_mutex_lock(&lock);
    list_for_each(Client, client, &clients, roster_link) {
        Verdict verdict;
        verdict_make(device.board, ending_cause(), client->id, &verdict);
        if (verdict.suspected)
            atomic_store(&client->listener.listening, true);
    }
    pthread_mutex_unlock(&lock);
}

static void output_gather(void) {
    if (ending_cause()->kind == END_FAULT) {
        suspects_listen();
        streams_flush_output();
    }
    output_collect();
    pthread_mutex_lock(&lock);
    list_for_each(Client, client, &clients, roster_link)
        client_save_output(client);
    pthread_mutex_unlock(&lock);
}

static void output_gather_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, output_gather);
}

void roster_judge(const Client *client, Verdict *verdict) {
    output_gather_once();
    verdict_make(device.board, ending_cause(), client->id, verdict);
}

void roster_close(void) {
    output_gather_once();
    pthread_mutex_lock(&lock);
}
