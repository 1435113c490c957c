/* kiln doctor. A daemon that answers is the best witness, so the machine is searched only without.
 */
#include <dlfcn.h>
#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "client/cli/cli.h"

enum { DRIVER_VERSION_MIN = 13000, PROBE_THREADS = 64 };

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

static void driver_search(Doctor *doctor) {
    static const char remedy[] = "install NVIDIA's driver, release 580 or later; without a GPU, "
                                 "'kilnd --device cpu' serves for development";
    static const char node[] = "/dev/nvidiactl";
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*get_version)(int *) = NULL;
    if (library)
        *(void **)&get_version = dlsym(library, "cuDriverGetVersion");
    int version = 0;
    if (!get_version || get_version(&version) != 0)
        finding(doctor, "driver", VERDICT_FAILED, remedy, "there is no usable libcuda.so.1");
    else if (version < DRIVER_VERSION_MIN)
        finding(doctor, "driver", VERDICT_FAILED, remedy,
                "it supports CUDA %d.%d, and kiln needs 13.0", version / 1000, version % 1000 / 10);
    else if (access(node, F_OK) < 0)
        finding(doctor, "driver", VERDICT_FAILED,
                "run 'sudo nvidia-modprobe -u -c 0'; in a container, pass the GPU in",
                "%s is missing", node);
    else
        finding(doctor, "driver", VERDICT_OK, NULL, "supports CUDA %d.%d", version / 1000,
                version % 1000 / 10);
}

static bool toolkit_holds(const char *root, const char *folder, const char *file) {
    CLEANUP(pointer_free) char *direct = cli_format("%s/%s/%s", root, folder, file);
    CLEANUP(pointer_free)
    char *nested = cli_format("%s/targets/x86_64-linux/%s/%s", root, folder, file);
    return access(direct, R_OK) == 0 || access(nested, R_OK) == 0;
}

/* Only a warning, because the daemon may have been built or configured with another folder. */
static void toolkit_search(Doctor *doctor) {
    static const char library[] = "libnvrtc.so.13";
    const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        if (roots[i] && toolkit_holds(roots[i], "include", "cuda_fp16.h") &&
            (toolkit_holds(roots[i], "lib64", library) ||
             toolkit_holds(roots[i], "lib", library))) {
            finding(doctor, "toolkit", VERDICT_OK, NULL, "%s", roots[i]);
            return;
        }
    }
    finding(doctor, "toolkit", VERDICT_WARNING,
            "the daemon needs CUDA 13's NVRTC, nvJitLink, cuFFT and headers: install them, and "
            "set its cuda_home if they lie elsewhere",
            "none in $CUDA_HOME, $CUDA_PATH or /usr/local/cuda");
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
    switch (cli_status_of(code)) {
    case EXIT_RESOURCE:
        return "see what you hold with 'kiln status' and 'kiln buffers', or ask for a larger quota";
    case EXIT_COMPILE:
        return "check the daemon's cuda_home, and for the CPU device that g++ is installed";
    default:
        return "read the daemon's log: 'journalctl -u kiln'";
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
                "to use a GPU, install NVIDIA's driver and start kilnd without '--device cpu'",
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
        finding(doctor, "confinement", VERDICT_WARNING,
                "to serve other users, boot Linux 5.13 or later with landlock among 'lsm='",
                "this kernel lacks Landlock");
    kernel_check(doctor);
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
    kiln_options options = {sizeof options, .socket = common.connect.socket, .stats_only = true};
    CLEANUP(cli_disconnect) kiln *k = NULL;
    kiln_code code = kiln_connect(&k, &options);
    const char *path = kiln_socket_path(k);
    bool reachable = socket_check(&doctor, path) && permissions_check(&doctor, path);
    if (!code) {
        daemon_check(&doctor, k);
    } else {
        if (reachable)
            finding(&doctor, "daemon", VERDICT_FAILED,
                    code == KILN_DENIED ? "start a kilnd of your own, or ask its operator"
                                        : "start kilnd, or read its log: 'journalctl -u kiln'",
                    "%s", kiln_error(k));
        driver_search(&doctor);
        toolkit_search(&doctor);
    }
    pack_end(&doctor.report);
    pack_bool(&doctor.report, "ok", !doctor.failed);
    if (common.json)
        report_print_json(&doctor.report);
    pack_free(&doctor.report);
    return doctor.failed ? EXIT_FAILED : EXIT_OK;
}
