#include "client/cli/output.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>

enum { LINKS_MAX = 40 };

/* A file being written beside the one that it will replace. */
struct Draft {
    Draft *next;
    char *target;
    char path[];
};

/* Drafts are never taken off this list, so a signal handler may walk it at any time. */
static Draft *volatile drafts;

static _Noreturn void die_writing(ExitStatus status, const char *path) {
    cli_die(status, "cannot write %s: %s", path, strerror(errno));
}

bool output_is_stdout(const char *path) {
    struct stat named;
    struct stat standard;
    return strcmp(path, "-") == 0 ||
           (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
            !S_ISCHR(named.st_mode) && named.st_dev == standard.st_dev &&
            named.st_ino == standard.st_ino);
}

/* The name that `path` leads to, in a folder named without links. It need not exist yet. */
static char *target_find(const char *path) {
    char *target = cli_format("%s", path);
    for (int links = 0; links < LINKS_MAX; links++) {
        char link[PATH_MAX] = "";
        bool is_link = readlink(target, link, sizeof link - 1) >= 0;
        CLEANUP(pointer_free) char *copy = cli_format("%s", target);
        CLEANUP(pointer_free) char *folder = realpath(dirname(copy), NULL);
        CLEANUP(pointer_free) char *earlier = target;
        if (!folder)
            die_writing(EXIT_USAGE, path);
        if (!is_link)
            return cli_format("%s/%s", folder, basename(earlier));
        target = *link == '/' ? cli_format("%s", link) : cli_format("%s/%s", folder, link);
    }
    errno = ELOOP;
    die_writing(EXIT_USAGE, path);
}

static bool is_replaceable(const char *path) {
    struct stat status;
    return !output_is_stdout(path) && (stat(path, &status) < 0 || S_ISREG(status.st_mode));
}

void output_check(const char *path) {
    struct stat status;
    if (output_is_stdout(path) && common.json)
        cli_die(EXIT_USAGE, "%s and --json would both write to standard output", path);
    if (output_is_stdout(path))
        return;
    if (!*path || text_ends_with(path, "/") ||
        (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        cli_die(EXIT_USAGE, "cannot write '%s': it is a directory", path);
    if (access(path, W_OK) < 0 && errno != ENOENT)
        die_writing(EXIT_USAGE, path);
    CLEANUP(pointer_free) char *target = is_replaceable(path) ? target_find(path) : NULL;
    if (target && access(dirname(target), W_OK | X_OK) < 0)
        die_writing(EXIT_USAGE, path);
}

bool output_is_same(const char *path, const char *other) {
    if (!is_replaceable(path) || !is_replaceable(other))
        return false;
    CLEANUP(pointer_free) char *target = target_find(path);
    CLEANUP(pointer_free) char *other_target = target_find(other);
    return strcmp(target, other_target) == 0;
}

void outputs_abandon(void) {
    for (const Draft *draft = drafts; draft; draft = draft->next)
        unlink(draft->path);
}

static void on_fatal_signal(int number) {
    outputs_abandon();
    signal(number, SIG_DFL);
    raise(number);
}

static void signals_watch(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (signal(numbers[i], on_fatal_signal) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
    /* Passing the limit on a file's size is then an ordinary failure to write. */
    signal(SIGXFSZ, SIG_IGN);
}

static Draft *draft_new(const char *path) {
    static unsigned count;
    char *target = target_find(path);
    CLEANUP(pointer_free)
    char *name = cli_format("%.*s/.kiln-%d-%u.part", (int)(strrchr(target, '/') - target), target,
                            (int)getpid(), count++);
    Draft *draft = cli_alloc(1, sizeof *draft + strlen(name) + 1);
    draft->next = drafts;
    draft->target = target;
    memcpy(draft->path, name, strlen(name) + 1);
    signals_watch();
    drafts = draft;
    return draft;
}

OutputFile output_open(const char *path) {
    OutputFile output = {.path = path, .draft = is_replaceable(path) ? draft_new(path) : NULL};
    if (output.draft)
        output.file = fopen(output.draft->path, "wxe");
    else
        output.file = output_is_stdout(path) ? stdout : fopen(path, "we");
    if (!output.file)
        die_writing(EXIT_USAGE, path);
    struct stat old;
    if (output.draft && stat(path, &old) == 0)
        fchmod(fileno(output.file), old.st_mode & ACCESSPERMS);
    return output;
}

void output_write(OutputFile *output, const void *data, size_t size) {
    if (size && fwrite(data, 1, size, output->file) != size)
        die_writing(EXIT_FAILED, output->path);
}

void output_finish(OutputFile *output) {
    FILE *file = output->file;
    output->file = NULL;
    if (file && (file == stdout ? fflush(file) : fclose(file)) != 0)
        die_writing(EXIT_FAILED, output->path);
}

void output_close(OutputFile *output) {
    output_finish(output);
    if (output->draft && rename(output->draft->path, output->draft->target) < 0)
        die_writing(EXIT_FAILED, output->path);
}
