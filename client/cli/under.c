/*
 * kiln under: runs a client against a daemon of its own, which runs under one of NVIDIA's tools.
 * Kernels run in the daemon's workers, so that is where the tool must be.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "client/cli/cli.h"
#include "client/cli/daemon.h"

enum { PAUSE_MS = 10, OPEN_FOLDERS_MAX = 8, EXIT_SIGNAL_BASE = 128 };

static char folder[] = "/tmp/kiln-under.XXXXXX";
static volatile sig_atomic_t program_pid, finishing_tool, stop_signal;

/* The terminal's signals reach the program by themselves. Others are passed on. */
static void signal_received(int number, siginfo_t *sender, void *context) {
    (void)context;
    stop_signal = number;
    if (program_pid && sender->si_code == SI_USER)
        kill(program_pid, number);
    if (finishing_tool)
        kill(-finishing_tool, SIGKILL);
}

static void signals_catch(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction action = {.sa_sigaction = signal_received, .sa_flags = SA_SIGINFO};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &action, NULL);
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    (void)remove(path);
    return 0;
}

static void folder_remove(void) {
    nftw(folder, entry_remove, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS);
}

static int status_await(pid_t pid) {
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return EXIT_FAILED;
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

/* Adds an option, "--name=value", unless the user has given that name. */
static void option_default(Words *words, const char *option) {
    for (size_t i = 0; i < words->count; i++)
        if (strncmp(words->items[i], option, strcspn(option, "=")) == 0)
            return;
    words_add(words, option);
}

static void sanitizer_prepare(Words *words) {
    /* The driver calls are the daemon's, and some of them are meant to fail. */
    option_default(words, "--report-api-errors=no");
    /* The host's stack is the daemon's too. */
    option_default(words, "--show-backtrace=device");
    /* Without this, an overrun can land in the next buffer unseen. */
    option_default(words, "--padding=4096");
    setenv("KILN_EXACT_BUFFERS", "1", 0);
}

/* In a session of its own, so that Ctrl-C ends the program and the tool still writes its report. */
static pid_t tool_start(char **tool, int tool_words, const char *socket) {
    CLEANUP(pointer_free) char *cache = cli_format("%s/cache", folder);
    const char *const flags[] = {
        "--instrumented", "--socket", socket, "--cache-dir", cache, "--device", daemon_device(),
        "--spares=0",
        /* A tool may replay a kernel many times, or slow it a hundredfold. */
        "--default-timeout=30d", "--max-timeout=30d",
        /* Exact buffers are managed memory. */
        "--quota-managed-memory=1024TiB"};
    CLEANUP(words_free) Words words = {0};
    for (int i = 0; i < tool_words; i++)
        words_add(&words, tool[i]);
    if (strcmp(basename(tool[0]), "compute-sanitizer") == 0)
        sanitizer_prepare(&words);
    for (const char *const *word = daemon_command(); *word; word++)
        words_add(&words, *word);
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        words_add(&words, flags[i]);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t pid = 0;
    int result =
        posix_spawnp(&pid, tool[0], &actions, &attributes, (char *const *)words.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (result)
        cli_die(EXIT_USAGE, "cannot run %s: %s", tool[0], strerror(result));
    return pid;
}

/* The process that listens on the socket, or 0. */
static pid_t listener_find(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    CLEANUP(fd_close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid;
}

static void daemon_await(pid_t tool, const char *tool_name, const char *socket) {
    while (!listener_find(socket)) {
        if (stop_signal) {
            kill(-tool, SIGTERM);
            status_await(tool);
            exit(EXIT_SIGNAL_BASE + stop_signal);
        }
        if (waitpid(tool, NULL, WNOHANG) != 0)
            cli_die(EXIT_NO_DAEMON, "%s did not start under %s", daemon_command()[0], tool_name);
        poll(NULL, 0, PAUSE_MS);
    }
}

static int program_run(char **program) {
    pid_t pid = 0;
    int result = posix_spawnp(&pid, program[0], NULL, NULL, program, environ);
    if (result) {
        cli_warn("cannot run %s: %s", program[0], strerror(result));
        return EXIT_USAGE;
    }
    program_pid = pid;
    int status = status_await(pid);
    program_pid = 0;
    return status;
}

int under_main(int argc, char **argv) {
    static const Usage usage = {
        "under TOOL [ARGUMENT]... -- PROGRAM [ARGUMENT]...",
        "Runs PROGRAM against a daemon of its own, which runs under TOOL: ncu or\n"
        "compute-sanitizer. Kernels are compiled with source lines. Exits with PROGRAM's\n"
        "status, or with TOOL's if that is 0.",
        .operands_min = 1, .operands_max = SIZE_MAX};
    /* All that follows the tool's name belongs to the tool and the program. */
    if (argc < 2 || argv[1][0] == '-') {
        CLEANUP(words_free) Words ignored = options_parse(&usage, argc, argv);
        cli_die(EXIT_USAGE, "the tool's name comes first: kiln %s", usage.synopsis);
    }
    int dashes = 2;
    while (dashes < argc && strcmp(argv[dashes], "--") != 0)
        dashes++;
    if (dashes >= argc - 1)
        cli_die(EXIT_USAGE, "a program must follow '--': kiln %s", usage.synopsis);

    signals_catch();
    if (!mkdtemp(folder))
        cli_die(EXIT_FAILED, "cannot create %s: %s", folder, strerror(errno));
    atexit(folder_remove);
    CLEANUP(pointer_free) char *socket = cli_format("%s/kiln.sock", folder);
    pid_t tool = tool_start(argv + 1, dashes - 1, socket);
    daemon_await(tool, argv[1], socket);
    setenv("KILN_SOCKET", socket, 1);
    int status = program_run(argv + dashes + 1);
    pid_t daemon = listener_find(socket);
    if (daemon)
        kill(daemon, SIGTERM);
    finishing_tool = tool;
    int tool_status = status_await(tool);
    return status ? status : tool_status;
}
