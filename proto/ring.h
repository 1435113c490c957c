/*
 * The shared-memory ring: two single-producer, single-consumer queues of records in one memfd. A
 * record is a u32 length and that many bytes, padded to 8; length 0 is the marker for "the next
 * message is on the socket". Each end keeps its own positions private and checks the peer's, so a
 * peer that scribbles on the memory only ends its own connection.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "proto/base.h"

enum { RING_SIZE = 64 << 10, RING_RECORD_MAX = 16 << 10 };

typedef struct {
    alignas(64) _Atomic uint32_t written;
    alignas(64) _Atomic uint32_t consumed;
    alignas(64) _Atomic uint32_t reader_asleep;
    _Atomic uint32_t writer_asleep;
    alignas(64) char data[RING_SIZE];
} RingQueue;

/* How the worker waits, which the client should follow. */
typedef enum { RING_ASLEEP, RING_POLLING, RING_YIELDING } RingPolling;

/* The layout is part of the protocol. */
typedef struct {
    RingQueue requests, replies;
    alignas(64) _Atomic uint32_t polling; /* a RingPolling */
} RingMemory;

/* One end of one queue. */
typedef struct {
    RingQueue *queue;
    uint32_t position;
    uint32_t peer; /* the peer's position when last read */
} Ring;

typedef enum { RING_EMPTY, RING_RECORD, RING_CORRUPT } RingStatus;

bool ring_has_room(Ring *ring, size_t size);
/* Needs ring_has_room. */
void ring_push(Ring *ring, Str record);
bool ring_has_record(Ring *ring);
/* Copies the next record into `copy`, which holds RING_RECORD_MAX bytes. */
RingStatus ring_pop(Ring *ring, char *copy, size_t *size);
/* After a push or a pop: whether the peer sleeps and this end must wake it. */
bool ring_claim_reader_wake(Ring *ring);
bool ring_claim_writer_wake(Ring *ring);
