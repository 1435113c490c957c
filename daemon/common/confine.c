/*
 * Landlock decides which files may be opened and keeps other processes' memory and descriptors out
 * of reach. Seccomp covers what Landlock does not, or not on older kernels. It is a deny list,
 * because nobody documents which calls NVIDIA's driver needs.
 */
#include "daemon/common/confine.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "daemon/common/sanitizer.h"

/* Rights and fields that are newer than some distributions' headers. */
enum {
    FS_ABI_1 = (1 << 13) - 1,
    FS_REFER = 1 << 13,
    FS_TRUNCATE = 1 << 14,
    FS_IOCTL_DEV = 1 << 15,
    NET_BIND_TCP = 1,
    NET_CONNECT_TCP = 2,
    SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3,
};

enum {
    FS_READ =
        LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    FS_OF_FILES = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                  LANDLOCK_ACCESS_FS_WRITE_FILE | FS_TRUNCATE | FS_IOCTL_DEV,
};

/* An older kernel accepts the longer struct as long as the fields it does not know are zero. */
typedef struct {
    uint64_t fs, net, scoped;
} Ruleset;

static long landlock_abi(void) {
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

bool confine_has_landlock(void) {
    return landlock_abi() >= 1;
}

static bool kernel_knows_landlock(void) {
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.13") >= 0;
}

const char *confine_landlock_obstacle(void) {
    if (confine_has_landlock())
        return NULL;
    int cause = errno;
    if (cause == EOPNOTSUPP)
        return "Landlock is switched off; boot with landlock among the kernel's 'lsm='";
    /* A filter may answer ENOSYS too, as container runtimes do for calls that they do not know. */
    if (cause == ENOSYS && !kernel_knows_landlock())
        return "this kernel is too old for Landlock; boot Linux 5.13 or later";
    if (cause == ENOSYS && prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER)
        return "this kernel was built without Landlock; boot one with CONFIG_SECURITY_LANDLOCK";
    return "a seccomp filter, such as a container's, refuses Landlock; let it allow "
           "landlock_create_ruleset, landlock_add_rule and landlock_restrict_self";
}

static Ruleset ruleset_for(long abi) {
    return (Ruleset){
        .fs = FS_ABI_1 | (abi >= 2 ? FS_REFER : 0) | (abi >= 3 ? FS_TRUNCATE : 0) |
              (abi >= 5 ? FS_IOCTL_DEV : 0),
        .net = abi >= 4 ? NET_BIND_TCP | NET_CONNECT_TCP : 0,
        .scoped = abi >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
}

/* `path` starts at the open folder `base`, as for openat. */
static bool ruleset_allow_at(int ruleset, int base, const char *path, uint64_t rights,
                             Error *error) {
    CLEANUP(fd_close) int fd = openat(base, path, O_PATH | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP))
        return true;
    struct stat status;
    bool ok = fd >= 0 && fstat(fd, &status) == 0;
    struct landlock_path_beneath_attr rule = {
        .allowed_access = ok && S_ISDIR(status.st_mode) ? rights : rights & FS_OF_FILES,
        .parent_fd = fd};
    if (ok && syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0)
        return true;
    error_set_errno(error, "allow access");
    return fail_within(error, "%s", path);
}

static bool ruleset_allow(int ruleset, const char *const *paths, uint64_t rights, Error *error) {
    for (; paths && *paths; paths++)
        if (!ruleset_allow_at(ruleset, AT_FDCWD, *paths, rights, error))
            return false;
    return true;
}

static void folder_close(DIR **folder) {
    if (*folder)
        closedir(*folder);
}

/*
 * Allows the target of every link below a folder. A link to a folder is allowed whole but not
 * searched, which keeps the walk out of loops.
 */
// NOLINTNEXTLINE(misc-no-recursion)
static bool ruleset_allow_links(int ruleset, int base, const char *path, Error *error) {
    int fd = openat(base, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    CLEANUP(folder_close) DIR *folder = fd >= 0 ? fdopendir(fd) : NULL;
    bool ok = true;
    for (const struct dirent *entry; ok && folder && (entry = readdir(folder));) {
        bool unknown = entry->d_type == DT_UNKNOWN; /* some file systems do not say */
        if (entry->d_name[0] == '.')
            continue;
        if (unknown || entry->d_type == DT_LNK)
            ok = ruleset_allow_at(ruleset, fd, entry->d_name, FS_READ, error);
        if (ok && (unknown || entry->d_type == DT_DIR))
            ok = ruleset_allow_links(ruleset, fd, entry->d_name, error);
    }
    return ok;
}

static bool ruleset_allow_headers(int ruleset, const char *path, Error *error) {
    return !path || (ruleset_allow_at(ruleset, AT_FDCWD, path, FS_READ, error) &&
                     ruleset_allow_links(ruleset, AT_FDCWD, path, error));
}

static bool ruleset_allow_libraries(int ruleset, const char *const *paths, Error *error) {
    for (; paths && *paths; paths++) {
        CLEANUP(folder_close) DIR *folder = opendir(*paths);
        for (const struct dirent *entry; folder && (entry = readdir(folder));)
            if (fnmatch("lib@(nv|cuda|cufft)*.so*", entry->d_name, FNM_EXTMATCH) == 0 &&
                !ruleset_allow_at(ruleset, dirfd(folder), entry->d_name, FS_READ, error))
                return false;
    }
    return true;
}

static bool landlock_enter(const Confinement *confinement, const char *const *also_readable,
                           Error *error) {
    long abi = landlock_abi();
    if (abi < 1)
        return true;
    Ruleset handled = ruleset_for(abi);
    if (confinement->dumps)
        handled.net &= NET_CONNECT_TCP;
    CLEANUP(fd_close)
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return fail_errno(error, "create a Landlock ruleset");
    return ruleset_allow(ruleset, confinement->readable, FS_READ, error) &&
           ruleset_allow_headers(ruleset, confinement->headers, error) &&
           ruleset_allow_libraries(ruleset, confinement->libraries, error) &&
           ruleset_allow(ruleset, also_readable, FS_READ, error) &&
           ruleset_allow(ruleset, confinement->writable, handled.fs, error) &&
           (syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 ||
            fail_errno(error, "enter a Landlock domain"));
}

// clang-format off
static const char *const denied_calls[] = {
    /* Other processes. LeakSanitizer stops its own process's threads with ptrace. */
#if !SANITIZED
    "ptrace",
#endif
    "process_vm_readv", "process_vm_writev", "process_madvise", "pidfd_getfd", "pidfd_send_signal",
    "tkill",
    /* Leaving the process group, which the supervisor kills as a whole. */
    "setsid", "setpgid",
    /* Changes to files that Landlock does not see. */
    "chmod", "fchmodat", "fchmodat2", "chown", "lchown", "fchownat", "truncate", "setxattr",
    "lsetxattr", "removexattr", "lremovexattr",
    /* Ways around this filter, and parts of the kernel that no child has a use for. */
    "io_uring_setup", "bpf", "perf_event_open", "userfaultfd", "add_key", "request_key", "keyctl",
    "unshare", "setns", "mount", "umount2", "pivot_root", "chroot", "open_by_handle_at",
};
// clang-format on

typedef struct {
    int call;
    struct scmp_arg_cmp when;
} Denial;

/* The kernel ignores the upper half of an int argument, so a match must too. */
#define INT_IS(index, value) \
    { index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value }
#define IS_NOT(index, value) \
    { index, SCMP_CMP_NE, value, 0 }
#define SOCKET_TYPE_IS(type) \
    { 1, SCMP_CMP_MASKED_EQ, 0xf, type }

#define HAS_FLAG(index, flag) \
    { index, SCMP_CMP_MASKED_EQ, flag, flag }

static int denials_add(scmp_filter_ctx filter, const Denial *denials, size_t count) {
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), denials[i].call, 1,
                                        &denials[i].when);
    return result;
}

