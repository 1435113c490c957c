#include "daemon/runtime/charge.h"

#include "daemon/runtime/reclaim.h"
#include "daemon/runtime/runtime.h"

enum { HANDLE_BLOCK = 64 };
#define HOST_FREE_MAX (2 * MIB)

/*
 * At the worker's end the supervisor refunds everything itself, and a call that was given up may
 * already have moved this charge to a slab.
 */
static void refund(Runtime *runtime, Resource resource, uint64_t amount) {
    if (amount && !ending_cause(&runtime->ending))
        uplink_send(&(Packet){.type = PACKET_REFUND, .resource = resource, .size = amount}, -1);
}

static bool request(Task *task, Resource resource, uint64_t *amount, bool partial, Error *error) {
    for (unsigned attempt = 0;;) {
        Packet packet = {.type = PACKET_CHARGE,
                         .resource = resource,
                         .size = *amount,
                         .flag = task->restoring ? CHARGE_FORCED
                                 : partial       ? CHARGE_PARTIAL
                                                 : CHARGE_EXACT};
        if (uplink_call(task, &packet, -1, NULL, error)) {
            *amount = packet.size;
            return true;
        }
        /* The flag says that the request alone is over the quota, so nothing would help. */
        if (packet.flag || !reclaim_memory(task, &attempt, error))
            return false;
    }
}

bool charge_resize(Task *task, Charge *charge, Resource resource, uint64_t amount, Error *error) {
    charge_shrink(charge, amount);
    uint64_t more = amount - charge->amount;
    if (more && !request(task, resource, &more, false, error))
        return false;
    *charge = (Charge){resource, amount, task->runtime};
    return true;
}

bool charge_host(Task *task, Charge *charge, uint64_t bytes, Error *error) {
    uint64_t amount = bytes > HOST_FREE_MAX ? round_up(bytes, MIB) : 0;
    return amount == charge->amount ||
           charge_resize(task, charge, RESOURCE_HOST_MEMORY, amount, error);
}

void charge_shrink(Charge *charge, uint64_t amount) {
    if (amount >= charge->amount)
        return;
    refund(charge->runtime, charge->resource, charge->amount - amount);
    charge->amount = amount;
}

void charge_refund(Charge *charge) {
    charge_shrink(charge, 0);
}

bool charge_take_handle(Task *task, Error *error) {
    for (uint64_t spare = atomic_load(&task->runtime->spare_handles); spare;)
        if (atomic_compare_exchange_weak(&task->runtime->spare_handles, &spare, spare - 1))
            return true;
    uint64_t granted = task->restoring ? 1 : HANDLE_BLOCK;
    if (!request(task, RESOURCE_HANDLES, &granted, true, error))
        return false;
    atomic_fetch_add(&task->runtime->spare_handles, granted - 1);
    return true;
}

bool charge_reserve_handles(Task *task, uint64_t count, Error *error) {
    if (count && !request(task, RESOURCE_HANDLES, &count, false, error))
        return false;
    atomic_fetch_add(&task->runtime->spare_handles, count);
    return true;
}

void charge_return_handle(Task *task) {
    atomic_fetch_add(&task->runtime->spare_handles, 1);
}

void charge_refund_spare_handles(Runtime *runtime) {
    refund(runtime, RESOURCE_HANDLES, atomic_exchange(&runtime->spare_handles, 0));
}
