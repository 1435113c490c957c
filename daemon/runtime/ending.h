/* The worker's end. Once it has begun every wait fails, so all threads unwind. */
#pragma once

#include "daemon/common/verdict.h"

typedef struct {
    End cause;
    atomic_bool claimed, begun;
    int wake_fd; /* turns readable at ending_begin */
} Ending;

bool ending_open(Ending *ending, Error *error);
/* The first call wins. */
void ending_begin(Ending *ending, const End *end);
/* Begins the end if the error comes from a driver call that found the context dead. */
void ending_notice(Ending *ending, const Error *error);
/* NULL until the end has begun. */
const End *ending_cause(const Ending *ending);
/* False, with an error that the dispatcher replaces by the client's verdict, once it has begun. */
bool ending_check(const Ending *ending, Error *error);

/* For a thread with nothing left to do but wait for the process to exit. */
_Noreturn void ending_park(void);
