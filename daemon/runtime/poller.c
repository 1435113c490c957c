#include "daemon/runtime/poller.h"

#include <sched.h>

#include "daemon/runtime/runtime.h"

#define TURN_NS (10 * NS_PER_MS)
#define SHORT_TURN_NS (250 * NS_PER_US) /* while threads wait in line */
#define REST_NS (TURN_NS / 16)          /* after a turn, so that another thread gets the permit */
#define LINE_CLOSED_NS (50 * NS_PER_MS)
enum { LINE_PATIENCE = 4 }; /* times as long as the wait in line should take */

typedef struct {
    List link; /* unlinked once the permit is its own */
    pthread_cond_t served;
} Waiter;

static bool line_is_empty(const Pollers *pollers) {
    return !atomic_load_explicit(&pollers->waiting, memory_order_relaxed);
}

/* The caller holds the lock. */
static void line_leave(Pollers *pollers, Waiter *waiter) {
    list_remove(&waiter->link);
    atomic_fetch_sub(&pollers->waiting, 1);
}

static bool line_serve(Pollers *pollers) {
    if (line_is_empty(pollers))
        return false;
    pthread_mutex_lock(&pollers->lock);
    Waiter *first = list_first(&pollers->line, Waiter, link);
    if (first) {
        line_leave(pollers, first);
        pthread_cond_signal(&first->served);
    }
    pthread_mutex_unlock(&pollers->lock);
    return first != NULL;
}

static bool budget_is_passed(const Board *board) {
    return atomic_load(&board->pollers) > atomic_load(&board->poller_budget);
}

void poller_release(Task *task) {
    if (!task->polling)
        return;
    Board *board = task->runtime->device.board;
    if (budget_is_passed(board) || !line_serve(&task->runtime->pollers))
        atomic_fetch_sub(&board->pollers, 1);
    task->polling = false;
}

static bool turn_goes_on(Task *task, uint64_t now) {
    Pollers *pollers = &task->runtime->pollers;
    bool awaited = !line_is_empty(pollers);
    if (now < task->turn_began + (awaited ? SHORT_TURN_NS : TURN_NS))
        return true;
    if (awaited || budget_is_passed(task->runtime->device.board) ||
        atomic_exchange(&pollers->wanted, false)) {
        poller_release(task);
        task->rest_ends = now + REST_NS;
    }
    task->turn_began = now;
    return task->polling;
}

static bool permit_take(Task *task, uint64_t now) {
    Board *board = task->runtime->device.board;
    uint32_t budget = atomic_load(&board->poller_budget);
    uint32_t count = atomic_load(&board->pollers);
    while (!task->polling && count < budget)
        task->polling = atomic_compare_exchange_weak(&board->pollers, &count, count + 1);
    task->turn_began = now;
    if (!task->polling)
        atomic_store(&task->runtime->pollers.wanted, true);
    return task->polling;
}

bool poller_acquire(Task *task, uint64_t now) {
    return task->polling ? turn_goes_on(task, now)
                         : now >= task->rest_ends && permit_take(task, now);
}

bool poller_await(Task *task, uint64_t now) {
    Pollers *pollers = &task->runtime->pollers;
    uint32_t budget = atomic_load(&task_device(task)->board->poller_budget);
    if (!budget || now < atomic_load(&pollers->closed_until) || permit_take(task, now))
        return task->polling;
    Waiter waiter = {.served = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&pollers->lock);
    list_append(&pollers->line, &waiter.link);
    uint64_t turns_ahead = atomic_fetch_add(&pollers->waiting, 1) / budget + 1;
    uint64_t deadline = now + LINE_PATIENCE * (turns_ahead + 1) * SHORT_TURN_NS;
    struct timespec until = timespec_from(deadline);
    while (!list_is_empty(&waiter.link) &&
           !pthread_cond_clockwait(&waiter.served, &pollers->lock, CLOCK_MONOTONIC, &until)) {
    }
    task->polling = list_is_empty(&waiter.link);
    if (!task->polling) {
        line_leave(pollers, &waiter);
        atomic_store(&pollers->closed_until, deadline + LINE_CLOSED_NS);
    }
    pthread_mutex_unlock(&pollers->lock);
    pthread_cond_destroy(&waiter.served);
    task->turn_began = now_ns();
    return task->polling;
}

/*
 * The CPU device needs the core to do the work that is awaited. While turns are short, threads
 * often wake on a core that another polls on.
 */
bool poller_should_yield(const Task *task) {
    return task->runtime->device.cpu || !line_is_empty(&task->runtime->pollers);
}

void poller_pause(const Task *task) {
    if (poller_should_yield(task))
        sched_yield();
    else
        cpu_relax();
}
