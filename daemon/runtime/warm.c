#include "daemon/runtime/warm.h"

#include "daemon/runtime/runtime.h"

enum { UNUSED_MAX = 256 };

static bool warm_is_available(const Warm *warm, const Stream *stream) {
    return warm->shared ||
           (!warm->users && (warm->fence.stream == stream || fence_passed(warm->fence)));
}

Warm *warm_take(const WarmKind *kind, const void *key, size_t key_size, Stream *stream) {
    WarmSet *set = &stream_task(stream)->runtime->warm;
    Warm *found = NULL;
    pthread_mutex_lock(&set->lock);
    list_for_each(Warm, warm, &set->objects, link) {
        if (warm->kind == kind && !warm->doomed && warm->key_size == key_size &&
            memcmp(warm->key, key, key_size) == 0 && warm_is_available(warm, stream)) {
            found = warm;
            found->users++;
            break;
        }
    }
    pthread_mutex_unlock(&set->lock);
    return found;
}

void warm_insert(Warm *warm, const WarmKind *kind, const void *key, size_t key_size, bool shared,
                 Stream *stream) {
    WarmSet *set = &stream_task(stream)->runtime->warm;
    *warm = (Warm){.charge = warm->charge, .set = set, .kind = kind, .shared = shared, .users = 1};
    warm->doomed = !key_size || key_size > WARM_KEY_MAX;
    if (!warm->doomed) {
        memcpy(warm->key, key, key_size);
        warm->key_size = key_size;
    }
    pthread_mutex_lock(&set->lock);
    list_prepend(&set->objects, &warm->link);
    pthread_mutex_unlock(&set->lock);
}

void warm_put(Warm *warm, Stream *stream) {
    if (!warm)
        return;
    WarmSet *set = warm->set;
    pthread_mutex_lock(&set->lock);
    warm->users--;
    warm->fence = stream_fence(stream);
    list_remove(&warm->link);
    list_prepend(&set->objects, &warm->link);
    pthread_mutex_unlock(&set->lock);
}

typedef struct {
    unsigned count;
    uint64_t bytes;
} Excess;

/* Measures what should go, and moves it to `taken` unless that is NULL. */
static Excess warm_select(WarmSet *set, bool all, List *taken) {
    Excess kept = {0};
    Excess excess = {0};
    pthread_mutex_lock(&set->lock);
    list_for_each(Warm, warm, &set->objects, link) {
        if (warm->users)
            continue;
        bool goes = all || warm->doomed || kept.count == UNUSED_MAX ||
                    kept.bytes + warm->charge.amount > set->bytes_max;
        Excess *side = goes ? &excess : &kept;
        side->count++;
        side->bytes += warm->charge.amount;
        if (goes && taken) {
            list_remove(&warm->link);
            list_append(taken, &warm->link);
        }
    }
    pthread_mutex_unlock(&set->lock);
    return excess;
}

void warm_collect(Task *task, bool all, bool urgent) {
    WarmSet *set = &task->runtime->warm;
    Excess excess = warm_select(set, all, NULL);
    bool piled_up =
        !all && (excess.count > UNUSED_MAX || excess.bytes > max_u64(set->bytes_max, GIB));
    Error ignored;
    /* What another thread has taken to destroy stays charged until that one leaves the gate. */
    if (urgent && !excess.count)
        task_await_gate(task, &ignored);
    if (!excess.count ||
        !(urgent ? gate_acquire_here(task, &ignored) : gate_try_acquire(task, piled_up)))
        return;
    List taken = LIST_INIT(taken);
    warm_select(set, all, &taken);
    list_for_each(Warm, warm, &taken, link) {
        Charge charge = warm->charge;
        warm->kind->destroy(warm);
        charge_refund(&charge);
    }
    gate_release(task);
}
