/*
 * The descriptors that must outlive this supervisor, each under a kind and a number.
 *
 * Where systemd offers a descriptor store, each goes there as soon as it is kept, so that it also
 * outlives a crash. When the supervisor executes itself anew they simply stay open. Either way the
 * next supervisor inherits them, takes those that the registry speaks of and discards the rest.
 */
#pragma once

#include "daemon/common/list.h"
#include "proto/error.h"

/* The letters begin the names that systemd stores, so they must stay as they are. */
typedef enum {
    KEPT_JOURNAL = 'J', /* the registry's file, by generation */
    KEPT_SLAB = 'S',    /* by the slab's number */
    KEPT_STATE = 'T',   /* by the session's number, like the next two */
    KEPT_CONNECTION = 'C',
    KEPT_RING = 'R',
    KEPT_BOARD = 'B',      /* by the worker's process id */
    KEPT_LISTENER = 'L',   /* a socket that the daemon bound itself; number 0 */
    KEPT_ACTIVATION = 'A', /* whatever else systemd passed, which it holds anyway; number 0 */
} KeptKind;

/* A member of the object that owns the descriptor. Start it as {0}. */
typedef struct {
    List link;
    KeptKind kind; /* 0 while nothing is kept */
    uint64_t id;
    int fd;
    bool stored; /* systemd has it */
} Kept;

typedef struct {
    List kept;
    uint64_t capacity, count; /* of systemd's store; the first is 0 without one */
    bool overflowed;
    Kept *inherited; /* sorted by kind and number */
    size_t inherited_count;
} Store;

/* Collects what the process has inherited. Call it before anything else opens a descriptor. */
bool store_open(Store *store, Error *error);
/* From here on systemd hears of no change, and so keeps what it has. */
void store_close(Store *store);

/* `fd` stays the caller's, who calls store_drop before closing it. */
void store_keep(Store *store, Kept *kept, KeptKind kind, uint64_t id, int fd);
/* Accepts one that is not kept. */
void store_drop(Store *store, Kept *kept);

/* The inherited descriptors of one kind, by rising number. One that was taken has -1. */
const Kept *store_inherited(const Store *store, KeptKind kind, size_t *count);
/* Gives the caller an inherited descriptor, kept as by store_keep; or -1. */
int store_take(Store *store, Kept *kept, KeptKind kind, uint64_t id);
/* Lets go of all that was inherited and not taken. */
void store_discard_inherited(Store *store);

/* Executes `path` with all kept descriptors. It returns only after a failure. */
void store_execute(Store *store, const char *path, char **argv, Error *error);
