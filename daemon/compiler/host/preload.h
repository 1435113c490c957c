/* What the host build hands to the library that it preloads into g++. */
#pragma once

/*
 * This variable holds the number of a descriptor. Its file lists the overlay: for each file the
 * path, the identity in decimal and the text, each ended by a NUL. A folder's identity has a slash.
 */
#define PRELOAD_VARIABLE "KILN_OVERLAY"
/* Files stay hidden until this one is opened, so that none can replace a header of the prelude. */
#define PRELOAD_FIRST_FILE "/kiln/options.h"
