/*
 * The private daemon: a kilnd that a client starts for its own user when no other is to be found,
 * and that exits when it is idle.
 */
#pragma once

#include "client/lib/state.h"

/* Where the user's private daemon listens, if one runs. The caller frees it. */
char *private_socket(void);

typedef kiln_code Hello(kiln *k, Value *result);

/*
 * Says `hello` on the private socket, which k->options.socket names. If nothing answers and
 * `command` is not NULL, it first starts that daemon: one, however many clients race.
 */
kiln_code private_connect(kiln *k, const char *const *command, Hello *hello, Value *result);
