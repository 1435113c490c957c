#include "daemon/runtime/wait.h"

#include "daemon/runtime/runtime.h"

#define POLL_NS (10 * NS_PER_MS)
#define SLEEP_MIN_NS (10 * NS_PER_US)
#define SLEEP_MAX_NS (2 * NS_PER_MS)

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
