/*
 * The worker's warm objects: modules, FFT plans and whatever else is slow to make. Unused ones are
 * destroyed, oldest first and inside the gate, when they pass the byte or count bound or when
 * memory is needed.
 */
#pragma once

#include "daemon/common/list.h"
#include "daemon/runtime/charge.h"
#include "daemon/runtime/stream.h"

enum { WARM_KEY_MAX = 192 };

typedef struct {
    pthread_mutex_t lock;
    List objects;       /* the most recently used first */
    uint64_t bytes_max; /* of those that are unused */
} WarmSet;

typedef struct Warm Warm;

typedef struct {
    void (*destroy)(Warm *warm); /* frees the enclosing object; the charge is refunded for it */
} WarmKind;

/* Embed it in the object. Before warm_insert, set `charge` to the device memory that the object
 * holds.
 */
struct Warm {
    Charge charge;
    /* The rest is warm.c's. */
    WarmSet *set;
    const WarmKind *kind;
    uint8_t key[WARM_KEY_MAX];
    size_t key_size;
    bool shared, doomed;
    unsigned users;
    Fence fence;
    List link;
};

/*
 * An object made earlier, or NULL. A `shared` one has any number of users. Any other has one at a
 * time, and is handed out only once its last user's work is done or is on this same `stream`.
 */
Warm *warm_take(const WarmKind *kind, const void *key, size_t key_size, Stream *stream);
/* Enters a new object, with the caller as its user. With no key it is never handed out again. */
void warm_insert(Warm *warm, const WarmKind *kind, const void *key, size_t key_size, bool shared,
                 Stream *stream);
/* Ends a use, whose work was queued on `stream` (NULL if none is left). Accepts a NULL object. */
void warm_put(Warm *warm, Stream *stream);

/* Destroys everything unused if `all`, else what is over the bounds. `urgent` holds the gate. */
void warm_collect(Task *task, bool all, bool urgent);
