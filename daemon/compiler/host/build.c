/*
 * Runs the compiler, the assembler and the linker one by one. Left to itself the compiler's driver
 * would use temporary files, and start processes that outlive a kill.
 */
#include "daemon/compiler/host/parts.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/common/memfile.h"
#include "daemon/compiler/base/text.h"
#include "daemon/compiler/host/preload.h"

#define COMPILER "/usr/bin/g++"
#define ASSEMBLER "/usr/bin/as"
#define LINKER "/usr/bin/ld"
#define SETPRIV "/usr/bin/setpriv"

/*
 * -O1 is much quicker to compile than -O2. Kernels pun types and overflow integers as a GPU lets
 * them, and a null store or an endless loop must happen as written. Messages quote no source, since
 * #line can name any file.
 */
#define COMPILER_FLAGS                                                                       \
    "-O1", "-fwhole-program", "-w", "-Wno-narrowing", "-fno-access-control", "-fPIC",        \
        "-fvisibility=hidden", "-fno-gnu-unique", "-fno-extern-tls-init", "-fno-exceptions", \
        "-fno-rtti", "-fno-threadsafe-statics", "-fno-strict-aliasing", "-fwrapv",           \
        "-fno-delete-null-pointer-checks", "-fno-finite-loops", "-fno-math-errno",           \
        "-ffp-contract=off", "-fsigned-char", "-fno-builtin-printf", "-fdata-sections",      \
        "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-fno-asynchronous-unwind-tables",      \
        "-fdiagnostics-plain-output", "-fmax-errors=5"
#define LINKER_FLAGS                                                                           \
    "-shared", "-s", "-Bsymbolic", "--gc-sections", "-z", "defs", "-z", "separate-code", "-z", \
        "noexecstack", "--as-needed", "-l:libm.so.6", "-l:libgcc_s.so.1", "-l:libstdc++.so.6", \
        "-lc"

enum { LOG_SIZE_MAX = 64 * KIB, EXIT_NOT_RUN = 127 };
enum { SOURCE, OVERLAY, PRELOAD, ASSEMBLY, OBJECT, IMAGE, LOG, FILE_COUNT };

/* The library that preload.c becomes. */
__asm__(".pushsection .rodata\n"
        "preload_begin: .incbin \"" KILN_PRELOAD "\"\n"
        "preload_end:\n"
        ".popsection");
extern const char preload_begin[] __attribute__((visibility("hidden")));
extern const char preload_end[] __attribute__((visibility("hidden")));

const char *const host_build_readable[] = {"/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache",
                                           NULL};

typedef struct {
    const HostInput *input;
    PtxModule module;
    int fds[FILE_COUNT];
    size_t fd_count;
    char paths[FILE_COUNT][32];
} HostBuild;

static void build_free(HostBuild *build) {
    for (size_t i = 0; i < build->fd_count; i++)
        close(build->fds[i]);
    ptx_module_free(&build->module);
}

/* The tools inherit the files. */
static bool build_open(HostBuild *build, Error *error) {
    for (; build->fd_count < FILE_COUNT; build->fd_count++)
        if ((build->fds[build->fd_count] = memfd_create("kiln-host-build", 0)) < 0)
            return fail_errno(error, "create a file for the host compiler");
    for (size_t i = 0; i < FILE_COUNT; i++)
        snprintf(build->paths[i], sizeof build->paths[i], "/proc/self/fd/%d", build->fds[i]);
    Str preload = {preload_begin, (uintptr_t)preload_end - (uintptr_t)preload_begin};
    return file_write_at(build->fds[PRELOAD], preload, 0) ||
           fail_errno(error, "create a file for the host compiler");
}

/* The start of a file, NUL-terminated, for the caller to free. */
static char *file_read(int fd, uint64_t size_max, size_t *size, Error *error) {
    *size = min_u64((uint64_t)lseek(fd, 0, SEEK_END), size_max);
    char *data = calloc(*size + 1, 1);
    if (data && pread(fd, data, *size, 0) == (ssize_t)*size)
        return data;
    error_set_errno(error, "read the host compiler's output");
    free(data);
    return NULL;
}

/* The message gives the log's first error. */
static bool build_refuse(const HostBuild *build, const char *tool, Error *error) {
    size_t size;
    char *log = file_read(build->fds[LOG], LOG_SIZE_MAX, &size, error);
    if (!log)
        return false;
    const char *reason = strstr(log, "error: ");
    if (!reason && !(reason = strstr(log, "undefined reference")))
        reason = log;
    const char *line = memrchr(log, '\n', (size_t)(reason - log));
    reason = line ? line + 1 : log;
    Str first = {reason, strcspn(reason, "\n")};
    free(error->log);
    error->log = log;
    if (strstr(log, "out of memory") || strstr(log, "virtual memory exhausted"))
        return fail(error, ERR_LIMIT, "%s ran out of memory", tool);
    if (text_contains(first, "'asm'") || text_contains(first, "put constraint"))
        return fail(error, ERR_UNSUPPORTED, "the CPU device cannot run inline assembly: %.*s",
                    (int)first.size, first.data);
    return fail(error, ERR_UNSUPPORTED, "the CPU device cannot run this source; %s says: %.*s",
                tool, (int)first.size, first.data);
}