/* The driver's debugger would listen on every address. It is told that it does. */
static int network_deny(scmp_filter_ctx filter, bool dumps) {
    const Denial usual = {SCMP_SYS(socket), IS_NOT(0, AF_UNIX)};
    const Denial dumping[] = {
        {SCMP_SYS(socket), {0, SCMP_CMP_GT, AF_INET, 0}},
        {SCMP_SYS(socket), {2, SCMP_CMP_GT, IPPROTO_TCP, 0}},
        /* These connect as they send. */
        {SCMP_SYS(sendto), HAS_FLAG(3, MSG_FASTOPEN)},
        {SCMP_SYS(sendmsg), HAS_FLAG(2, MSG_FASTOPEN)},
        {SCMP_SYS(sendmmsg), HAS_FLAG(3, MSG_FASTOPEN)},
    };
    if (!dumps)
        return denials_add(filter, &usual, 1);
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), SCMP_SYS(listen), 0);
    /* Every type but SOCK_STREAM has one of these bits, and some send without connecting. */
    for (scmp_datum_t bit = 2; result == 0 && bit <= 8; bit *= 2) {
        const struct scmp_arg_cmp both[] = {INT_IS(0, AF_INET), HAS_FLAG(1, bit)};
        result = seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(socket),
                                        COUNT_OF(both), both);
    }
    return result ? result : denials_add(filter, dumping, COUNT_OF(dumping));
}

