/* Usage: without-landlock ERRNO PROGRAM [ARGUMENT]... Runs it as some containers would. */
#include <err.h>
#include <seccomp.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 3)
        errx(2, "usage: without-landlock ERRNO PROGRAM [ARGUMENT]...");
    uint32_t answer = SCMP_ACT_ERRNO(strtoul(argv[1], NULL, 10));
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter || seccomp_rule_add(filter, answer, SCMP_SYS(landlock_create_ruleset), 0) ||
        seccomp_load(filter))
        errx(1, "cannot install the filter");
    execv(argv[2], argv + 2);
    err(1, "%s", argv[2]);
}
