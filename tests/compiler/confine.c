/* What a confined child can and cannot do to files, sockets and processes that the test made. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "daemon/common/confine.h"
#include "daemon/common/sanitizer.h"
#include "tests/support/test.h"

#define check_denied(call, reason) \
    check((call) < 0 && errno == (reason), "%s: expected %s, got %m", #call, #reason)
#define check_allowed(call) check((call) >= 0, "%s: %m", #call)

static char readable[PATH_MAX], writable[PATH_MAX], outside[PATH_MAX], created[PATH_MAX];
static struct sockaddr_un listener = {.sun_family = AF_UNIX};

static int setup(void **state) {
    (void)state;
    scratch_path(readable, "readable");
    scratch_path(outside, "outside");
    scratch_path(writable, "writable");
    scratch_path(created, "writable/created");
    return file_put(readable, str_from("r")) && file_put(outside, str_from("o"))
               ? mkdir(writable, 0700)
               : -1;
}

static void run_confined(void (*body)(void)) {
    pid_t pid = process_fork();
    if (pid == 0) {
        Error error = {0};
        Confinement confinement = {WORDS(readable, "/no/such/path"), WORDS(writable)};
        check_ok(confine_self(&confinement, &error), &error);
        body();
        _exit(0);
    }
    check_int(process_wait(pid, 20000), ==, 0);
}

static void *narrow_thread(void *unused) {
    Error error = {0};
    check_ok(confine_thread(&(Confinement){0}, &error), &error);
    check_denied(open(readable, O_RDONLY), EACCES);
    return unused;
}

static void try_files(void) {
    pthread_t thread;
    check_int(pthread_create(&thread, NULL, narrow_thread, NULL), ==, 0);
    pthread_join(thread, NULL);
    check_allowed(open(readable, O_RDONLY));
    check_allowed(open(created, O_RDWR | O_CREAT | O_TRUNC, 0600));
    check_denied(open(readable, O_WRONLY), EACCES);
    check_denied(open(outside, O_RDONLY), EACCES);
    check_denied(unlink(outside), EACCES);
    check_denied(truncate(outside, 0), EPERM);
    check_denied(chmod(outside, 0666), EPERM);
}

TEST(only_the_listed_files_can_be_opened) {
    if (!confine_has_landlock())
        test_skip("this kernel has no Landlock");
    run_confined(try_files);
}

static void try_sockets(void) {
    int pair[2];
    check_denied(socket(AF_INET, SOCK_STREAM, 0), EPERM);
    check_denied(socket(AF_INET6, SOCK_STREAM, 0), EPERM);
    check_denied(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), EPERM);
    check_denied(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), EPERM);
    check_allowed(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    check_allowed(fd);
    check_denied(connect(fd, (struct sockaddr *)&listener, sizeof listener), ENOENT);
}

TEST(no_socket_can_be_reached) {
    char path[PATH_MAX];
    scratch_path(path, "writable/socket");
    check_int(strlen(path), <, sizeof listener.sun_path);
    memcpy(listener.sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    check_allowed(bind(fd, (struct sockaddr *)&listener, sizeof listener));
    check_allowed(listen(fd, 1));
    run_confined(try_sockets);
    close(fd);
}

static void try_processes(void) {
    pid_t test = getppid();
    struct rlimit limit;
    char byte;
    check_denied(kill(test, 0), EPERM);
    check_denied(tgkill(test, test, 0), EPERM);
    check_denied(fcntl(STDOUT_FILENO, F_SETOWN, test), EPERM);
    check_denied(prlimit(test, RLIMIT_CPU, NULL, &limit), EPERM);
    check_denied(
        process_vm_readv(test, &(struct iovec){&byte, 1}, 1, &(struct iovec){outside, 1}, 1, 0),
        EPERM);
    check_denied(setsid(), EPERM);

    signal(SIGUSR1, SIG_IGN);
    check_allowed(kill(getpid(), SIGUSR1));
    check_int(pthread_kill(pthread_self(), SIGUSR1), ==, 0);
    check_allowed(getrlimit(RLIMIT_CORE, &limit));
    check_int(limit.rlim_max, ==, 0);
    check_int(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), ==, 1);
    check_int(prctl(PR_GET_DUMPABLE, 0, 0, 0, 0), ==, SANITIZED);
}

TEST(signals_stay_within_the_process) {
    run_confined(try_processes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_listed_files_can_be_opened),
        cmocka_unit_test(no_socket_can_be_reached),
        cmocka_unit_test(signals_stay_within_the_process),
    };
    return test_main(tests, setup, NULL);
}
