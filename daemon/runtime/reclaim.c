#include "daemon/runtime/reclaim.h"

#include "daemon/runtime/runtime.h"

void reclaim_unused(Task *task, bool urgent) {
    charge_refund_spare_handles(task->runtime);
    warm_collect(task, true, urgent);
    slabs_collect(task, true, urgent);
}

void reclaim_expired(Task *task) {
    Runtime *runtime = task->runtime;
    /* Spare handles go back once their number has stood still from one call to the next. */
    uint64_t spare = atomic_load(&runtime->spare_handles);
    if (spare == runtime->last_spare_handles)
        charge_refund_spare_handles(runtime);
    runtime->last_spare_handles = spare;
    warm_collect(task, false, false);
    slabs_collect(task, false, false);
}

/* The cheapest remedy comes first, and holding the gate last. */
bool reclaim_memory(Task *task, unsigned *attempt, Error *error) {
    if (error->code != ERR_QUOTA && error->code != ERR_OUT_OF_MEMORY)
        return false;
    Packet pressure = {.type = PACKET_PRESSURE, .flag = error->code == ERR_OUT_OF_MEMORY};
    Error ignored;
    switch ((*attempt)++) {
    case 0:
        slabs_collect(task, true, false);
        return true;
    case 1:
        reclaim_unused(task, false);
        return true;
    case 2:
        return uplink_call(task, &pressure, -1, NULL, &ignored);
    case 3:
        reclaim_unused(task, true);
        return true;
    default:
        return false;
    }
}
