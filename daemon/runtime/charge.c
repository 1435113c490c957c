#include "daemon/runtime/charge.h"

#include "daemon/runtime/ending.h"
#include "daemon/runtime/slab.h"
#include "daemon/runtime/uplink.h"
#include "daemon/runtime/warm.h"

enum { HANDLE_BLOCK = 64 };

/* Handles that are charged and not in use. */
static _Atomic uint64_t spare_handles;

/*
 * At the worker's end the supervisor refunds everything itself, and a call that was given up may
 * already have moved this charge to a slab.
 */
static void refund(Resource resource, uint64_t amount) {
    if (amount && !ending_cause())
        uplink_send(&(Packet){.type = PACKET_REFUND, .resource = resource, .size = amount}, -1);
}

static bool request(Resource resource, uint64_t *amount, bool partial, Error *error) {
    for (unsigned attempt = 0;;) {
        Packet packet = {
            .type = PACKET_CHARGE, .resource = resource, .size = *amount, .flag = partial};
        if (uplink_call(&packet, -1, NULL, error)) {
            *amount = packet.size;
            return true;
        }
        /* The flag says that the request alone is over the quota, so nothing would help. */
        if (packet.flag || !memory_reclaim(&attempt, error))
            return false;
    }
}

bool charge_set(Charge *charge, Resource resource, uint64_t amount, Error *error) {
    if (amount > charge->amount) {
        uint64_t more = amount - charge->amount;
        if (!request(resource, &more, false, error))
            return false;
    } else {
        refund(resource, charge->amount - amount);
    }
    *charge = (Charge){resource, amount};
    return true;
}

void charge_refund(Charge *charge) {
    refund(charge->resource, charge->amount);
    charge->amount = 0;
}

bool charge_take_handle(Error *error) {
    for (uint64_t spare = atomic_load(&spare_handles); spare;)
        if (atomic_compare_exchange_weak(&spare_handles, &spare, spare - 1))
            return true;
    uint64_t granted = HANDLE_BLOCK;
    if (!request(RESOURCE_HANDLES, &granted, true, error))
        return false;
    atomic_fetch_add(&spare_handles, granted - 1);
    return true;
}

void charge_return_handle(void) {
    atomic_fetch_add(&spare_handles, 1);
}

static void handles_refund(void) {
    refund(RESOURCE_HANDLES, atomic_exchange(&spare_handles, 0));
}

void memory_trim(bool urgent) {
    handles_refund();
    warm_collect(true, urgent);
    slabs_collect(true, urgent);
}

void memory_tidy(void) {
    /* Spare handles go back once their number has stood still from one call to the next. */
    static uint64_t last_spare;
    uint64_t spare = atomic_load(&spare_handles);
    if (spare == last_spare)
        handles_refund();
    last_spare = spare;
    warm_collect(false, false);
    slabs_collect(false, false);
}

/* The cheapest remedy comes first, and holding the gate last. */
bool memory_reclaim(unsigned *attempt, Error *error) {
    if (error->code != ERR_QUOTA && error->code != ERR_OUT_OF_MEMORY)
        return false;
    Packet pressure = {.type = PACKET_PRESSURE, .flag = error->code == ERR_OUT_OF_MEMORY};
    Error ignored;
    switch ((*attempt)++) {
    case 0:
        slabs_collect(true, false);
        return true;
    case 1:
        memory_trim(false);
        return true;
    case 2:
        return uplink_call(&pressure, -1, NULL, &ignored);
    case 3:
        memory_trim(true);
        return true;
    default:
        return false;
    }
}
