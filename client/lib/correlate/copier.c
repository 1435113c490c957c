#include "client/lib/correlate/copier.h"

#include <sched.h>
#include <signal.h>

#include "client/lib/bulk.h"
#include "proto/base.h"

enum {
    PIECE_SIZE = 256 << 10,
    THREAD_SIZE = 1 << 20, /* a smaller share is copied sooner than a thread starts */
    POLL_NS = 1000000,
    NAP_NS = 2000000,
};

/*
 * Waits for a piece. False once there will be no more. Waking a thread takes longer than a part of
 * a fast search, so it polls at first.
 */
static bool piece_take(Copier *copier, size_t *from, size_t *to) {
    for (uint64_t since = now_ns();;) {
        bool closing = atomic_load(&copier->closing);
        *from = atomic_load(&copier->taken);
        *to = min_u64(*from + PIECE_SIZE, atomic_load(&copier->allowed));
        if (*from < *to) {
            if (atomic_compare_exchange_weak(&copier->taken, from, *to))
                return true;
        } else if (closing) {
            return false;
        } else if (now_ns() - since < POLL_NS) {
            cpu_relax();
        } else {
            nanosleep(&(struct timespec){.tv_nsec = (long)min_u64((now_ns() - since) / 16, NAP_NS)},
                      NULL);
        }
    }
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
                 .busy = true, .threads = (unsigned)min_u64(total / THREAD_SIZE, COPIER_THREADS)};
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
    atomic_store(&copier->allowed, size);
    atomic_store(&copier->closing, last);
}

void copier_finish(Copier *copier) {
    if (!copier->busy)
        return;
    atomic_store(&copier->closing, true);
    pieces_copy(copier);
    if (copier->threads)
        pthread_join(copier->leader, NULL);
    copier->busy = false;
}
