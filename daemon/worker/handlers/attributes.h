/* The kinds of object that have attributes. attribute_tables.c holds the tables. */
#pragma once

#include "daemon/worker/handlers.h"

typedef enum { VALUE_INT, VALUE_BOOL, VALUE_U64, VALUE_TEXT, VALUE_DEVICES } AttributeType;

typedef enum {
    ACCESS_READ,
    ACCESS_SET,
    ACCESS_OPERATOR, /* read only, although the driver would let it be set */
    ACCESS_NONE,     /* it means nothing outside the worker */
} AttributeAccess;

typedef struct {
    const char *name;
    int key; /* the driver's enumerator */
    AttributeType type;
    AttributeAccess access;
} Attribute;

/* Zeroed before use, so that `u64` holds a boolean of whatever width the driver writes. */
typedef union {
    int integer;
    uint64_t u64;
    char text[1024];
    int devices[64];
} AttributeValue;

/* What a request's fields select. */
typedef struct {
    const Device *device;
    MemoryPool *pool;
    Kernel *kernel;
    Buffer *buffer;
    uint64_t handle, size;
    CUdeviceptr address;
    bool own; /* a setting reaches no other client */
} Subject;

typedef struct {
    const char *name;
    const Attribute *attributes;
    size_t count;
    bool takes_kernel, takes_buffer, takes_size;
    /* Completes a subject whose kernel or buffer has been looked up. May be NULL. */
    bool (*select)(Client *client, Subject *subject, Error *error);
    bool (*get)(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                Error *error);
    bool (*set)(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                Error *error);
} AttributeObject;

enum { ATTRIBUTE_OBJECT_COUNT = 7 };
extern const AttributeObject attribute_objects[ATTRIBUTE_OBJECT_COUNT];
