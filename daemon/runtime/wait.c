#include "daemon/runtime/wait.h"

#include <sched.h>

#include "daemon/runtime/device.h"
#include "daemon/runtime/ending.h"

#define POLL_NS (10 * NS_PER_MS)
#define SLEEP_MIN_NS (10 * NS_PER_US)
#define SLEEP_MAX_NS (2 * NS_PER_MS)
#define TURN_NS (10 * NS_PER_MS)

static _Thread_local struct {
    uint64_t deadline;
    uint32_t timeout_ms;
    bool polling;
    uint64_t
        turn_ends; /* while polling, when to let others have a turn; after, when to ask again */
} self;

static atomic_bool permit_wanted;

void wait_set_timeout(uint32_t timeout_ms) {
    self.timeout_ms = timeout_ms;
    self.deadline = timeout_ms ? now_ns() + timeout_ms * NS_PER_MS : 0;
}

void poller_release(void) {
    if (self.polling) {
        atomic_fetch_sub(&device.board->pollers, 1);
        self.polling = false;
        self.turn_ends = 0;
    }
}

bool poller_acquire(uint64_t now) {
    if (now < self.turn_ends)
        return self.polling;
    uint32_t budget = atomic_load(&device.board->poller_budget);
    uint32_t pollers = atomic_load(&device.board->pollers);
    if (self.polling && (pollers > budget || atomic_exchange(&permit_wanted, false))) {
        poller_release();
        self.turn_ends = now + TURN_NS / 16;
        return false;
    }
    while (!self.polling && pollers < budget)
        self.polling = atomic_compare_exchange_weak(&device.board->pollers, &pollers, pollers + 1);
    if (self.polling)
        self.turn_ends = now + TURN_NS;
    else
        atomic_store(&permit_wanted, true);
    return self.polling;
}

void poller_pause(void) {
    /* The CPU device needs the core to do the work that is awaited. */
    if (device.cpu)
        sched_yield();
    else
        cpu_relax();
}

bool wait_pause(Wait *wait, const char *what, Error *error) {
    uint64_t now = now_ns();
    if (!wait->start)
        wait->start = now;
    wait->elapsed = now - wait->start;
    if (!ending_check(error))
        return false;
    if (self.deadline && now > self.deadline)
        return fail(error, ERR_TIMEOUT,
                    "%u ms passed while waiting for %s; nothing else is affected", self.timeout_ms,
                    what);
    if (wait->elapsed < (device.cpu ? SLEEP_MIN_NS : POLL_NS) && poller_acquire(now)) {
        poller_pause();
        return true;
    }
    poller_release();
    /* Early on a thread without a permit sleeps longer, so that many of them stay cheap. */
    uint64_t pause = max_u64(min_u64(wait->elapsed / 4, 4 * SLEEP_MIN_NS), wait->elapsed / 64);
    pause = min_u64(max_u64(pause, SLEEP_MIN_NS), SLEEP_MAX_NS);
    nanosleep(&(struct timespec){.tv_nsec = (long)pause}, NULL);
    return true;
}
