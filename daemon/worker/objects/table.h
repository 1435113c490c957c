/*
 * A client's handle table. A handle is a serial number that never repeats, times HANDLES_MAX, plus
 * a slot, so a look-up is one index and one comparison.
 */
#pragma once

#include "daemon/common/list.h"
#include "daemon/runtime/module.h"
#include "daemon/worker/objects/state.h"

enum { STREAMS_MAX = 32 };

typedef struct Client Client;
typedef struct Object Object;

typedef enum { BUFFER_DEVICE, BUFFER_HOST, BUFFER_POOL, BUFFER_MANAGED } BufferKind;

typedef struct {
    BufferKind kind;
    CUdeviceptr address;
    uint64_t size;
    bool exportable;
    bool sync_memops;  /* a pool buffer's attribute */
    struct Slab *slab; /* NULL for managed memory that has not moved */
    Warm *managed;     /* what frees managed memory at a quiet moment */
} Buffer;

/* What one type of object does to come back and to go. session/restore.c lists them all. */
typedef struct {
    ObjectType type;
    const char *noun; /* for messages: "a buffer" */
    bool has_blob;    /* its entry names bytes in the state */
    /* Rebuilds it from its entry in another worker. NULL if that waits until it is first used. */
    bool (*restore)(Client *client, Object *object, Error *error);
    /* Accepts a half-built object. `last` is the stream with its last work, or NULL for none. */
    void (*release)(Client *client, Object *object, Stream *last);
    /*
     * Before a move, with nothing in flight: saves in the state what only this context holds. The
     * second undoes that if the client stays after all. Either may be NULL.
     */
    bool (*save)(Client *client, Object *object, Error *error);
    void (*unsave)(Client *client, Object *object);
} ObjectClass;

typedef struct {
    CUevent handle;
    bool recorded;
    uint64_t time_ns; /* when it happened, if that was in another worker; else 0 */
    Fence fence;
} Event;

struct Object {
    const ObjectClass *class;
    Entry entry; /* what survives the worker; object_save writes it to the state */
    uint32_t slot;
    union {
        Buffer buffer;
        Module *module; /* NULL until it is first needed */
        Stream *stream;
        Event event;
        struct Texture *texture;
        struct Recording *recording; /* likewise */
    };
    List link;     /* while unused, or freed with work still in flight */
    Fence *fences; /* that work, ended by {0} */
};

typedef struct {
    Object **slots;
    uint32_t count, capacity;
    List unused, freed;
} Objects;

void objects_init(Objects *objects);
/* Releases every object. With `keep` the state and the memory stay as they are for a later resume.
 */
void objects_release(Client *client, bool keep);
/* Builds the table again from the state. `classes` has one for each ObjectType. */
bool objects_restore(Client *client, const ObjectClass *const *classes, Error *error);
/* Releases freed objects whose work has finished. */
void objects_reap(Client *client);

/* An object without a handle. Fill it, then call object_publish or object_discard. */
Object *object_new(Client *client, const ObjectClass *class, Error *error);
/* Gives it its handle and adds that to `result` under `key`. */
void object_publish(Client *client, Object *object, Pack *result, const char *key);
void object_discard(Client *client, Object *object);
void object_save(Client *client, const Object *object);
bool object_find(Client *client, uint64_t handle, const ObjectClass *class, Object **object,
                 Error *error);
/* The same for a handle of any type. */
bool object_lookup(Client *client, uint64_t handle, Object **object, Error *error);
/* Takes the handle away. The object waits out of sight until the `count` fences have passed. */
bool object_free(Client *client, Object *object, const Fence *fences, size_t count, Error *error);
