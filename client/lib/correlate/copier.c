#include "client/lib/correlate/copier.h"

#include <sched.h>
#include <signal.h>

#include "client/lib/bulk.h"
#include "proto/base.h"

enum {
    PIECE_SIZE = 256 << 10,
    THREAD_SIZE = 1 << 20, /* a smaller share is copied sooner than a thread starts */
};

/* Waits for a piece. False once there will be no more. */
static bool piece_take(Copier *copier, size_t *from, size_t *to) {
    pthread_mutex_lock(&copier->lock);
    while (copier->taken == copier->allowed && !copier->closing)
        pthread_cond_wait(&copier->changed, &copier->lock);
    *from = copier->taken;
    *to = copier->taken = min_u64(*from + PIECE_SIZE, copier->allowed);
    pthread_mutex_unlock(&copier->lock);
    return *from < *to;
}

static void *pieces_copy(void *argument) {
    Copier *copier = argument;
    const Copy *copy = &copier->copy;
    for (size_t at = 0, end = 0; piece_take(copier, &at, &end);) {
        while (at < end) {
            size_t column = at % copy->row_size;
            size_t size = min_u64(end - at, copy->row_size - column);
            bulk_copy(copy->to + at, copy->from + at / copy->row_size * copy->stride + column,
                      size);
            at += size;
        }
    }
    return NULL;
}

/* The first thread starts the others, so that the caller can go on to its next request. */
static void *threads_lead(void *argument) {
    Copier *copier = argument;
    pthread_t others[COPIER_THREADS];
    unsigned count = 0;
    while (count + 1 < copier->threads &&
           !pthread_create(&others[count], NULL, pieces_copy, copier))
        count++;
    pieces_copy(copier);
    while (count)
        pthread_join(others[--count], NULL);
    return NULL;
}

void copier_start(Copier *copier, Copy copy) {
    size_t total = copy.rows * copy.row_size;
    *copier =
        (Copier){copy.stride == copy.row_size ? (Copy){copy.to, copy.from, 1, total, total} : copy,
                 .busy = true, .threads = (unsigned)min_u64(total / THREAD_SIZE, COPIER_THREADS),
                 .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    cpu_set_t cores;
    if (copier->threads && sched_getaffinity(0, sizeof cores, &cores) == 0)
        copier->threads = (unsigned)min_u64(copier->threads, (uint64_t)CPU_COUNT(&cores) - 1);
    if (!copier->threads)
        return;
    /* The program's signals must go on reaching its own threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&copier->leader, NULL, threads_lead, copier))
        copier->threads = 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void copier_allow(Copier *copier, size_t size, bool last) {
    pthread_mutex_lock(&copier->lock);
    copier->allowed = max_u64(copier->allowed, size);
    copier->closing = last;
    pthread_mutex_unlock(&copier->lock);
    pthread_cond_broadcast(&copier->changed);
}

void copier_finish(Copier *copier) {
    if (!copier->busy)
        return;
    copier_allow(copier, 0, true);
    pieces_copy(copier);
    if (copier->threads)
        pthread_join(copier->leader, NULL);
    copier->busy = false;
}
