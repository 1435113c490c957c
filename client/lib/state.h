/* The connection's state, and the layers beneath connection.h. */
#pragma once

#include "client/lib/connection.h"
#include "proto/link.h"

/* What an outstanding request is for, which decides the fate of its answer. */
typedef enum { AWAIT_NONE, AWAIT_CALL, AWAIT_PING, AWAIT_RING } Awaited;

/* The notifications sent since the last reply, which a resumed session may need again. */
typedef struct {
    Pack messages;
    uint64_t first; /* the first one's position among this link's messages */
    uint64_t count;
} ReplayLog;

typedef struct {
    Error error;
    unsigned lost;
    char **suspects;
} Failure;

/* The hidden host buffer of large reads and writes: two slots, used in turn. */
typedef struct {
    kiln_buffer buffer;
    char *memory;
    size_t slot_size;
    kiln_event event; /* follows the latest copy */
    bool busy;        /* that copy may still be running */
} Staging;

enum { HELLO_ATTEMPTS = 5 };

/* A resume that has not been answered yet. */
typedef struct {
    Link link; /* its socket is -1 unless an interrupted call has left a hello outstanding */
    /* Those of earlier attempts. A worker may have made one the session's, so they stay open. */
    int unanswered[HELLO_ATTEMPTS];
    unsigned attempts;
} Greeting;

/* What the caller has heard of a loss before the resume, which will tell of it again. */
typedef struct {
    bool any;
    unsigned lost;
    size_t output_size;
} Told;

typedef struct {
    bool spare_cores;
    unsigned waits;   /* on the socket, up to FIRST_WAITS */
    unsigned pause;   /* waits that will go straight to sleep */
    unsigned penalty; /* the latest pause's length, less the hits since */
} Polling;

/* A worker's board, on which the client watches its work finish. */
typedef struct {
    bool offered; /* by the daemon, and not failed since */
    uint64_t id;  /* 0 while none is mapped */
    Str memory;
} Watch;

struct kiln {
    Link link;
    unsigned generation; /* of the process that connected; see process_generation */
    bool ended;          /* the link's worker is gone, and the session awaits a resume */
    Error closed;        /* why there will never again be a session */

    Pack pack; /* the message being built */
    const char *method;
    uint32_t request_id; /* of that message */
    uint32_t last_id;    /* of the latest request sent */
    Awaited awaited;     /* at most one request is outstanding, and nothing is sent after it */
    ReplayLog log;
    Document document; /* the latest reply */
    int received_fd;   /* the descriptor that it carried, or -1 */
    Error refusal;     /* of a posted call, held for the next call that waits */
    Pack held_loss;    /* a wire error that came with a request's result, held for the next call */
    Greeting greeting;
    Told told;
    atomic_bool cancel_asked; /* kiln_cancel has stopped a job since the latest request was sent */
    Polling polling;
    Watch watch;

    kiln_options options; /* its strings are this connection's own copies */
    Pack hello;
    char *token;
    kiln_device device;

    Failure failure;
    char *build_log;
    kiln_build build;
    char *output, *output_taken;
    size_t output_size;
    Pack raw; /* backs what kiln_call and kiln_get_attribute return */

    bool recording;
    Pack steps;
    void *buffers, *modules; /* search trees, by handle */
    Staging staging;
    kiln_buffer records; /* a hidden host buffer for long lists of maxima, or 0 */
};

/* Counts the forks between the first process and this one, without a system call. */
extern unsigned process_generation;

/* connection.c */

/* As connection_call; `fd` travels with the request and stays the caller's. */
kiln_code connection_call_passing(kiln *k, int fd, Value *result);
/* Fails in a forked child and once the session is gone. */
kiln_code connection_check(kiln *k);

/* recovery.c */

void log_restart(ReplayLog *log, uint64_t first);
/* What became of the request that was outstanding when the link ended. */
typedef struct {
    bool begun;
    Value result; /* if it was completed and the worker had saved its result; lasts as results do */
} Fate;
/* Resumes the session, and sends again the posted calls that were never begun. */
kiln_code recovery_run(kiln *k, Fate *fate);
/*
 * Whether a worker's last answer should go to the caller at once. After a deadline or a cancel the
 * worker lives on until its other clients have left, and only then can the session resume.
 */
bool recovery_can_wait(Value error);
/* Reports such an answer, and leaves the resume to the next call. */
kiln_code recovery_postpone(kiln *k, Value error);
/* Reports the held loss, if there is one. */
kiln_code recovery_report_held(kiln *k);
/* For a call whose worker has ended RECOVERIES_MAX times. */
kiln_code recovery_give_up(kiln *k);
enum { RECOVERIES_MAX = 8 };

/* wait.c */

/*
 * The next message on `link`, held in k->document. KILN_DISCONNECTED is the end of the link and
 * leaves kiln_error alone. A `deadline` of 0 is none.
 */
kiln_code wait_message(kiln *k, Link *link, uint64_t deadline, bool cancellable, Message *message);
/* Whether a word that counts up reaches `until` while polling is likely to pay. */
bool wait_word(kiln *k, const _Atomic uint32_t *word, uint32_t until);
/* Lets the interrupt callback run while the daemon is too far behind to take `size` more bytes. */
kiln_code wait_room(kiln *k, size_t size);

/* session.c */

/* Replaces the ended link. `*resumed` is hello's map of that name, and lasts as a result does. */
kiln_code session_resume(kiln *k, Value *resumed);
/* Gives up the session for good. kiln_error says why, now and to every later call. */
kiln_code session_abandon(kiln *k, kiln_code code);

/* report.c */

/* Makes an Error, or a wire error with its log, losses and output, the latest failure. */
kiln_code report_error(kiln *k, const Error *error);
kiln_code report_wire_error(kiln *k, Value error);
/* The KILN_LOST_ bits of a wire error. */
unsigned report_losses(Value error);
kiln_code report_no_memory(kiln *k);
/* Says that the error is that of an earlier, posted `method`, unless that is empty. */
void report_origin(Error *error, Str method);
void report_log(kiln *k, Str log);
void report_output(kiln *k, Str output);
void report_free(kiln *k);
/* A NUL-terminated copy, or NULL without memory. */
char *str_copy(Str str);

/* memory.c and modules.c: each drops the library's record of a handle, if it has one. */

void buffers_forget(kiln *k, kiln_handle handle);
void buffers_free(kiln *k);
void modules_forget(kiln *k, kiln_handle handle);
void modules_free(kiln *k);

/* For tsearch on records that begin with their handle. */
int handle_compare(const void *a, const void *b);
/* The record of `handle` in `tree`, or NULL. */
void *handle_find(void *const *tree, kiln_handle handle);

/* settings.c */

kiln_code pack_setting(kiln *k, Pack *pack, const char *key, const kiln_setting *setting);

/* watch.c */

/* Adds to a `sync` that the client would rather watch for its end, if it would. */
void watch_ask(kiln *k, Pack *pack);
/* Whether a result is the early answer to such a request. */
bool watch_is_offered(Value result);
/* Whether the work is over, given that request's result. If not, a plain `sync` must follow. */
bool watch_finish(kiln *k, Value result);
void watch_close(Watch *watch);

/* transfer.c */

/* As connection_call, for a request that answers with exactly `size` bytes of `data`. */
kiln_code connection_download(kiln *k, void *data, size_t size);

/* Whether a hidden buffer was refused for a reason that the library can work around. */
static inline bool code_is_shortage(kiln_code code) {
    return code == KILN_QUOTA || code == KILN_OUT_OF_MEMORY || code == KILN_LIMIT ||
           code == KILN_UNSUPPORTED;
}
