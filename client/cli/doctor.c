/*
 * kiln doctor. A daemon is the best witness of whether kiln works on a machine, so the checks ask
 * the one that is running, or else start one on trial.
 */
#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/cli/cli.h"
#include "client/cli/daemon.h"

enum { PROBE_THREADS = 64, TRIAL_LOG_SIZE = 8 << 10 };

typedef enum { VERDICT_OK, VERDICT_WARNING, VERDICT_FAILED } Verdict;

typedef struct {
    Pack report;
    bool failed;
} Doctor;

PRINTF_LIKE(5, 6)
static void finding(Doctor *doctor, const char *check, Verdict verdict, const char *remedy,
                    const char *format, ...) {
    static const char *const verdicts[] = {"ok", "warning", "failed"};
    char detail[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    doctor->failed |= verdict == VERDICT_FAILED;
    if (common.json) {
        pack_map(&doctor->report, NULL);
        pack_text(&doctor->report, "check", check);
        pack_text(&doctor->report, "status", verdicts[verdict]);
        pack_text(&doctor->report, "detail", detail);
        if (remedy)
            pack_text(&doctor->report, "remedy", remedy);
        pack_end(&doctor->report);
        return;
    }
    printf("%-8s %-12s ", verdicts[verdict], check);
    print_lines(stdout, detail);
    if (remedy) {
        printf("%22s-> ", "");
        print_lines(stdout, remedy);
    }
    fflush(stdout);
}

static bool socket_check(Doctor *doctor, const char *path) {
    struct stat status;
    bool found = stat(path, &status) == 0;
    if (found && S_ISSOCK(status.st_mode))
        finding(doctor, "socket", VERDICT_OK, NULL, "%s", path);
    else if (found)
        finding(doctor, "socket", VERDICT_FAILED, "set KILN_SOCKET to the daemon's socket",
                "%s is not a socket", path);
    else if (errno == EACCES)
        finding(doctor, "permissions", VERDICT_FAILED,
                "ask the operator for access to the socket's folder", "%s: %s", path,
                strerror(errno));
    else
        finding(doctor, "socket", VERDICT_FAILED,
                "run 'sudo systemctl enable --now kiln.socket', start kilnd yourself, or set "
                "KILN_SOCKET",
                "%s: %s", path, strerror(errno));
    return found && S_ISSOCK(status.st_mode);
}

static bool permissions_check(Doctor *doctor, const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || eaccess(path, W_OK) == 0) {
        finding(doctor, "permissions", VERDICT_OK, NULL, "you may use the socket");
        return true;
    }
    const struct group *group = status.st_mode & S_IWGRP ? getgrgid(status.st_gid) : NULL;
    CLEANUP(pointer_free)
    char *remedy =
        group ? cli_format("run 'sudo usermod -aG %s $USER' and log in again", group->gr_name)
              : cli_format("start a kilnd of your own, or ask for a wider socket_mode");
    finding(doctor, "permissions", VERDICT_FAILED, remedy,
            "the socket has mode %04o, owner %u and group %u", status.st_mode & ACCESSPERMS,
            status.st_uid, status.st_gid);
    return false;
}

/* kilnd words what stops it as "cause; remedy". */
static void obstacle_report(Doctor *doctor, const char *check, Verdict verdict, Str text) {
    CLEANUP(pointer_free) char *cause = cli_format("%.*s", STR_ARG(text));
    char *remedy = strstr(cause, "; ");
    if (remedy)
        *remedy = '\0';
    finding(doctor, check, verdict, remedy ? remedy + 2 : NULL, "%s", cause);
}

/* Runs a daemon that exits once it is ready. `log` starts zeroed. Returns its wait status, or -1
 * and errno. */
