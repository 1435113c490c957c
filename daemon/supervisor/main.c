#include <stdio.h>

#include "daemon/supervisor/log.h"
#include "daemon/supervisor/supervisor.h"

enum { EXIT_USAGE = 2 };

int main(int argc, char **argv) {
    static Supervisor supervisor;
    ConfigAction action = CONFIG_RUN;
    Error error = {0};
    int status = EXIT_SUCCESS;
    if (!config_load(&supervisor.core.config, &action, argc, argv, &error)) {
        log_line(LEVEL_ERROR, "%s", error.message);
        status = EXIT_USAGE;
    } else if (action == CONFIG_HELP) {
        config_print_help();
    } else if (action == CONFIG_VERSION) {
        puts("kilnd " KILN_VERSION);
    } else if (action == CONFIG_CHECK) {
        puts("the configuration is valid");
    } else {
        status = supervisor_run(&supervisor, argc, argv);
    }
    config_free(&supervisor.core.config);
    return status;
}
