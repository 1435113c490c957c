/* A worker process as the supervisor sees it: its channel, its board and what it has charged. */
#pragma once

#include "daemon/supervisor/cache/jit_cache.h"
#include "daemon/supervisor/registry/slabs.h"

/* The time that an ending worker has to answer its clients. */
enum { ENDING_GRACE_MS = 250 };

typedef enum { ROLE_SPARE, ROLE_SHARED, ROLE_ISOLATED, ROLE_QUARANTINE } Role;

typedef struct {
    uint32_t completed;
    uint64_t since; /* when it was first seen busy at this count; 0 while it is idle */
} Progress;

/* pressure.c's. A round of 0 is none. */
typedef struct {
    uint64_t round;      /* the earliest that the trim under way serves */
    uint64_t next_round; /* the earliest that came too late for it */
    uint64_t began_at;
} Trim;

typedef struct Worker {
    List link;
    unsigned device;
    Role role;
    User *user; /* the operator, for a spare */
    bool ready;
    bool leaving; /* it ends or retires, and takes no more clients */
    bool retired; /* it was asked to go */
    End end;
    Error failure;    /* why it could not start */
    uint64_t kill_at; /* 0: never */
    uint64_t idle_since;

    List sessions;
    unsigned session_count;
    Holds slabs;
    uint64_t charged[RESOURCE_COUNT];
    Trim trim;

    Board *board;
    uint64_t active_at; /* when a stream was last seen to be busy or to have advanced */
    Progress progress[BOARD_LANES];

    /* worker.c's. */
    uv_process_t process;
    uv_poll_t poll;
    int channel;
    JitCache jit_cache;
    List outbox;
    unsigned outbox_count, open_handles;
    bool hung_up;
} Worker;

extern List workers;

/* Reads what every worker is told at its start, such as the sources to warm. */
bool workers_open(Error *error);
/* Only one that `dumps` learns of coredump_dir and writes GPU core dumps. */
bool worker_spawn(unsigned device, bool dumps, Worker **worker, Error *error);
/* Never blocks. `fd` (-1 for none) stays the caller's. */
void worker_send(Worker *worker, const Packet *packet, int fd);
void worker_answer(Worker *worker, uint32_t call, Packet *answer, int fd);
/* Marks it as leaving, and kills it unless it has gone within `grace` ms. */
void worker_dismiss(Worker *worker, uint64_t grace);
/* Asks it to exit once its clients are quiet. */
void worker_retire(Worker *worker);

/* calls.c. Serves one packet, whose descriptor it may take. False if no sound worker would send it.
 */
bool worker_serve(Worker *worker, Packet *packet, int *fd);
/* deadlines.c. Ends the worker if one of its streams has stood still for too long. */
void worker_watch(Worker *worker);
/* Whether it has been idle for so long that it will tell the supervisor when work begins. */
bool worker_is_dozing(const Worker *worker);
