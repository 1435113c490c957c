/* `kiln jobs`, `kiln cancel` and `kiln top`. */
#pragma once

#include "client/cli/cli.h"

/* Prints the statistics' `jobs` as a table, or says that there are none. */
void jobs_print(msgpack_object_array jobs);

int jobs_main(int argc, char **argv);
int cancel_main(int argc, char **argv);
int top_main(int argc, char **argv);
