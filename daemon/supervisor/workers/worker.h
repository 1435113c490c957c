/* A worker process as the supervisor sees it: its channel, its board and what it has charged. */
#pragma once

#include "daemon/supervisor/cache/jit_cache.h"
#include "daemon/supervisor/registry/session.h"

/* The time that an ending worker has to answer its clients. */
enum { ENDING_GRACE_MS = 250 };

typedef enum {
    WORKER_SPARE,      /* has a context and no user yet */
    WORKER_SHARED,     /* serves any of its user's clients */
    WORKER_ISOLATED,   /* serves one client that asked for it */
    WORKER_QUARANTINE, /* serves one client that was a suspect too often */
} WorkerRole;

/* What deadlines.c last saw of one of the worker's streams. */
typedef struct {
    uint32_t completed;
    uint64_t since; /* when it was first seen busy at this count; 0 while it is idle */
} LaneWatch;

/* pressure.c's. A round of 0 is none. */
typedef struct {
    uint64_t round;      /* the earliest that the trim under way serves */
    uint64_t next_round; /* the earliest that came too late for it */
    uint64_t began_at;
} Trim;

typedef struct Worker Worker;

/* How the layer above hears from workers. */
typedef struct {
    /* May take the descriptor. False if no sound worker would send the packet. */
    bool (*on_packet)(void *context, Worker *worker, Packet *packet, int *fd);
    /* The process has ended and is off its list. It is freed afterwards. */
    void (*on_exit)(void *context, Worker *worker);
    void *context;
} WorkerEvents;

struct Worker {
    List link;
    Core *core;
    unsigned device;
    WorkerRole role;
    User *user;     /* the operator, for a spare */
    bool opened;    /* it has a context, and can serve */
    bool ready;     /* it has also warmed the operator's list */
    bool leaving;   /* it ends or retires, and takes no more clients */
    bool retired;   /* it was asked to go */
    bool probation; /* it is shared by the clients that are on probation, and by no others */
    /*
     * When a late or cancelled kernel condemned it; 0 if none has. A condemned worker takes no more
     * clients, and ends once the sound ones have moved out.
     */
    uint64_t condemned_at;
    uint64_t needed_at; /* when a sound client of a condemned worker was last seen to need it */
    End end;
    Error failure;    /* why it could not start */
    uint64_t kill_at; /* 0: never */
    uint64_t idle_since;

    List sessions;
    unsigned session_count;
    List arrivals; /* of sessions that are moving in, by move.link */
    Holds slabs;
    uint64_t charged[RESOURCE_COUNT];
    Trim trim;

    Board *board;
    uint64_t active_at;  /* when a stream was last seen to be busy or to have advanced */
    uint64_t stalled_at; /* when a stream was last seen to stand still; 0 if never */
    uint64_t watched_at;
    LaneWatch watches[BOARD_LANES];

    /* worker.c's. */
    WorkerEvents events;
    uv_process_t process;
    uv_poll_t poll;
    int channel, board_fd;
    Kept kept_board; /* it tells the next supervisor who had work in flight at a crash */
    JitCache jit_cache;
    List outbox;
    unsigned outbox_count, open_handles;
    bool hung_up;
};

static inline bool worker_takes_clients(const Worker *worker) {
    return !worker->leaving && !worker->condemned_at;
}

static inline bool worker_is_empty(const Worker *worker) {
    return !worker->session_count && list_is_empty(&worker->arrivals);
}

/* Whether a kernel was standing in it at the last look, so that a module load would wait. */
static inline bool worker_is_stalled(const Worker *worker) {
    return worker->stalled_at && worker->stalled_at == worker->watched_at;
}

/* What all workers are started with. */
typedef struct {
    Core *core;
    User *operator_user;
    WorkerEvents events;
    JitRoot jit_root;
    Pack warm_sources;
} WorkerTemplate;

/* Starts a spare. Only one that `dumps` learns of coredump_dir and writes GPU core dumps. */
Worker *worker_spawn(WorkerTemplate *template, unsigned device, bool dumps, Error *error);
/* NULL unless the worker serves that session. */
Session *session_in_worker(const Worker *worker, uint64_t id);
/* Never blocks. `fd` (-1 for none) stays the caller's. */
void worker_send(Worker *worker, const Packet *packet, int fd);
void worker_answer(Worker *worker, uint32_t call, Packet *answer, int fd);
/* Marks it as leaving, and kills it unless it has gone within `grace` ms. */
void worker_dismiss(Worker *worker, uint64_t grace);
/* Asks it to exit once its clients are quiet or, for a restart, have been parked. */
void worker_retire(Worker *worker);