static int filter_fill(scmp_filter_ctx filter, bool dumps) {
    scmp_datum_t self = (scmp_datum_t)getpid();
    const Denial denials[] = {
        {SCMP_SYS(socketpair), IS_NOT(0, AF_UNIX)},
        /* A datagram socket sends to any path without connecting; a raw Unix socket is one. */
        {SCMP_SYS(socket), SOCKET_TYPE_IS(SOCK_DGRAM)},
        {SCMP_SYS(socket), SOCKET_TYPE_IS(SOCK_RAW)},
        {SCMP_SYS(socketpair), SOCKET_TYPE_IS(SOCK_DGRAM)},
        {SCMP_SYS(socketpair), SOCKET_TYPE_IS(SOCK_RAW)},
        {SCMP_SYS(kill), IS_NOT(0, self)},
        {SCMP_SYS(tgkill), IS_NOT(0, self)},
        {SCMP_SYS(rt_sigqueueinfo), IS_NOT(0, self)},
        {SCMP_SYS(rt_tgsigqueueinfo), IS_NOT(0, self)},
        /* Signals by other means: a descriptor's owner, a resource limit, the terminal. */
        {SCMP_SYS(fcntl), INT_IS(1, F_SETOWN)},
        {SCMP_SYS(fcntl), INT_IS(1, F_SETOWN_EX)},
        {SCMP_SYS(ioctl), INT_IS(1, FIOSETOWN)},
        {SCMP_SYS(ioctl), INT_IS(1, SIOCSPGRP)},
        {SCMP_SYS(ioctl), INT_IS(1, TIOCSTI)},
        {SCMP_SYS(prlimit64), IS_NOT(0, 0)},
    };
    /* The driver looks for an MPS server as it starts, and goes on if there is no such socket. */
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOENT), SCMP_SYS(connect), 0);
    if (result == 0)
        result = network_deny(filter, dumps);
    if (result == 0)
        result = denials_add(filter, denials, COUNT_OF(denials));
    for (size_t i = 0; result == 0 && i < COUNT_OF(denied_calls); i++) {
        int call = seccomp_syscall_resolve_name(denied_calls[i]);
        if (call >= 0)
            result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 0);
    }
    return result;
}

static bool filter_install(bool dumps, Error *error) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return fail_memory(error);
    int result = filter_fill(filter, dumps);
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    errno = -result;
    return result == 0 || fail_errno(error, "install a seccomp filter");
}

bool confine_self(const Confinement *confinement, Error *error) {
    /* A sanitizer lists the threads, and reads the program and its libraries to write a report. */
    static const char *const for_sanitizers[] = {"/proc/self", "/proc/self/exe", "/usr/lib", NULL};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 ||
        prctl(PR_SET_DUMPABLE, SANITIZED, 0, 0, 0) < 0)
        return fail_errno(error, "give up privileges");
    return landlock_enter(confinement, SANITIZED ? for_sanitizers : NULL, error) &&
           filter_install(confinement->dumps, error);
}

bool confine_thread(const Confinement *confinement, Error *error) {
    return landlock_enter(confinement, NULL, error);
}
