/* kiln: the daemon from the shell. */
#include <errno.h>

#include "client/cli/cli.h"
#include "client/cli/daemon.h"
#include "client/cli/jobs.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
    bool watches; /* it looks at a daemon, and so does not start a private one */
} commands[] = {
    {"status", status_main, "show devices, workers, clients, memory and cache hits", true},
    {"jobs", jobs_main, "list the kernels, searches and compiles that are running", true},
    {"cancel", cancel_main, "stop a job", true},
    {"top", top_main, "watch GPU time and memory by user and client", true},
    {"doctor", doctor_main, "check the driver, toolkit, socket and permissions"},
    {"compile", compile_main, "compile or link CUDA source and list its kernels"},
    {"run", run_main, "run a kernel on scalars and .npy arrays"},
    {"correlate", correlate_main, "matched-filter templates against data"},
    {"buffers", buffers_main, "list, store, fetch and remove named buffers"},
    {"cache", cache_main, "show or clear the compile cache"},
    {"metrics", metrics_main, "print statistics for Prometheus", true},
    {"load", load_main, "put the daemon under load and measure it"},
    {"under", under_main, "run a client's kernels under ncu or compute-sanitizer"},
};

static int help_print(void) {
    puts("Usage: kiln COMMAND [OPTION]... [ARGUMENT]...\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-10s %s\n", commands[i].name, commands[i].summary);
    options_print_common();
    puts("\n'kiln COMMAND --help' describes a command, and 'kiln --version' gives the release.\n\n"
         "Exit status: 0 success, 1 a refused request or a failed check, 2 a bad command line or\n"
         "file, 3 no daemon, 4 a compile error, 5 a fault or deadline, 6 out of memory or quota.");
    return EXIT_OK;
}

static int command_run(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        printf("kiln %s\n", KILN_VERSION);
        return EXIT_OK;
    }
    int at = options_parse_leading(argc, argv);
    if (at == argc || strcmp(argv[at], "help") == 0) {
        const char *last = argv[argc - 1];
        if (at < argc || strcmp(last, "--help") == 0 || strcmp(last, "-h") == 0)
            return help_print();
        cli_die(EXIT_USAGE, "a command is missing; try 'kiln --help'");
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[at], commands[i].name) != 0)
            continue;
        static char client_name[32];
        snprintf(client_name, sizeof client_name, "kiln %s", commands[i].name);
        common.connect.name = client_name;
        if (!commands[i].watches)
            common.connect.daemon = daemon_command();
        return commands[i].run(argc - at, argv + at);
    }
    cli_die(EXIT_USAGE, "unknown command '%s'; try 'kiln --help'", argv[at]);
}

int main(int argc, char **argv) {
    int status = command_run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        cli_die(EXIT_FAILED, "cannot write the output: %s", strerror(errno));
    return status;
}
