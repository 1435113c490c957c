#include "daemon/compiler/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "daemon/common/build.h"
#include "daemon/common/confine.h"
#include "daemon/common/memfile.h"
#include "daemon/common/sanitizer.h"
#include "daemon/compiler/base/text.h"

enum { LOG_HEAD = 48 << 10, LOG_TAIL = 15 << 10, OUTPUT_MAX = 8 << 10, TOOL_STACK = 64 << 20 };

typedef struct Block {
    struct Block *next;
    max_align_t data[];
} Block;

static struct {
    Toolkit toolkit;
    uint64_t started_ns;
    /* Results made ahead, for moments when nothing can be allocated. */
    Pack out_of_memory, out_of_time;
    Block *blocks;
    Words log;
    int output; /* a memfd for what the tools print */
    off_t output_taken;
} process;

/* Safe in a signal handler. It skips the libraries' destructors, which take longer than a build. */
static _Noreturn void process_end(const Pack *result, int status) {
    bool written = result->size && !result->failed && ftruncate(BUILD_RESULT_FD, 0) == 0 &&
                   file_write_at(BUILD_RESULT_FD, pack_bytes(result), 0);
    _exit(written ? status : EXIT_FAILURE);
}

void *process_alloc(size_t size) {
    Block *block = calloc(1, sizeof *block + size);
    if (!block)
        process_end(&process.out_of_memory, BUILD_FAILED);
    block->next = process.blocks;
    process.blocks = block;
    return block->data;
}

char *process_copy(Str bytes) {
    char *copy = process_alloc(bytes.size + 1);
    return bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}

char *process_copy_text(Str text) {
    char *copy = process_copy(text_without_bom(text));
    for (char *at = copy; (at = strchr(at, '\r')); at++)
        if (at[1] != '\n')
            *at = '\n';
    return copy;
}

char *process_format(const char *format, ...) {
    CLEANUP(pointer_free) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        process_end(&process.out_of_memory, BUILD_FAILED);
    return process_copy((Str){text, (size_t)size});
}

void words_add(Words *words, const char *word) {
    if (words->count == words->capacity) {
        words->capacity = max_u64(16, words->capacity * 2);
        const char **items = process_alloc(words->capacity * sizeof *items);
        for (size_t i = 0; i < words->count; i++)
            items[i] = words->items[i];
        words->items = items;
    }
    words->items[words->count++] = word;
}

void words_extend(Words *words, const Words *more) {
    for (size_t i = 0; i < more->count; i++)
        words_add(words, more->items[i]);
}

size_t words_find(const Words *words, const char *word) {
    size_t index = 0;
    while (index < words->count && strcmp(words->items[index], word) != 0)
        index++;
    return index;
}

void process_log(Str text) {
    if (text.size)
        words_add(&process.log, process_copy(text));
}

/* A long log loses its middle: warnings come first, and the error that ended it comes last. */
static char *log_text(void) {
    size_t size = 0;
    for (size_t i = 0; i < process.log.count; i++)
        size += strlen(process.log.items[i]);
    char *text = process_alloc(size + 1);
    char *end = text;
    for (size_t i = 0; i < process.log.count; i++)
        end = stpcpy(end, process.log.items[i]);
    if (size <= LOG_HEAD + LOG_TAIL)
        return text;
    return process_format("%.*s\n[%zu bytes left out]\n%s", LOG_HEAD, text,
                          size - LOG_HEAD - LOG_TAIL, end - LOG_TAIL);
}

static void failure_pack(Pack *pack, const Error *error) {
    pack_error(pack, NULL, error);
    pack_finish(pack);
}

void process_fail(Error *error) {
    if (error->code == ERR_OUT_OF_MEMORY)
        process_end(&process.out_of_memory, BUILD_FAILED);
    process_log(str_from(error->log));
    Error reported = *error;
    reported.log = process.log.count || error->code == ERR_COMPILE_FAILED ? log_text() : NULL;
    Pack result = {0};
    failure_pack(&result, &reported);
    process_end(result.failed ? &process.out_of_memory : &result, BUILD_FAILED);
}

void process_succeed(Pack *artifact) {
    pack_text(artifact, "log", log_text());
    pack_f64(artifact, "wall_ms", (double)(now_ns() - process.started_ns) / NS_PER_MS);
    pack_finish(artifact);
    if (artifact->failed)
        process_end(&process.out_of_memory, BUILD_FAILED);
    if (artifact->size <= BUILD_RESULT_SIZE_MAX)
        process_end(artifact, BUILD_OK);
    Error error = {0};
    error_set(&error, ERR_LIMIT, "the result has %zu bytes, more than the limit of %d",
              artifact->size, BUILD_RESULT_SIZE_MAX);
    process_fail(&error);
}

Str process_take_output(void) {
    size_t size = (size_t)(lseek(process.output, 0, SEEK_CUR) - process.output_taken);
    char *text = process_alloc(size + 1);
    ssize_t got = pread(process.output, text, size, process.output_taken);
    process.output_taken += got > 0 ? got : 0;
    return str_from(text);
}