static int trial_run(char log[TRIAL_LOG_SIZE]) {
    char folder[] = "/tmp/kiln-doctor.XXXXXX";
    CLEANUP(fd_close) int output = memfd_create("kiln-trial", MFD_CLOEXEC);
    if (output < 0 || !mkdtemp(folder))
        return -1;
    CLEANUP(pointer_free) char *socket = cli_format("%s/kiln.sock", folder);
    const char *const words[] = {daemon_command()[0], "--socket",         socket, "--device",
                                 daemon_device(),     "--exit-when-idle", "1ms",  NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    pid_t pid = 0;
    int status = -1;
    int result = posix_spawnp(&pid, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (result == 0 && waitpid(pid, &status, 0) == pid)
        status = pread(output, log, TRIAL_LOG_SIZE - 1, 0) < 0 ? -1 : status;
    rmdir(folder);
    errno = result;
    return status;
}

static void machine_check(Doctor *doctor) {
    char log[TRIAL_LOG_SIZE] = "";
    int status = trial_run(log);
    if (status < 0) {
        const char *cause = strerror(errno);
        finding(doctor, "driver", VERDICT_WARNING, NULL, "not checked");
        finding(doctor, "toolkit", VERDICT_WARNING,
                "run \"pip install 'kiln-gpu[cuda]'\", or install the package kilnd",
                "not checked, as kilnd cannot be run: %s", cause);
        return;
    }
    /* The first line names a device or what went wrong. The toolkit is tried before the driver. */
    Str line = {log, strcspn(log, "\n")};
    if (status && strstr(log, "kiln-compiler")) {
        finding(doctor, "driver", VERDICT_WARNING, NULL, "not checked");
        obstacle_report(doctor, "toolkit", VERDICT_FAILED, line);
        return;
    }
    obstacle_report(doctor, "driver", status ? VERDICT_FAILED : VERDICT_OK, line);
    finding(doctor, "toolkit", VERDICT_OK, NULL, "a trial daemon found NVRTC and its headers");
}

static kiln_code probe_run(kiln *k, int *values) {
    static const char source[] = "extern \"C\" __global__ void squares(int *x) { x[threadIdx.x] = "
                                 "threadIdx.x * threadIdx.x; }";
    const size_t size = PROBE_THREADS * sizeof *values;
    kiln_module module;
    const kiln_kernel *kernel;
    kiln_buffer buffer;
    kiln_code code = kiln_compile(k, source, NULL, &module);
    if (!code)
        code = kiln_find_kernel(k, module, "squares", &kernel);
    if (!code)
        code = kiln_alloc(k, size, &buffer);
    if (code)
        return code;
    kiln_arg arg = KILN_BUFFER(buffer);
    code = kiln_launch(k, kernel, kiln_dim1(1), kiln_dim1(PROBE_THREADS), &arg, 1, NULL);
    return code ? code : kiln_read(k, buffer, 0, values, size);
}

static const char *probe_remedy(kiln_code code) {
    if (code == KILN_UNSUPPORTED)
        return "install g++, which the CPU device compiles kernels with";
    switch (cli_status_of(code)) {
    case EXIT_RESOURCE:
        return "see what you hold with 'kiln status' and 'kiln buffers', or ask for a larger quota";
    case EXIT_COMPILE:
        return "check the daemon's cuda_home";
    default:
        return "read the daemon's log: 'journalctl -u kiln', or a private one's beside its socket";
    }
}

static void kernel_check(Doctor *doctor) {
    CLEANUP(cli_disconnect) kiln *k = NULL;
    int values[PROBE_THREADS] = {0};
    kiln_code code = kiln_connect(&k, &common.connect);
    if (!code)
        code = probe_run(k, values);
    bool right = true;
    for (int i = 0; i < PROBE_THREADS; i++)
        right &= values[i] == i * i;
    if (code || !right)
        finding(doctor, "kernel", VERDICT_FAILED, probe_remedy(code), "%s",
                code ? kiln_error(k) : "a test kernel gave wrong values");
    else
        finding(doctor, "kernel", VERDICT_OK, NULL, "compiled, ran and verified on device %u",
                kiln_device_info(k)->index);
}

static void device_check(Doctor *doctor, Value device) {
    uint64_t version = map_u64(device, "driver_version");
    if (str_is(map_str(device, "kind"), "cpu"))
        finding(doctor, "driver", VERDICT_WARNING,
                "to use a GPU, install NVIDIA's driver and drop KILN_DEVICE=cpu or '--device cpu'",
                "device %" PRIu64 " is the CPU device, which is slow", map_u64(device, "index"));
    else
        finding(doctor, "driver", VERDICT_OK, NULL, "device %" PRIu64 " is %.*s, with CUDA %u.%u",
                map_u64(device, "index"), STR_ARG(map_str(device, "name")),
                (unsigned)(version / 1000), (unsigned)(version % 1000 / 10));
}

static void daemon_check(Doctor *doctor, kiln *k) {
    CLEANUP(document_free) Document document = {0};
    Value stats = map_get(cli_hello(k, &document), "stats");
    finding(doctor, "daemon", VERDICT_OK, NULL, "kilnd %.*s, pid %" PRIu64,
            STR_ARG(map_str(stats, "version")), map_u64(stats, "pid"));
    msgpack_object_array devices = map_array(stats, "devices");
    for (uint32_t i = 0; i < devices.size; i++)
        device_check(doctor, &devices.ptr[i]);
    finding(doctor, "toolkit", VERDICT_OK, NULL, "%.*s", STR_ARG(map_str(stats, "compiler")));
    if (map_bool(stats, "landlock"))
        finding(doctor, "confinement", VERDICT_OK, NULL, "Landlock is on");
    else
        obstacle_report(doctor, "confinement", VERDICT_WARNING,
                        map_str(stats, "landlock_obstacle"));
    kernel_check(doctor);
}

static void absence_check(Doctor *doctor, const kiln *k, kiln_code code) {
    const char *path = kiln_socket_path(k);
    const char *named = common.connect.socket ? common.connect.socket : getenv("KILN_SOCKET");
    if ((!named || !*named) && access(path, F_OK) < 0 && errno == ENOENT)
        finding(doctor, "daemon", VERDICT_FAILED, NULL, "%s", kiln_error(k));
    else if (!socket_check(doctor, path) || !permissions_check(doctor, path))
        return;
    else if (code == KILN_NO_DEVICE)
        obstacle_report(doctor, "daemon", VERDICT_FAILED, str_from(kiln_error(k)));
    else
        finding(doctor, "daemon", VERDICT_FAILED,
                code == KILN_DENIED ? "start a kilnd of your own, or ask its operator"
                                    : "start kilnd, or read its log: 'journalctl -u kiln'",
                "%s", kiln_error(k));
}

int doctor_main(int argc, char **argv) {
    static const Usage usage = {
        "doctor",
        "Checks the socket, permissions, daemon, driver and toolkit, runs a test kernel,\n"
        "and says how to mend what is wrong. Exits with 1 if a check fails."};
    options_parse(&usage, argc, argv);
    Doctor doctor = {0};
    pack_map(&doctor.report, NULL);
    pack_array(&doctor.report, "checks");
    kiln_options options = {sizeof options, .socket = common.connect.socket, .stats_only = true,
                            .daemon = common.connect.daemon};
    CLEANUP(cli_disconnect) kiln *k = NULL;
    kiln_code code = kiln_connect(&k, &options);
    if (code) {
        absence_check(&doctor, k, code);
        machine_check(&doctor);
    } else {
        if (socket_check(&doctor, kiln_socket_path(k)))
            permissions_check(&doctor, kiln_socket_path(k));
        daemon_check(&doctor, k);
    }
    pack_end(&doctor.report);
    pack_bool(&doctor.report, "ok", !doctor.failed);
    if (common.json)
        report_print_json(&doctor.report);
    pack_free(&doctor.report);
    return doctor.failed ? EXIT_FAILED : EXIT_OK;
}
