/* Copies host memory on several threads, as one cannot keep up with the device's link. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum { COPIER_THREADS = 8 };

/* Packs `rows` of `row_size` bytes, which begin `stride` bytes apart. */
typedef struct {
    char *to;
    const char *from;
    size_t rows, row_size, stride;
} Copy;

/* Start it as {0}. */
typedef struct {
    Copy copy;
    bool busy;
    unsigned threads;
    pthread_t leader;
    atomic_size_t taken, allowed; /* bytes that some thread has taken on, and that may be */
    atomic_bool closing;
} Copier;

/*
 * Readies an idle copier for at most `copy`, of which nothing is allowed yet. It never fails: what
 * no thread takes on, copier_finish copies.
 */
void copier_start(Copier *copier, Copy copy);
/* The first `size` bytes are ready to be copied, and if this is the `last` call no more will be. */
void copier_allow(Copier *copier, size_t size, bool last);
/* Helps with what is allowed, and returns when that has been copied. Accepts an idle copier. */
void copier_finish(Copier *copier);
