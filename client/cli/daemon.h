/* The kilnd that this command starts when it needs one of its own. */
#pragma once

/* The one beside this program, or else the one on PATH, as a list of words that ends with NULL. */
const char *const *daemon_command(void);
/* The device that $KILN_DEVICE asks of it. */
const char *daemon_device(void);
