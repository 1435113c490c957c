/*
 * The channel between the supervisor and a worker: fixed-size packets, each with at most one
 * descriptor. A packet with a nonzero `call` gets a PACKET_ANSWER with the same number, whose
 * `code` and `text` hold any error. A worker starts with the channel, its board and its setup on
 * fixed descriptors.
 */
#pragma once

#include "daemon/common/build.h"
#include "daemon/common/sanitizer.h"
#include "daemon/common/verdict.h"
#include "proto/pack.h"

enum { WORKER_CHANNEL_FD = 3, WORKER_BOARD_FD = 4, WORKER_SETUP_FD = 5 };
enum { TOKEN_SIZE = 32, NAME_SIZE_MAX = 255 };

// clang-format off
#define WORKER_SETUP_FIELDS(F) \
    F(version, STR, REQUIRED) F(cpu, BOOL, REQUIRED) F(index, U32, REQUIRED) \
    F(ordinal, U32, REQUIRED) F(warm_memory, U64, REQUIRED) F(sources, ARRAY, REQUIRED) \
    F(ffts, ARRAY, REQUIRED) F(coredump_dir, STR, OPTIONAL) F(jit_cache, STR, OPTIONAL)
// clang-format on
FIELDS(WorkerSetup, worker_setup, WORKER_SETUP_FIELDS)

/*
 * Every worker reserves the same two ranges, so a slab has one address for life. ThreadSanitizer
 * leaves a program only its low addresses.
 */
#if THREAD_SANITIZED
#define ARENA_BASE (64 * GIB)
#define ARENA_SIZE (128 * GIB)
#else
#define ARENA_BASE ((uint64_t)0x200000000000)
#define ARENA_SIZE (4096 * GIB)
#endif
#define HOST_ARENA_BASE (ARENA_BASE + ARENA_SIZE)
#define SLAB_ALIGNMENT (2 * MIB)

typedef enum {
    /* To the worker. */
    PACKET_ANSWER,
    PACKET_ADOPT,    /* client, adoption, the socket */
    PACKET_EXPIRE,   /* end: that client's deadline has passed, and the worker is condemned */
    PACKET_CANCEL,   /* client, size: the task, or 0 for whatever runs */
    PACKET_GATHER,   /* client: it should move at its next idle moment */
    PACKET_EVACUATE, /* move every client out as its work drains, and then exit */
    PACKET_TRIM,     /* give up unused warm state, then say PACKET_TRIMMED */
    PACKET_DRAIN,    /* exit once the clients are quiet */

    /* To the supervisor. "->" marks a call and what it answers. */
    PACKET_OPENED,    /* info; or code and text, if it cannot start. `size` counts the devices */
    PACKET_READY,     /* the operator's warm list is done */
    PACKET_WARNING,   /* text */
    PACKET_CONDEMNED, /* end: that client's cancelled kernels do not stop */
    PACKET_ENDING,    /* end */
    PACKET_TRIMMED,
    PACKET_WAKE,  /* work has begun on a dozing board; sent back, it wakes the main thread */
    PACKET_STATE, /* client -> its state */
    PACKET_RING,  /* client -> the ring of a client that is moving in */
    PACKET_MOVE,  /* client, flag: MoveReason, size: 1 with a ring, the ring -> once it has moved */
    PACKET_GREETED,     /* client, a new client's state; hello is about to be answered */
    PACKET_REFUSE,      /* client, code, text: answer its hello, or its move, with this error */
    PACKET_LEAVING,     /* client: its socket has closed */
    PACKET_LEFT,        /* client: it holds nothing any more */
    PACKET_CHARGE,      /* resource, size, flag: ChargeMode -> size */
    PACKET_REFUND,      /* resource, size */
    PACKET_PRESSURE,    /* flag: the device is full, not just a quota -> once others have trimmed */
    PACKET_SLAB_ADD,    /* size, flag: host, the memory, already charged -> slab, address */
    PACKET_SLAB_FETCH,  /* slab -> address, size, flag: host, the memory */
    PACKET_SLAB_DROP,   /* slab: the worker has unmapped it */
    PACKET_SLAB_HOLD,   /* slab, client: it must outlive the worker */
    PACKET_SLAB_UNHOLD, /* slab, client */
    PACKET_PUBLISH,     /* slab, size, text, flag: an index of element_types -> */
    PACKET_OPEN,   /* client, text -> slab, size, flag as published; the client holds the slab */
    PACKET_REMOVE, /* text -> */
    PACKET_LIST,   /* -> a msgpack map */
    PACKET_STATS,  /* -> a msgpack map */
    PACKET_JOBS,   /* -> a msgpack map */
    PACKET_CANCEL_JOB,  /* the fields of `cancel` -> a msgpack map */
    PACKET_CLEAR_CACHE, /* -> a msgpack map */
    PACKET_BUILD,   /* client, timeout_ms, the input -> key, flag: cached, the artifact or errors */
    PACKET_ABANDON, /* size: the number of a PACKET_BUILD call that nobody waits for any more */
    PACKET_TYPE_COUNT,
} PacketType;

typedef enum {
    MOVE_BLOCKED,  /* a load of the client's would wait behind a running kernel */
    MOVE_EVACUATE, /* the worker is about to end */
    MOVE_GATHER,   /* PACKET_GATHER asked for it */
} MoveReason;

typedef enum {
    CHARGE_EXACT,
    CHARGE_PARTIAL, /* take less if the quota leaves less */
    CHARGE_FORCED,  /* never refused: for what a session already had before it resumed or moved */
} ChargeMode;

typedef struct {
    char name[128];
    char target[16];
    uint64_t memory;
    uint32_t multiprocessors, driver_version;
} DeviceInfo;

typedef struct {
    uint32_t hello_id;
    uint8_t isolated, resumed;
    uint8_t moved, has_ring; /* it comes with its live connection, and no hello is answered */
    char token[TOKEN_SIZE + 1];
    Verdict verdict; /* if resumed */
} Adoption;

typedef struct {
    uint32_t type, call, code, resource, timeout_ms, flag;
    uint64_t client, slab, address, size;
    union {
        Adoption adoption; /* the largest, so that an initializer zeroes them all */
        char text[ERROR_MESSAGE_SIZE];
        uint8_t key[BUILD_KEY_SIZE];
        DeviceInfo info;
        End end;
    };
} Packet;

typedef enum { CHANNEL_OK, CHANNEL_AGAIN, CHANNEL_CLOSED } ChannelStatus;

/* Neither blocks. `fd` is -1 for none, and also when the receiver has no room for one. */
ChannelStatus channel_send(int channel, const Packet *packet, int fd);
ChannelStatus channel_receive(int channel, Packet *packet, int *fd);

void packet_set_error(Packet *packet, const Error *error);
/* False, with the packet's error, unless its code is ERR_NONE. */
bool packet_check(const Packet *packet, Error *error);

/* Adds a device's description to an open map. */
void device_info_pack(Pack *pack, const DeviceInfo *info, unsigned index, bool cpu);
