/*
 * A client's handle table. A handle is a serial number that never repeats, times HANDLES_MAX, plus
 * a slot, so a look-up is one index and one comparison.
 */
#pragma once

#include "daemon/common/list.h"
#include "daemon/worker/handlers.h"
#include "daemon/worker/state.h"

enum { STREAMS_MAX = 32 };

typedef struct {
    CUevent handle;
    bool recorded;
    Fence fence;
} Event;

typedef struct Object {
    Entry entry; /* what survives the worker; object_save writes it to the state */
    uint32_t slot;
    union {
        Buffer buffer;
        Module *module; /* NULL until it is first needed */
        Stream *stream;
        Event event;
        struct Recording *recording; /* likewise */
    };
    List link;     /* while unused, or freed with work still in flight */
    Fence *fences; /* that work, ended by {0} */
} Object;

typedef struct {
    Object **slots;
    uint32_t count, capacity;
    List unused, freed;
} Objects;

void objects_init(Objects *objects);
/* Releases every object. With `keep` the state and the memory stay as they are for a later resume.
 */
void objects_release(Client *client, bool keep);
/* Builds the table again from the state. */
bool objects_restore(Client *client, Error *error);
/* Releases freed objects whose work has finished. */
void objects_reap(Client *client);

/* An object without a handle. Fill it, then call object_publish or object_discard. */
Object *object_new(Client *client, ObjectType type, Error *error);
/* Gives it its handle and adds that to `result` under `key`. */
void object_publish(Client *client, Object *object, Pack *result, const char *key);
void object_discard(Client *client, Object *object);
void object_save(Client *client, const Object *object);
bool object_find(Client *client, uint64_t handle, ObjectType type, Object **object, Error *error);

/*
 * What each type does to come back and to go. `last` is the stream with the object's last work, or
 * NULL if none is left. A release accepts a half-built object.
 */
bool buffer_restore(Client *client, Object *object, Error *error);
void buffer_release(Client *client, Object *object, Stream *last);
bool stream_object_restore(Client *client, Object *object, Error *error);
void stream_object_release(Client *client, Object *object, Stream *last);
void module_object_release(Client *client, Object *object, Stream *last);
void event_release(Client *client, Object *object, Stream *last);
void recording_release(Client *client, Object *object, Stream *last);
