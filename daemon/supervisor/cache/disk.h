/*
 * The compile cache's files: CACHE_DIR/UID/KEY, with the operator's warm list under `operator`. Any
 * trouble here costs a recompile and nothing else.
 */
#pragma once

#include "daemon/supervisor/registry/user.h"

/* A sealed memfd with the artifact, or -1. A damaged file is removed. */
int disk_read(const User *user, const uint8_t key[BUILD_KEY_SIZE], uint64_t *size);
/* Atomic: the file is whole or absent. */
bool disk_write(const User *user, const uint8_t key[BUILD_KEY_SIZE], Str artifact);
void disk_remove(const User *user, const uint8_t key[BUILD_KEY_SIZE]);

/* Visits the user's files, the least recently used first, and removes unfinished ones. */
void disk_scan(User *user,
               void (*visit)(User *user, const uint8_t key[BUILD_KEY_SIZE], uint64_t size));

/* Makes those that lead up to the last slash, private to the daemon. */
void disk_make_folders(char *path);
