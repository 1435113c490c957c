#include "daemon/supervisor/workers/deadlines.h"

#include <inttypes.h>
#include <stdio.h>

enum { DOZE_AFTER_MS = 500 };

static uint64_t batch_timeout(const Worker *worker, const Batch *batch) {
    uint32_t asked = atomic_load(&batch->timeout_ms);
    if (asked == BATCH_NO_DEADLINE)
        return UINT64_MAX;
    /* The worker has checked it against the maximum that held when it was asked for. */
    return asked ? asked : worker->core->config.default_timeout;
}

static void worker_expire(Worker *worker, const Lane *lane, uint64_t timeout) {
    End *end = &worker->end;
    *end = (End){.kind = END_DEADLINE, .client = atomic_load(&lane->client)};
    lane_copy_names(lane, end->kernels);
    snprintf(end->reason, sizeof end->reason, "the deadline of %" PRIu64 " ms passed", timeout);
    worker_send(worker, &(Packet){.type = PACKET_EXPIRE, .end = *end}, -1);
    worker_dismiss(worker, ENDING_GRACE_MS);
}

bool worker_is_dozing(const Worker *worker) {
    return core_now(worker->core) > worker->active_at + DOZE_AFTER_MS;
}

static void lanes_watch(Worker *worker) {
    uint64_t now = core_now(worker->core);
    for (uint32_t i = 0, count = board_lane_count(worker->board); i < count && !worker->end.kind;
         i++) {
        const Lane *lane = &worker->board->lanes[i];
        LaneWatch *watch = &worker->watches[i];
        uint32_t completed = atomic_load(&lane->completed);
        bool busy = atomic_load(&lane->opened) != completed;
        if (busy || watch->completed != completed)
            worker->active_at = now;
        if (!busy || !watch->since || watch->completed != completed) {
            *watch = (LaneWatch){completed, busy ? now : 0};
        } else {
            uint64_t timeout =
                batch_timeout(worker, &lane->batches[(completed + 1) % LANE_BATCHES]);
            if (now - watch->since >= timeout)
                worker_expire(worker, lane, timeout);
        }
    }
}

/* The flag goes up before the lanes are read, so a batch is either seen here or announced. */
void deadlines_watch(Worker *worker) {
    if (worker_is_dozing(worker))
        atomic_store(&worker->board->dozing, true);
    lanes_watch(worker);
    if (!worker_is_dozing(worker))
        atomic_store(&worker->board->dozing, false);
}