void process_check_memory(Str log) {
    static const char *const signs[] = {"atastrophic error: out of memory",
                                        "LLVM ERROR: out of memory", "Memory allocation failure",
                                        "of 'std::bad_alloc'"};
    bool exhausted = errno == ENOMEM;
    while (log.size) {
        Str line = text_split(&log, '\n');
        /* An indented line quotes the source. */
        for (size_t i = 0; !text_begins(line, " ") && i < COUNT_OF(signs); i++)
            exhausted |= text_contains(line, signs[i]);
    }
    if (exhausted)
        process_end(&process.out_of_memory, BUILD_FAILED);
}

/* Where an allocation fails, NVIDIA's libraries may also abort, exit or follow a null pointer. */
static void on_early_exit(void) {
    char output[OUTPUT_MAX];
    ssize_t size = pread(process.output, output, sizeof output, process.output_taken);
    process_check_memory((Str){output, size > 0 ? (size_t)size : 0});
}

static void on_fatal_signal(int number) {
    if (number == SIGXCPU)
        process_end(&process.out_of_time, BUILD_FAILED);
    on_early_exit();
    raise(number);
}

static bool limit_set(int resource, uint64_t soft, uint64_t hard) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit = (struct rlimit){min_u64(soft, limit.rlim_max), min_u64(hard, limit.rlim_max)};
    return soft == 0 || setrlimit(resource, &limit) == 0;
}

static bool limits_apply(uint64_t memory, uint64_t seconds, Error *error) {
    Error late = {0};
    error_set(&late, ERR_LIMIT, "the compiler needs more than its %" PRIu64 " MiB of memory",
              memory / MIB);
    failure_pack(&process.out_of_memory, &late);
    error_set(&late, ERR_TIMEOUT, "the compiler needs more than its %" PRIu64 " s", seconds);
    failure_pack(&process.out_of_time, &late);

    struct sigaction fatal = {.sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGXCPU, &fatal, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!SANITIZED) {
        sigaction(SIGABRT, &fatal, NULL);
        sigaction(SIGSEGV, &fatal, NULL);
        atexit(on_early_exit);
        /* Another arena would reserve address space, which the limit counts. */
        mallopt(M_ARENA_MAX, 1);
    }
    return (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && limit_set(RLIMIT_CPU, seconds, seconds + 1) &&
            limit_set(RLIMIT_FSIZE, BUILD_RESULT_SIZE_MAX, BUILD_RESULT_SIZE_MAX) &&
            (SANITIZED || limit_set(RLIMIT_AS, memory, memory))) ||
           fail_errno(error, "set the compiler's limits");
}

/* The tools quote clients' text, which must not reach the daemon's log. */
static bool output_capture(Error *error) {
    process.output = memfd_create("kiln-output", MFD_CLOEXEC);
    return (process.output >= 0 && (SANITIZED || dup2(process.output, STDERR_FILENO) >= 0)) ||
           fail_errno(error, "capture the tools' output");
}

static bool process_confine(const char *const *also_readable, Error *error) {
    const char *const always[] = {"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache"};
    const char *const libraries[] = {process.toolkit.lib, NULL};
    Words readable = {0};
    for (size_t i = 0; i < COUNT_OF(always); i++)
        words_add(&readable, always[i]);
    for (const char *const *path = also_readable; path && *path; path++)
        words_add(&readable, *path);
    words_add(&readable, NULL);
    /* Line information names a source without a path as if it were in the working directory. */
    return (chdir("/") == 0 || fail_errno(error, "leave the working directory")) &&
           confine_self(&(Confinement){.readable = readable.items,
                                       .headers = process.toolkit.include,
                                       .libraries = libraries},
                        error);
}

bool process_start(uint64_t memory, uint64_t seconds, const char *const *also_readable,
                   Error *error) {
    process.started_ns = now_ns();
    fcntl(BUILD_REQUEST_FD, F_SETFD, FD_CLOEXEC);
    fcntl(BUILD_RESULT_FD, F_SETFD, FD_CLOEXEC);
    return output_capture(error) && limits_apply(memory, seconds, error) &&
           paths_toolkit(&process.toolkit, error) && process_confine(also_readable, error);
}

const Toolkit *process_toolkit(void) {
    return &process.toolkit;
}

typedef struct {
    bool (*tool)(void *context, Error *error);
    void *context;
    Error *error;
    bool ok;
} ToolRun;

static void *tool_thread(void *argument) {
    ToolRun *run = argument;
    run->ok = confine_thread(&(Confinement){.headers = process.toolkit.include}, run->error) &&
              run->tool(run->context, run->error);
    return NULL;
}

bool process_run_tool(bool (*tool)(void *context, Error *error), void *context, Error *error) {
    ToolRun run = {tool, context, error, false};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, TOOL_STACK);
    /* A sanitizer's reports need the real stderr, so it is lent only while a tool runs. */
    CLEANUP(fd_close) int lent = SANITIZED ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0) : -1;
    if (lent >= 0)
        dup2(process.output, STDERR_FILENO);
    int result = pthread_create(&thread, &attributes, tool_thread, &run);
    if (result == 0)
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    if (lent >= 0)
        dup2(lent, STDERR_FILENO);
    if (result) {
        process_check_memory((Str){0});
        errno = result;
        return fail_errno(error, "start the compiler's thread");
    }
    return run.ok;
}
