/* Copies host memory on several threads, as one cannot keep up with the device's link. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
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
    atomic_size_t taken; /* bytes that some thread has taken on */
    pthread_t threads[COPIER_THREADS];
    unsigned thread_count;
} Copier;

/* The copier must be idle. It never fails: what no thread takes on, copier_finish copies. */
void copier_start(Copier *copier, Copy copy);
/* Helps with what is left, and returns when all has been copied. Accepts an idle copier. */
void copier_finish(Copier *copier);
