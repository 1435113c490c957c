/* Waiting for the daemon: poll while that is likely to pay, then sleep. */
#include <poll.h>
#include <sched.h>

#include "client/lib/state.h"

enum {
    RING_SPIN_US = 400,
    RING_YIELD_US = 25,
    SOCKET_POLL_US = 40,
    /* A short process is all first requests, which are slower, and each sleep would show. */
    FIRST_WAITS = 8,
    FIRST_POLL_US = 500,
    POLL_PAUSE_MAX = 63,
    SPINS_PER_CLOCK = 64,
    INTERRUPT_PERIOD_MS = 50,
};

/*
 * Polling is in vain behind long kernels, and on a crowded machine it triples a call's time by
 * taking the worker's core. So each miss doubles the number of waits that go straight to sleep.
 */
static void poll_judge(Polling *polling, bool paid) {
    polling->penalty = paid ? polling->penalty - (polling->penalty > 0)
                            : (unsigned)min_u64(2 * polling->penalty + 1, POLL_PAUSE_MAX);
    polling->pause = paid ? 0 : polling->penalty;
}

static bool word_has_reached(const _Atomic uint32_t *word, uint32_t until) {
    return atomic_load(word) - until <= INT32_MAX;
}

/*
 * Polls for the word, or without one for a message. The worker polls only while it has a permit, so
 * its flag speaks for both ends.
 */
static bool ring_spin(Link *link, Polling *polling, const _Atomic uint32_t *word, uint32_t until) {
    uint64_t start = 0;
    uint64_t spent = 0;
    RingPolling way;
    while (spent <= RING_SPIN_US * NS_PER_US && (way = atomic_load(&link->memory->polling))) {
        for (int spins = way == RING_YIELDING ? 1 : SPINS_PER_CLOCK; spins > 0; spins--) {
            if (word ? word_has_reached(word, until) : link_has_input(link)) {
                poll_judge(polling, true);
                return true;
            }
            cpu_relax();
        }
        /* An answer this late may be waiting for this very core. */
        if (way == RING_YIELDING || spent > RING_YIELD_US * NS_PER_US)
            sched_yield();
        uint64_t now = now_ns();
        start = start ? start : now;
        spent = now - start;
    }
    if (spent > RING_SPIN_US * NS_PER_US)
        poll_judge(polling, false);
    return false;
}

bool wait_word(kiln *k, const _Atomic uint32_t *word, uint32_t until) {
    /* The answer that named the word was counted as a hit, but only the word decides. */
    k->polling.penalty++;
    return ring_spin(&k->link, &k->polling, word, until) || word_has_reached(word, until);
}

static LinkStatus socket_poll(Link *link, Polling *polling, Str *frame, Error *error) {
    bool early = polling->waits < FIRST_WAITS;
    polling->waits += early;
    uint64_t until = now_ns() + (early ? FIRST_POLL_US : SOCKET_POLL_US) * NS_PER_US;
    LinkStatus status;
    do {
        /* The kernel likes to wake the worker on the sender's own core. */
        sched_yield();
        status = link_receive(link, frame, error);
    } while (status == LINK_EMPTY && now_ns() < until);
    poll_judge(polling, early || status != LINK_EMPTY);
    return status;
}

static LinkStatus receive_eagerly(Link *link, Polling *polling, Str *frame, Error *error) {
    if (polling->pause)
        polling->pause--;
    else if (link->memory)
        ring_spin(link, polling, NULL, 0);
    else if (polling->spare_cores)
        return socket_poll(link, polling, frame, error);
    return link_has_input(link) ? link_receive(link, frame, error) : LINK_EMPTY;
}

static kiln_code interrupt_check(kiln *k) {
    if (!k->options.interrupt(k->options.interrupt_context))
        return KILN_OK;
    return connection_fail(k, KILN_CANCELLED, "cancelled while waiting for kilnd");
}

kiln_code wait_message(kiln *k, Link *link, uint64_t deadline, bool cancellable, Message *message) {
    cancellable = cancellable && k->options.interrupt;
    Error error;
    Str frame;
    LinkStatus status = receive_eagerly(link, &k->polling, &frame, &error);
    while (status == LINK_EMPTY) {
        link_sleep(link, cancellable || deadline ? INTERRUPT_PERIOD_MS : -1);
        status = link_receive(link, &frame, &error);
        if (status == LINK_EMPTY && cancellable && interrupt_check(k))
            return KILN_CANCELLED;
        if (status == LINK_EMPTY && deadline && now_ns() > deadline)
            return connection_fail(k, KILN_TIMEOUT, "kilnd at %s does not answer",
                                   k->options.socket);
    }
    if (status == LINK_CLOSED)
        return KILN_DISCONNECTED;
    if (status == LINK_REFUSED || !document_unpack(&k->document, frame, &error) ||
        !message_decode(&k->document.root, message, &error))
        return connection_fail(k, (kiln_code)error.code, "cannot read the answer from %s: %s",
                               k->options.socket, error.message);
    if (message->type != MESSAGE_REPLY)
        return connection_fail(k, KILN_PROTOCOL, "%s sent something other than a reply",
                               k->options.socket);
    return KILN_OK;
}

/* True once sending would not block, or would fail. Otherwise it has slept for a while. */
static bool room_appears(Link *link, size_t size) {
    if (!link->memory)
        return poll(&(struct pollfd){link->socket, POLLOUT, 0}, 1, INTERRUPT_PERIOD_MS) > 0;
    size = min_u64(size, RING_RECORD_MAX);
    if (link->closed || ring_has_room(&link->out, size) || link_has_input(link))
        return true;
    atomic_store(&link->out.queue->writer_asleep, 1);
    if (!ring_has_room(&link->out, size))
        link_sleep(link, INTERRUPT_PERIOD_MS);
    atomic_store(&link->out.queue->writer_asleep, 0);
    return ring_has_room(&link->out, size);
}

kiln_code wait_room(kiln *k, size_t size) {
    while (!room_appears(&k->link, size))
        if (interrupt_check(k))
            return KILN_CANCELLED;
    return KILN_OK;
}
