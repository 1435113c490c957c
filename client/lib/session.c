/* Opening, resuming and closing a session. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "client/lib/private.h"
#include "client/lib/state.h"

enum {
    HELLO_WAIT_S = 120, /* a worker may have to start, on a GPU that is itself starting */
    NAME_SIZE_MAX = 255,
    SPARE_CORES_MIN = 4,
};

static const char system_socket[] = "/run/kiln/kiln.sock";

unsigned process_generation;

static void generation_advance(void) {
    process_generation++;
}

__attribute__((constructor)) static void forks_watch(void) {
    pthread_atfork(NULL, NULL, generation_advance);
}

static const char *environment(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

/* The socket that is named, or else the user's or the system's if it exists, or the private one. */
static char *socket_choose(const char *given, bool *is_private) {
    if (given || (given = environment("KILN_SOCKET")))
        return strdup(given);
    const char *folder = environment("XDG_RUNTIME_DIR");
    char *path = NULL;
    if (folder && asprintf(&path, "%s/kiln.sock", folder) < 0)
        return NULL;
    if (path && access(path, F_OK) == 0)
        return path;
    free(path);
    *is_private = access(system_socket, F_OK) < 0 && errno == ENOENT;
    return *is_private ? private_socket() : strdup(system_socket);
}

static kiln_code socket_connect(kiln *k, uint64_t deadline, Link *link) {
    const char *path = k->options.socket;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof address.sun_path)
        return connection_fail(k, KILN_BAD_ARGUMENT, "a socket's path has 1 to %zu bytes: '%s'",
                               sizeof address.sun_path - 1, path);
    memcpy(address.sun_path, path, strlen(path));
    link_open(link, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    while (link->socket >= 0) {
        if (connect(link->socket, (struct sockaddr *)&address, sizeof address) == 0)
            return KILN_OK;
        if (errno != EAGAIN || now_ns() > deadline)
            break;
        poll(NULL, 0, 1); /* the listener's backlog is full */
    }
    bool absent = errno == ENOENT || errno == ECONNREFUSED;
    return connection_fail(k, errno == EACCES ? KILN_DENIED : KILN_DISCONNECTED,
                           "cannot connect to %s: %s%s", path, strerror(errno),
                           absent ? " (is kilnd running?)" : "");
}

static void hello_pack(const kiln *k, Pack *pack) {
    message_request(pack, 1, "hello");
    pack_u64(pack, "version", PROTOCOL_VERSION);
    pack_text(pack, "name", k->options.name);
    if (k->options.stats_only)
        pack_bool(pack, "stats", true);
    else
        pack_bool(pack, "linger", false);
    if (k->options.pick_device)
        pack_u64(pack, "device", k->options.device);
    if (k->options.isolated)
        pack_bool(pack, "isolated", true);
    if (k->options.coredump)
        pack_bool(pack, "coredump", true);
    if (k->token)
        pack_text(pack, "resume", k->token);
    pack_finish(pack);
}

static void link_swap(Link *a, Link *b) {
    Link kept = *a;
    *a = *b;
    *b = kept;
}

static void greeting_clear(Greeting *greeting) {
    link_close(&greeting->link);
    while (greeting->attempts)
        close(greeting->unanswered[--greeting->attempts]);
}

static kiln_code greeting_send(kiln *k, uint64_t deadline) {
    CLEANUP(pack_free) Pack hello = {0};
    hello_pack(k, &hello);
    Link *link = &k->greeting.link;
    kiln_code code = hello.failed ? report_no_memory(k) : socket_connect(k, deadline, link);
    if (code)
        link_close(link);
    else /* If this fails, the daemon's reason may still be there to read. */
        link_send(link, pack_bytes(&hello), -1);
    return code;
}

/*
 * Says hello on a new socket, which replaces k->link only once it is answered: the old one keeps
 * the session alive until then. A resume waits for as long as the old worker lives, and one that is
 * interrupted stays outstanding for the next call.
 */
static kiln_code hello_exchange(kiln *k, Value *result) {
    Greeting *greeting = &k->greeting;
    uint64_t deadline = now_ns() + HELLO_WAIT_S * NS_PER_S;
    kiln_code code = KILN_OK;
    while (greeting->link.socket >= 0 || !(code = greeting_send(k, deadline))) {
        Message reply = {0};
        code = wait_message(k, &greeting->link, k->token ? 0 : deadline, true, &reply);
        if (code == KILN_CANCELLED && k->token)
            return code;
        if (code == KILN_DISCONNECTED) {
            greeting->unanswered[greeting->attempts++] = fd_take(&greeting->link.socket);
            connection_fail(k, code, "%s closes the connection without an answer",
                            k->options.socket);
        } else if (!code && reply.error) {
            code = report_wire_error(k, reply.error);
        } else if (!code) {
            link_swap(&k->link, &greeting->link);
            *result = reply.fields;
        }
        /* The worker, or the daemon, ended before it could take the session. */
        bool again = code == KILN_DISCONNECTED
                         ? greeting->attempts < HELLO_ATTEMPTS
                         : map_bool(reply.error, "resume") && now_ns() < deadline;
        link_close(&greeting->link);
        if (!again)
            break;
        poll(NULL, 0, 5 << greeting->attempts);
    }
    /* After a refusal that may pass, one of these sockets may be what keeps the session. */
    if (!code || !k->token)
        greeting_clear(greeting);
    return code;
}

kiln_code session_abandon(kiln *k, kiln_code code) {
    error_set(&k->closed, ERR_INTERNAL, "%s", kiln_error(k));
    link_close(&k->link);
    greeting_clear(&k->greeting);
    return code;
}

kiln_code session_resume(kiln *k, Value *resumed) {
    Value result = NULL;
    kiln_code code = hello_exchange(k, &result);
    *resumed = map_get(result, "resumed");
    k->ended = code != KILN_OK;
    if (!code || code == KILN_CANCELLED)
        return code;
    /* Other refusals, such as a full device, may pass, so the next call tries again. */
    bool final = code == KILN_DISCONNECTED || code == KILN_DENIED || code == KILN_PROTOCOL;
    error_prefix(&k->failure.error, "%s",
                 final ? "kilnd has stopped or dropped the session"
                       : "the worker ended, and the session cannot resume yet");
    return final ? session_abandon(k, KILN_DISCONNECTED) : code;
}

static kiln_code hello_keep(kiln *k, Value result) {
    Value device = map_get(result, "device");
    k->device = (kiln_device){
        .index = (uint32_t)map_u64(device, "index"),
        .multiprocessors = (uint32_t)map_u64(device, "multiprocessors"),
        .memory = map_u64(device, "memory"),
        .name = str_copy(map_str(device, "name")),
        .kind = str_copy(map_str(device, "kind")),
        .target = str_copy(map_str(device, "target")),
    };
    k->token = str_copy(map_str(result, "token"));
    pack_object(&k->hello, NULL, result);
    if (!k->device.name || !k->device.kind || !k->device.target || !k->token || k->hello.failed)
        return report_no_memory(k);
    return KILN_OK;
}

static kiln_code session_open(kiln *k, const kiln_options *options) {
    kiln_options given;
    kiln_code code = options_copy(k, &given, sizeof given, options);
    if (code)
        return code;
    k->options = given;
    bool is_private = false;
    k->options.socket = socket_choose(given.socket, &is_private);
    k->options.name =
        strndup(given.name ? given.name : program_invocation_short_name, NAME_SIZE_MAX);
    if (!k->options.socket || !k->options.name)
        return report_no_memory(k);
    k->options.no_ring |= str_is(str_from(environment("KILN_RING")), "0");
    cpu_set_t cores;
    k->polling.spare_cores =
        sched_getaffinity(0, sizeof cores, &cores) < 0 || CPU_COUNT(&cores) >= SPARE_CORES_MIN;
    Value result = NULL;
    code = is_private ? private_connect(k, given.daemon, hello_exchange, &result)
                      : hello_exchange(k, &result);
    return code ? code : hello_keep(k, result);
}

kiln_code kiln_connect(kiln **connection, const kiln_options *options) {
    if (!connection)
        return KILN_BAD_ARGUMENT;
    kiln *k = *connection = calloc(1, sizeof *k);
    if (!k)
        return KILN_OUT_OF_MEMORY;
    k->link.socket = k->greeting.link.socket = k->received_fd = -1;
    k->generation = process_generation;
    kiln_code code = session_open(k, options);
    if (code)
        return session_abandon(k, code);
    if (k->options.stats_only) {
        error_set(&k->closed, ERR_INTERNAL, "the connection was made for statistics only");
        link_close(&k->link);
    }
    return KILN_OK;
}

void kiln_close(kiln *k) {
    if (!k)
        return;
    /* Forked children hold copies of the socket, which must not keep the session alive. */
    if (k->generation == process_generation && k->link.socket >= 0)
        shutdown(k->link.socket, SHUT_RDWR);
    link_close(&k->link);
    watch_close(&k->watch);
    greeting_clear(&k->greeting);
    fd_close(&k->received_fd);
    buffers_free(k);
    modules_free(k);
    report_free(k);
    error_clear(&k->refusal);
    document_free(&k->document);
    Pack *packs[] = {&k->pack, &k->log.messages, &k->hello, &k->raw, &k->steps, &k->held_loss};
    for (size_t i = 0; i < COUNT_OF(packs); i++)
        pack_free(packs[i]);
    const char *texts[] = {k->options.socket, k->options.name, k->token,
                           k->device.name,    k->device.kind,  k->device.target};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free((void *)texts[i]);
    free(k);
}

const char *kiln_version(void) {
    return KILN_VERSION;
}

const char *kiln_socket_path(const kiln *k) {
    return k && k->options.socket ? k->options.socket : "";
}

const kiln_device *kiln_device_info(const kiln *k) {
    return &k->device;
}

const void *kiln_hello(const kiln *k, size_t *size) {
    if (size)
        *size = k->hello.size;
    return k->hello.data;
}

void kiln_set_checked(kiln *k, bool checked) {
    k->options.checked = checked;
}

void kiln_set_interrupt(kiln *k, bool (*interrupt)(void *context), void *context) {
    k->options.interrupt = interrupt;
    k->options.interrupt_context = context;
}
