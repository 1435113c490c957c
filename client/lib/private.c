/*
 * Each choice of devices has three files in a folder that only the user can enter: NAME.sock,
 * NAME.log and NAME.lock. A client that finds no daemon takes the lock, looks again, starts one,
 * and holds the lock until its own hello is answered.
 */
#include "client/lib/private.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { START_WAIT_S = 120, PAUSE_MS = 5, LAST_WORDS_MS = 1000, WORDS_MAX = 32, ALIVE_FD = 3 };

static const char *setting(const char *name, const char *otherwise) {
    const char *value = secure_getenv(name);
    return value && *value ? value : otherwise;
}

static const char *device_choice(void) {
    return setting("KILN_DEVICE", "cuda");
}

static bool wants_cpu(void) {
    return strncmp(device_choice(), "cpu", 3) == 0;
}

/* FNV-1a, with the terminating NUL. */
static uint32_t hash_add(uint32_t hash, const char *text) {
    do
        hash = (hash ^ (uint8_t)*text) * 16777619;
    while (*text++);
    return hash;
}

char *private_socket(void) {
    /* Clients that ask for different devices must not meet in one daemon. */
    const char *visible = wants_cpu() ? NULL : secure_getenv("CUDA_VISIBLE_DEVICES");
    const char *kind = wants_cpu() ? "cpu" : "cuda";
    char name[32];
    if (!visible && strcmp(device_choice(), kind) == 0)
        snprintf(name, sizeof name, "%s", kind);
    else
        snprintf(name, sizeof name, "%s-%08x", kind,
                 hash_add(hash_add(2166136261, device_choice()), visible ? visible : "all"));
    /* Not $XDG_RUNTIME_DIR: a logout removes that, while jobs and named buffers may stay. */
    const char *parent = setting("KILN_TMPDIR", "/tmp");
    CLEANUP(pointer_free) char *resolved = realpath(parent, NULL);
    char *path = NULL;
    int size = asprintf(&path, "%s/kiln-%u/%s.sock", resolved ? resolved : parent, geteuid(), name);
    return size < 0 ? NULL : path;
}

/* The socket's path up to its last `separator`, followed by `ending`. */
static void path_derive(const kiln *k, char separator, const char *ending, char path[PATH_MAX]) {
    const char *socket = k->options.socket;
    snprintf(path, PATH_MAX, "%.*s%s", (int)(strrchr(socket, separator) - socket), socket, ending);
}

/* Anybody could have made a folder of that name in /tmp, and be listening in it. */
static kiln_code folder_prepare(kiln *k) {
    char folder[PATH_MAX];
    path_derive(k, '/', "", folder);
    if (mkdir(folder, S_IRWXU) < 0 && errno != EEXIST)
        return connection_fail(k, KILN_DISCONNECTED,
                               "no daemon was found, and cannot create %s: %s", folder,
                               strerror(errno));
    struct stat status;
    if (lstat(folder, &status) < 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        status.st_mode & (S_IRWXG | S_IRWXO))
        return connection_fail(k, KILN_DENIED,
                               "%s is not a folder for you alone; remove it, or set "
                               "KILN_TMPDIR to a folder of your own",
                               folder);
    return KILN_OK;
}

static kiln_code patience_check(kiln *k, uint64_t deadline) {
    if (k->options.interrupt && k->options.interrupt(k->options.interrupt_context))
        return connection_fail(k, KILN_CANCELLED, "cancelled while a private daemon was starting");
    if (now_ns() > deadline)
        return connection_fail(k, KILN_DISCONNECTED, "a private daemon did not start within %d s",
                               START_WAIT_S);
    return KILN_OK;
}

static kiln_code fail_system(kiln *k, const char *what) {
    return connection_fail(k, KILN_DISCONNECTED, "cannot start a private daemon: %s: %s", what,
                           strerror(errno));
}

static kiln_code lock_take(kiln *k, uint64_t deadline, int *lock) {
    char path[PATH_MAX];
    path_derive(k, '.', ".lock", path);
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    kiln_code code = KILN_OK;
    while (!code && (*lock < 0 || flock(*lock, LOCK_EX | LOCK_NB) < 0)) {
        if (errno != EWOULDBLOCK)
            return fail_system(k, path);
        poll(NULL, 0, PAUSE_MS);
        code = patience_check(k, deadline);
    }
    return code;
}

/* Closing is not enough, as a child that another thread has forked shares the lock. */
static void lock_release(int *lock) {
    if (*lock >= 0)
        flock(*lock, LOCK_UN);
    fd_close(lock);
}

/* The settings of the user's systemd unit apply here too. */
static bool config_find(char path[PATH_MAX]) {
    const char *folder = setting("XDG_CONFIG_HOME", NULL);
    snprintf(path, PATH_MAX, "%s%s/kiln/kilnd.conf", folder ? folder : setting("HOME", ""),
             folder ? "" : "/.config");
    return path[0] == '/' && access(path, F_OK) == 0;
}

