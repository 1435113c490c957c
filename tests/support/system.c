#include "tests/support/system.h"

#include <dirent.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

static char scratch[PATH_MAX / 2];
static pid_t scratch_owner;

static void give_up(const char *action) {
    perror(action);
    abort();
}

const char *test_device(void) {
    const char *chosen = getenv("KILN_TEST_DEVICE");
    if (chosen && *chosen)
        return chosen;
    return access("/dev/nvidiactl", F_OK) == 0 ? "cuda:0" : "cpu";
}

bool test_on_gpu(void) {
    return strncmp(test_device(), "cpu", 3) != 0;
}

bool test_is_full(void) {
    return str_is(str_from(getenv("KILN_TEST_FULL")), "1");
}

void program_path(char path[PATH_MAX], const char *relative) {
    char self[PATH_MAX];
    ssize_t size = readlink("/proc/self/exe", self, sizeof self);
    const char *slash = size > 0 ? memrchr(self, '/', (size_t)size) : NULL;
    if (!slash || snprintf(path, PATH_MAX, "%.*s/%s", (int)(slash - self), self, relative) < 0)
        give_up("find the running program");
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

void folder_remove(const char *path) {
    nftw(path, entry_remove, 16, FTW_DEPTH | FTW_PHYS);
}

static void scratch_remove(void) {
    if (getpid() == scratch_owner)
        folder_remove(scratch);
}

void scratch_path(char path[PATH_MAX], const char *name) {
    if (!scratch_owner) {
        const char *parent = getenv("TMPDIR");
        /* A socket's path must fit in 108 bytes. */
        if (!parent || parent[0] != '/' || strlen(parent) > 50)
            parent = "/tmp";
        snprintf(scratch, sizeof scratch, "%s/kiln-test-XXXXXX", parent);
        if (!mkdtemp(scratch) || chmod(scratch, 0711) < 0)
            give_up("make a scratch folder");
        scratch_owner = getpid();
        atexit(scratch_remove);
    }
    snprintf(path, PATH_MAX, "%s/%s", scratch, name);
}

char *file_slurp(const char *path, size_t *size) {
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *text = NULL;
    size_t length = 0;
    FILE *copy = open_memstream(&text, &length);
    if (!copy)
        give_up("read a file");
    char chunk[4096];
    for (size_t got; (got = fread(chunk, 1, sizeof chunk, file)) > 0;)
        fwrite(chunk, 1, got, copy);
    fclose(copy);
    fclose(file);
    if (size)
        *size = length;
    return text;
}

bool file_put(const char *path, Str bytes) {
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    bool written = !bytes.size || fwrite(bytes.data, 1, bytes.size, file) == bytes.size;
    return fclose(file) == 0 && written;
}

void sleep_ms(unsigned ms) {
    nanosleep(&(struct timespec){ms / 1000, (long)(ms % 1000 * NS_PER_MS)}, NULL);
}

pid_t process_fork(void) {
    pid_t parent = getpid();
    fflush(NULL);
    pid_t pid = fork();
    if (pid < 0)
        give_up("fork");
    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(127);
    return pid;
}

int process_wait(pid_t pid, unsigned timeout_ms) {
    int status = 0;
    if (!eventually(timeout_ms, waitpid(pid, &status, WNOHANG) == pid))
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Field `number` of /proc/PID/stat, counted as proc(5) does. The state is given as its letter. */
static uint64_t process_field(pid_t pid, unsigned number) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    CLEANUP(pointer_free) char *text = file_slurp(path, NULL);
    const char *at = text ? strrchr(text, ')') : NULL;
    for (unsigned field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return 0;
    return number == 3 ? (uint64_t)at[1] : strtoull(at, NULL, 10);
}

bool process_is_running(pid_t pid) {
    uint64_t state = process_field(pid, 3);
    /* The first thread shows as a zombie while the others are still ending. */
    return state && (state != 'Z' || process_field(pid, 20) > 1);
}

unsigned process_children(pid_t parent, pid_t *children, unsigned most) {
    DIR *folder = opendir("/proc");
    if (!folder)
        give_up("list processes");
    unsigned count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (!pid || process_field(pid, 4) != (uint64_t)parent || !process_is_running(pid))
            continue;
        if (count < most)
            children[count] = pid;
        count++;
    }
    closedir(folder);
    return count;
}

uint64_t process_memory(pid_t pid) {
    return process_field(pid, 24) * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t process_cpu_ms(pid_t pid) {
    return (process_field(pid, 14) + process_field(pid, 15)) * 1000 /
           (uint64_t)sysconf(_SC_CLK_TCK);
}

unsigned process_fd_count(pid_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    unsigned count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}