static bool tool_run(const HostBuild *build, const char *const *arguments, Error *error) {
    char *environment[5] = {"PATH=/usr/bin:/bin", "LC_ALL=C"};
    if (strcmp(arguments[0], COMPILER) == 0) {
        environment[2] = process_format("LD_PRELOAD=%s", build->paths[PRELOAD]);
        environment[3] = process_format(PRELOAD_VARIABLE "=%d", build->fds[OVERLAY]);
    }
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            dup2(build->fds[LOG], STDOUT_FILENO) >= 0 && dup2(build->fds[LOG], STDERR_FILENO) >= 0)
            execve(arguments[0], (char *const *)arguments, environment);
        dprintf(build->fds[LOG], "cannot be run: %s\n", strerror(errno));
        _exit(EXIT_NOT_RUN);
    }
    int status = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return fail_errno(error, "run the host compiler");
    if (WIFSIGNALED(status))
        return fail(error, ERR_LIMIT, "%s was ended: %s", arguments[0],
                    strsignal(WTERMSIG(status)));
    return status == 0 || build_refuse(build, arguments[0], error);
}

/* The prelude needs C++17, which also serves for earlier dialects. */
static const char *input_dialect(const HostInput *input) {
    for (size_t i = 0; i < input->option_count; i++)
        if (strcmp(input->options[i], "--std=c++20") == 0)
            return "-std=c++20";
    return "-std=c++17";
}

static bool build_compile(const HostBuild *build, Error *error) {
    const char *include = process_toolkit()->include;
    const char *const wrapper = SETPRIV ",--pdeathsig,KILL";
    const char *const own = OVERLAY_OWN;
    // clang-format off
    const char *const fixed[] = {
        COMPILER, "-wrapper", wrapper, input_dialect(build->input), COMPILER_FLAGS,
        "-isystem", own, "-isystem", include, "-isystem", process_format("%s/cccl", include),
        "-S", "-x", "c++", build->paths[SOURCE], "-o", build->paths[ASSEMBLY]};
    // clang-format on
    Words arguments = {0};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        words_add(&arguments, fixed[i]);
    for (size_t i = 0; i < build->input->folders.count; i++)
        words_add(&arguments, process_format("-I%s", build->input->folders.items[i]));
    words_add(&arguments, NULL);
    return tool_run(build, arguments.items, error);
}

/* Some PTX is valid for the host too, such as "ret;". The compiler marks whatever it copied in. */
static bool build_check_assembly(const HostBuild *build, Error *error) {
    size_t size;
    CLEANUP(pointer_free) char *text = file_read(build->fds[ASSEMBLY], INT32_MAX, &size, error);
    if (!text)
        return false;
    const char *mark = strstr(text, "\n#APP\n");
    if (!mark)
        return true;
    mark += strspn(mark, "\n#AP ");
    return fail(error, ERR_UNSUPPORTED, "the CPU device cannot run inline assembly (line %.*s)",
                (int)strcspn(mark, " \n"), mark);
}

bool host_build(const HostInput *input, Str *image, Error *error) {
    CLEANUP(build_free) HostBuild build = {input};
    const char *const assemble[] = {ASSEMBLER, build.paths[ASSEMBLY], "-o", build.paths[OBJECT],
                                    NULL};
    const char *const link[] = {LINKER, build.paths[OBJECT], "-o", build.paths[IMAGE], LINKER_FLAGS,
                                NULL};
    return ptx_inspect(input->ptx, &build.module, error) && build_open(&build, error) &&
           host_source_write(input, &build.module, build.fds[SOURCE], build.fds[OVERLAY], error) &&
           build_compile(&build, error) && build_check_assembly(&build, error) &&
           tool_run(&build, assemble, error) &&
           host_object_bind(&build.module, build.fds[OBJECT], error) &&
           tool_run(&build, link, error) &&
           (image->data = file_read(build.fds[IMAGE], INT32_MAX, &image->size, error));
}

const char *host_build_version(void) {
    static const char *const tools[] = {COMPILER, ASSEMBLER, LINKER};
    static char version[32];
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        struct stat status = {0};
        stat(tools[i], &status);
        hash = (hash + (uint64_t)status.st_size) * odd;
        hash = (hash + (uint64_t)status.st_mtime) * odd;
    }
    snprintf(version, sizeof version, "host-%016" PRIx64, hash);
    return version;
}
