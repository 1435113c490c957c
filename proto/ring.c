#include "proto/ring.h"

static uint32_t record_span(size_t size) {
    return (uint32_t)round_up(sizeof(uint32_t) + size, 8);
}

bool ring_has_room(Ring *ring, size_t size) {
    uint32_t most = RING_SIZE - record_span(size);
    if (ring->position - ring->peer > most)
        ring->peer = atomic_load(&ring->queue->consumed);
    return ring->position - ring->peer <= most;
}

void ring_push(Ring *ring, Str record) {
    char *data = ring->queue->data;
    uint32_t size = (uint32_t)record.size;
    size_t at = ring->position % RING_SIZE + sizeof size;
    memcpy(data + at - sizeof size, &size, sizeof size);
    if (size) {
        size_t first = min_u64(size, RING_SIZE - at);
        memcpy(data + at, record.data, first);
        memcpy(data, record.data + first, size - first);
    }
    ring->position += record_span(size);
    atomic_store(&ring->queue->written, ring->position);
}

bool ring_has_record(Ring *ring) {
    if (ring->peer == ring->position)
        ring->peer = atomic_load(&ring->queue->written);
    return ring->peer != ring->position;
}

RingStatus ring_pop(Ring *ring, char *copy, size_t *size) {
    if (!ring_has_record(ring))
        return RING_EMPTY;
    const char *data = ring->queue->data;
    size_t at = ring->position % RING_SIZE + sizeof(uint32_t);
    /* A short record's lines cross between the cores together, not after its length. */
    __builtin_prefetch(data + (at + 64) % RING_SIZE);
    __builtin_prefetch(data + (at + 128) % RING_SIZE);
    *size = *(const volatile uint32_t *)(data + at - sizeof(uint32_t));
    uint32_t filled = ring->peer - ring->position;
    if (*size > RING_RECORD_MAX || filled > RING_SIZE || record_span(*size) > filled)
        return RING_CORRUPT;
    size_t first = min_u64(*size, RING_SIZE - at);
    memcpy(copy, data + at, first);
    memcpy(copy + first, data, *size - first);
    ring->position += record_span(*size);
    atomic_store(&ring->queue->consumed, ring->position);
    return RING_RECORD;
}

static bool flag_claim(_Atomic uint32_t *flag) {
    return atomic_load(flag) && atomic_exchange(flag, 0);
}

bool ring_claim_reader_wake(Ring *ring) {
    return flag_claim(&ring->queue->reader_asleep);
}

/* A writer is woken once half the queue is free, rather than for every record. */
bool ring_claim_writer_wake(Ring *ring) {
    return ring->peer - ring->position <= RING_SIZE / 2 && flag_claim(&ring->queue->writer_asleep);
}
