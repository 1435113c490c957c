/*
 * The board: memory that a worker shares with the supervisor and the device. It shows what each
 * stream has in flight, so deadlines are watched from outside the worker and blame can be laid
 * after it is gone. It also holds the worker's statistics. The supervisor trusts none of it. The
 * worker's clients may map it read-only, to watch their own markers.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "daemon/common/resource.h"
#include "proto/requests.h"

enum {
    BOARD_LANES = 2304,
    BOARD_SEATS = 2304,
    LANE_BATCHES = 16, /* in flight on one stream */
    BATCH_NAMES_SIZE = 124,
    LATENCY_BUCKETS = 14, /* up to 1 µs, 4 µs, 16 µs and so on; the last has no bound */
};

/* For a batch that only waits for another stream, which has its own deadline. */
#define BATCH_NO_DEADLINE UINT32_MAX

typedef struct {
    _Atomic uint64_t task;          /* the id of the task that opened it */
    _Atomic uint32_t timeout_ms;    /* for all its kernels together */
    char kernels[BATCH_NAMES_SIZE]; /* names, each ended by a newline; empty if it cannot fault */
} Batch;

/* One stream. Batch number b is `batches[b % LANE_BATCHES]`. */
typedef struct {
    alignas(64) _Atomic uint32_t opened;
    _Atomic uint64_t client;
    alignas(64) _Atomic uint32_t completed; /* written by the device */
    alignas(64) Batch batches[LANE_BATCHES];
} Lane;

/* One client, and the task that its thread is running or ran last. */
typedef struct {
    alignas(64) _Atomic uint64_t client; /* 0 while the seat is free */
    _Atomic uint64_t task;               /* rises with each request */
    _Atomic uint64_t since_ns;           /* when the task began, on CLOCK_MONOTONIC */
    _Atomic uint64_t queued_ns;          /* the same for the last task that gave the device work */
    _Atomic uint64_t done, total;        /* how far a search has come; both 0 for other tasks */
    _Atomic uint32_t method;             /* the Method plus 1 while the task runs, and then 0 */
    _Atomic uint32_t buffers;            /* how many buffers the request refers to */
    _Atomic uint32_t detached;           /* the client has gone, and its work may finish */
} Seat;

typedef struct {
    _Atomic uint64_t errors, nanoseconds, buckets[LATENCY_BUCKETS];
} MethodTally;

typedef struct {
    MethodTally methods[METHOD_COUNT];
    _Atomic uint64_t counters[COUNTER_COUNT];
} Tally;

typedef struct {
    /* The supervisor's to write. */
    _Atomic uint32_t poller_budget, default_timeout_ms, max_timeout_ms;
    /* Set by the supervisor when it stops watching closely. The next batch clears it and says so.
     */
    _Atomic uint32_t dozing;
    /* The worker's. */
    alignas(64) _Atomic uint32_t lane_count, seat_count;
    alignas(64) _Atomic uint32_t pollers;
    alignas(64) Tally tally;
    Seat seats[BOARD_SEATS];
    Lane lanes[BOARD_LANES];
} Board;

static inline bool lane_is_busy(const Lane *lane) {
    return atomic_load(&lane->opened) != atomic_load(&lane->completed);
}

static inline uint32_t board_lane_count(const Board *board) {
    return (uint32_t)min_u64(atomic_load(&board->lane_count), BOARD_LANES);
}

static inline uint32_t board_seat_count(const Board *board) {
    return (uint32_t)min_u64(atomic_load(&board->seat_count), BOARD_SEATS);
}
