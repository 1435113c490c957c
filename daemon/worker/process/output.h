/*
 * What kernels print. The driver writes it to the process's standard output and error, untagged,
 * so both are captured, and the text goes to every client that has launched a printing kernel since
 * it was last idle.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/common/list.h"
#include "proto/pack.h"

typedef struct {
    pthread_mutex_t lock;
    List listeners;
    bool device_overwrites; /* the device drops old text when its own buffer is full */
    int capture;            /* the file that the process's output goes to */
    off_t collected;        /* how much of it has been handed out */
} Output;

typedef struct {
    Output *output;
    List link;
    atomic_bool listening;
    char *text;
    size_t size;
    uint64_t dropped; /* bytes that came after the text and found no room */
} Listener;

bool output_capture(Output *output, bool on_gpu, Error *error);
/* Hands what has been printed to those who listen, and drops it if nobody does. */
void output_collect(Output *output);
bool output_is_awaited(Output *output);

void listener_add(Output *output, Listener *listener);
void listener_remove(Listener *listener);
/* Makes it listen, with this text waiting for it. */
void listener_put(Listener *listener, Str text);
/* Moves the waiting text, if there is any, to an `output` field. A cut is announced in it. */
void listener_pack(Listener *listener, Pack *pack);
/* The same, but the text goes on waiting. */
void listener_show(Listener *listener, Pack *pack);
/* Moves the end of the waiting text into `space`, and returns its size. */
size_t listener_take(Listener *listener, char *space, size_t capacity);
