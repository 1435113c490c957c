#include "daemon/runtime/wait.h"

#include <sched.h>

#include "daemon/runtime/runtime.h"

#define POLL_NS (10 * NS_PER_MS)
#define SLEEP_MIN_NS (10 * NS_PER_US)
#define SLEEP_MAX_NS (2 * NS_PER_MS)
#define TURN_NS (10 * NS_PER_MS)

void poller_release(Task *task) {
    if (task->polling) {
        atomic_fetch_sub(&task->runtime->device.board->pollers, 1);
        task->polling = false;
        task->turn_ends = 0;
    }
}

bool poller_acquire(Task *task, uint64_t now) {
    if (now < task->turn_ends)
        return task->polling;
    uint32_t budget = atomic_load(&task->runtime->device.board->poller_budget);
    uint32_t pollers = atomic_load(&task->runtime->device.board->pollers);
    if (task->polling &&
        (pollers > budget || atomic_exchange(&task->runtime->permit_wanted, false))) {
        poller_release(task);
        task->turn_ends = now + TURN_NS / 16;
        return false;
    }
    while (!task->polling && pollers < budget)
        task->polling = atomic_compare_exchange_weak(&task->runtime->device.board->pollers,
                                                     &pollers, pollers + 1);
    if (task->polling)
        task->turn_ends = now + TURN_NS;
    else
        atomic_store(&task->runtime->permit_wanted, true);
    return task->polling;
}

void poller_pause(const Task *task) {
    /* The CPU device needs the core to do the work that is awaited. */
    if (task->runtime->device.cpu)
        sched_yield();
    else
        cpu_relax();
}

bool wait_pause(Task *task, Wait *wait, const char *what, Error *error) {
    uint64_t now = now_ns();
    if (!wait->start)
        wait->start = now;
    wait->elapsed = now - wait->start;
    if (!task_check(task, now, error))
        return false;
    if (task->deadline && now > task->deadline)
        return fail(error, ERR_TIMEOUT,
                    "%u ms passed while waiting for %s; nothing else is affected", task->timeout_ms,
                    what);
    if (wait->elapsed < (task->runtime->device.cpu ? SLEEP_MIN_NS : POLL_NS) &&
        poller_acquire(task, now)) {
        poller_pause(task);
        return true;
    }
    poller_release(task);
    /* Early on a thread without a permit sleeps longer, so that many of them stay cheap. */
    uint64_t pause = max_u64(min_u64(wait->elapsed / 4, 4 * SLEEP_MIN_NS), wait->elapsed / 64);
    pause = min_u64(max_u64(pause, SLEEP_MIN_NS), SLEEP_MAX_NS);
    nanosleep(&(struct timespec){.tv_nsec = (long)pause}, NULL);
    return true;
}