/* Runs `words` in a session of its own, with none of the client's descriptors or signal state. */
static int process_run(const char *const *words, const char *log, int alive) {
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, alive, ALIVE_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, ALIVE_FD + 1);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log,
                                     O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, S_IRUSR | S_IWUSR);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    pid_t pid = 0;
    int result = posix_spawn(&pid, words[0], &actions, &attributes, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (result == 0)
        (void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return result;
}

/*
 * The shell leaves the daemon behind as an orphan, so that the client has no child to reap. It also
 * drops what a service manager meant for the client. `*alive` hangs up when the daemon ends.
 */
static kiln_code daemon_spawn(kiln *k, const char *const *command, const char *log, int *alive) {
    static const char script[] =
        "unset NOTIFY_SOCKET FDSTORE JOURNAL_STREAM CACHE_DIRECTORY WATCHDOG_USEC; "
        "if command -v \"$1\" >/dev/null; then \"$@\" & else echo \"$1 is not installed\"; fi";
    char config[PATH_MAX];
    const char *const flags[] = {"--socket",
                                 k->options.socket,
                                 "--device",
                                 device_choice(),
                                 "--exit-when-idle",
                                 setting("KILN_EXIT_WHEN_IDLE", "10min"),
                                 config_find(config) ? "--config" : NULL,
                                 config,
                                 NULL};
    const char *words[WORDS_MAX + COUNT_OF(flags)] = {"/bin/sh", "-c", script, "sh"};
    size_t count = 4;
    while (*command && count < WORDS_MAX)
        words[count++] = *command++;
    if (*command)
        return connection_fail(k, KILN_BAD_ARGUMENT, "the daemon's command has too many words");
    memcpy(&words[count], flags, sizeof flags);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_system(k, "pipe");
    *alive = ends[0];
    int result = process_run(words, log, ends[1]);
    close(ends[1]);
    errno = result;
    return result ? fail_system(k, words[0]) : KILN_OK;
}

static bool has_ended(int alive, int wait_ms) {
    return poll(&(struct pollfd){alive, POLLIN, 0}, 1, wait_ms) > 0;
}

static kiln_code fail_to_start(kiln *k, const char *cause) {
    char copy[ERROR_MESSAGE_SIZE / 2];
    snprintf(copy, sizeof copy, "%.*s", (int)sizeof copy - 1, cause);
    return connection_fail(
        k, KILN_DISCONNECTED, "no daemon was found, and a private one cannot start: %s. %s", copy,
        wants_cpu() ? "The CPU device needs g++ and \"pip install 'kiln-gpu[cpu]'\""
                    : "With a GPU, it needs NVIDIA's driver and \"pip install 'kiln-gpu[cuda]'\"; "
                      "without one, \"pip install 'kiln-gpu[cpu]'\" and KILN_DEVICE=cpu");
}

/* The last line of a daemon's log says why it ended. */
static kiln_code fail_by_log(kiln *k, const char *log) {
    char text[2 * ERROR_MESSAGE_SIZE] = "";
    CLEANUP(fd_close) int fd = open(log, O_RDONLY | O_CLOEXEC);
    lseek(fd, 1 - (off_t)sizeof text, SEEK_END);
    ssize_t size = read(fd, text, sizeof text - 1);
    if (size <= 0)
        return fail_to_start(k, "it ended without a word");
    text[size - 1] = '\0';
    const char *newline = strrchr(text, '\n');
    return fail_to_start(k, newline ? newline + 1 : text);
}

/* A daemon that is exiting because it was idle answers `interrupted`. */
static bool is_absent(kiln_code code) {
    return code == KILN_DISCONNECTED || code == KILN_INTERRUPTED;
}

static kiln_code daemon_start(kiln *k, const char *const *command, uint64_t deadline, Hello *hello,
                              Value *result) {
    char log[PATH_MAX];
    path_derive(k, '.', ".log", log);
    CLEANUP(fd_close) int alive = -1;
    kiln_code code = daemon_spawn(k, command, log, &alive);
    while (!code) {
        if (has_ended(alive, PAUSE_MS))
            return fail_by_log(k, log);
        code = hello(k, result);
        if (code == KILN_NO_DEVICE && has_ended(alive, LAST_WORDS_MS))
            return fail_to_start(k, kiln_error(k));
        if (!is_absent(code))
            break;
        code = patience_check(k, deadline);
    }
    return code;
}

kiln_code private_connect(kiln *k, const char *const *command, Hello *hello, Value *result) {
    kiln_code code = folder_prepare(k);
    if (code)
        return code;
    code = hello(k, result);
    /* `no_device` may come from another client's daemon that is failing to start. */
    if (!command && code == KILN_DISCONNECTED)
        return connection_fail(k, code,
                               "no daemon was found (is kilnd running?); a private one, at %s, "
                               "starts with the first job from Python or the kiln command",
                               k->options.socket);
    if (!command || !(is_absent(code) || code == KILN_NO_DEVICE))
        return code;
    uint64_t deadline = now_ns() + START_WAIT_S * NS_PER_S;
    CLEANUP(lock_release) int lock = -1;
    if ((code = lock_take(k, deadline, &lock)))
        return code;
    code = hello(k, result);
    return is_absent(code) ? daemon_start(k, command, deadline, hello, result) : code;
}
