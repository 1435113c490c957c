#include "client/lib/correlate/copier.h"

#include <sched.h>
#include <signal.h>

#include "client/lib/bulk.h"
#include "proto/base.h"

enum {
    PIECE_SIZE = 256 << 10,
    THREAD_SIZE = 1 << 20, /* a smaller share is copied sooner than a thread starts */
};

static void *pieces_copy(void *argument) {
    Copier *copier = argument;
    const Copy *copy = &copier->copy;
    size_t total = copy->rows * copy->row_size;
    for (size_t at; (at = atomic_fetch_add(&copier->taken, PIECE_SIZE)) < total;) {
        for (size_t end = min_u64(at + PIECE_SIZE, total); at < end;) {
            size_t column = at % copy->row_size;
            size_t size = min_u64(end - at, copy->row_size - column);
            bulk_copy(copy->to + at, copy->from + at / copy->row_size * copy->stride + column,
                      size);
            at += size;
        }
    }
    return NULL;
}

void copier_start(Copier *copier, Copy copy) {
    size_t total = copy.rows * copy.row_size;
    copier->copy =
        copy.stride == copy.row_size ? (Copy){copy.to, copy.from, 1, total, total} : copy;
    atomic_store(&copier->taken, 0);
    cpu_set_t cores;
    size_t wanted = min_u64(total / THREAD_SIZE, COPIER_THREADS);
    if (wanted && sched_getaffinity(0, sizeof cores, &cores) == 0)
        wanted = min_u64(wanted, (uint64_t)CPU_COUNT(&cores) - 1);
    if (!wanted)
        return;
    /* The program's signals must go on reaching its own threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (copier->thread_count < wanted &&
           !pthread_create(&copier->threads[copier->thread_count], NULL, pieces_copy, copier))
        copier->thread_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void copier_finish(Copier *copier) {
    pieces_copy(copier);
    for (; copier->thread_count; copier->thread_count--)
        pthread_join(copier->threads[copier->thread_count - 1], NULL);
    copier->copy = (Copy){0};
}
