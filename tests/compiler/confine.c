/* What a confined child can and cannot do to files, sockets and processes that the test made. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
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

static void run_confined(void (*body)(void), bool dumps) {
    pid_t pid = process_fork();
    if (pid == 0) {
        Error error = {0};
        Confinement confinement = {WORDS(readable, "/no/such/path"), WORDS(writable), dumps};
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
    run_confined(try_files, false);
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
    run_confined(try_sockets, false);
    close(fd);
}

static struct sockaddr_in loopback_bind(int fd) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    check_allowed(bind(fd, (struct sockaddr *)&address, sizeof address));
    check_allowed(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    return address;
}

static struct sockaddr_in tcp_listener;

static void try_tcp(void) {
    struct sockaddr *to = (struct sockaddr *)&tcp_listener;
    check_denied(socket(AF_INET6, SOCK_STREAM, 0), EPERM);
    for (int type = SOCK_STREAM + 1; type <= SOCK_PACKET; type++)
        check_denied(socket(AF_INET, type | SOCK_CLOEXEC, 0), EPERM);
    check_denied(socket(AF_INET, SOCK_STREAM, IPPROTO_SCTP), EPERM);
    check_allowed(socket(AF_UNIX, SOCK_SEQPACKET, 0));
    int fd = socket(AF_INET, SOCK_STREAM, IPPROTO_TCP);
    check_denied(connect(fd, to, sizeof tcp_listener), ENOENT);
    check_denied(sendto(fd, "", 1, MSG_FASTOPEN, to, sizeof tcp_listener), EPERM);
    check_denied(sendmsg(fd, &(struct msghdr){to, sizeof tcp_listener}, MSG_FASTOPEN), EPERM);
    loopback_bind(fd);
    check_allowed(listen(fd, 1));
    int listens = 1;
    check_allowed(
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}));
    check_int(listens, ==, 0);
}

TEST(core_dumps_get_a_tcp_socket_that_leads_nowhere) {
    CLEANUP(fd_close) int fd = socket(AF_INET, SOCK_STREAM, 0);
    tcp_listener = loopback_bind(fd);
    check_allowed(listen(fd, 1));
    run_confined(try_tcp, true);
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
    run_confined(try_processes, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_listed_files_can_be_opened),
        cmocka_unit_test(no_socket_can_be_reached),
        cmocka_unit_test(core_dumps_get_a_tcp_socket_that_leads_nowhere),
        cmocka_unit_test(signals_stay_within_the_process),
    };
    return test_main(tests, setup, NULL);
}
