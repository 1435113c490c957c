/* The worker's end. Once it has begun every wait fails, so all threads unwind. */
#pragma once

#include "daemon/common/verdict.h"

/* The first call wins. */
void ending_begin(const End *end);
/* NULL until then. */
const End *ending_cause(void);
/* False, with an error that the dispatcher replaces by the client's verdict, once it has begun. */
bool ending_check(Error *error);

/* Makes the descriptor that turns readable at ending_begin; -1 on failure. */
int ending_open(void);
/* For a thread with nothing left to do but wait for the process to exit. */
_Noreturn void ending_park(void);
