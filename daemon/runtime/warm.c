#include "daemon/runtime/warm.h"

#include <pthread.h>

#include "daemon/runtime/gate.h"

enum { UNUSED_MAX = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static List objects = LIST_INIT(objects); /* the most recently used first */
static uint64_t bytes_max;

void warm_set_bound(uint64_t bytes) {
    bytes_max = bytes;
}

static bool warm_is_available(const Warm *warm, const Stream *stream) {
    return warm->shared ||
           (!warm->users && (warm->fence.stream == stream || fence_passed(warm->fence)));
}

Warm *warm_take(const WarmKind *kind, const void *key, size_t key_size, Stream *stream) {
    Warm *found = NULL;
    pthread_mutex_lock(&lock);
    list_for_each(Warm, warm, &objects, link) {
        if (warm->kind == kind && !warm->doomed && warm->key_size == key_size &&
            memcmp(warm->key, key, key_size) == 0 && warm_is_available(warm, stream)) {
            found = warm;
            found->users++;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void warm_add(Warm *warm, const WarmKind *kind, const void *key, size_t key_size, bool shared) {
    *warm = (Warm){.charge = warm->charge, .kind = kind, .shared = shared, .users = 1};
    warm->doomed = !key_size || key_size > WARM_KEY_MAX;
    if (!warm->doomed) {
        memcpy(warm->key, key, key_size);
        warm->key_size = key_size;
    }
    pthread_mutex_lock(&lock);
    list_prepend(&objects, &warm->link);
    pthread_mutex_unlock(&lock);
}

void warm_put(Warm *warm, Stream *stream) {
    if (!warm)
        return;
    pthread_mutex_lock(&lock);
    warm->users--;
    warm->fence = stream_fence(stream);
    list_remove(&warm->link);
    list_prepend(&objects, &warm->link);
    pthread_mutex_unlock(&lock);
}

typedef struct {
    unsigned count;
    uint64_t bytes;
} Excess;

/* Measures what should go, and moves it to `taken` unless that is NULL. */
static Excess warm_select(bool all, List *taken) {
    Excess kept = {0};
    Excess excess = {0};
    pthread_mutex_lock(&lock);
    list_for_each(Warm, warm, &objects, link) {
        if (warm->users)
            continue;
        bool goes = all || warm->doomed || kept.count == UNUSED_MAX ||
                    kept.bytes + warm->charge.amount > bytes_max;
        Excess *side = goes ? &excess : &kept;
        side->count++;
        side->bytes += warm->charge.amount;
        if (goes && taken) {
            list_remove(&warm->link);
            list_append(taken, &warm->link);
        }
    }
    pthread_mutex_unlock(&lock);
    return excess;
}

void warm_collect(bool all, bool urgent) {
    Excess excess = warm_select(all, NULL);
    bool piled_up = !all && (excess.count > UNUSED_MAX || excess.bytes > max_u64(bytes_max, GIB));
    Error ignored;
    /* What another thread has taken to destroy stays charged until that one leaves the gate. */
    if (urgent && !excess.count)
        gate_wait_open(&ignored);
    if (!excess.count || !(urgent || piled_up ? gate_enter(&ignored) : gate_try_enter()))
        return;
    List taken = LIST_INIT(taken);
    warm_select(all, &taken);
    list_for_each(Warm, warm, &taken, link) {
        Charge charge = warm->charge;
        warm->kind->destroy(warm);
        charge_refund(&charge);
    }
    gate_leave();
}
