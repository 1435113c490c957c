/*
 * The compile cache's files: CACHE_DIR/UID/KEY, with the operator's warm list under `operator`. Any
 * trouble here costs a recompile and nothing else.
 */
#pragma once

#include "daemon/supervisor/registry/user.h"

typedef struct {
    const char *root; /* NULL for none */
    bool failing;     /* the last write failed, and the log has said so */
} CacheDisk;

typedef void DiskVisitor(void *context, User *user, const uint8_t key[BUILD_KEY_SIZE],
                         uint64_t size);

/* A sealed memfd with the artifact, or -1. A damaged file is removed. */
int disk_read(const CacheDisk *disk, const User *user, const uint8_t key[BUILD_KEY_SIZE],
              uint64_t *size);
/* Atomic: the file is whole or absent. */
bool disk_write(CacheDisk *disk, const User *user, const uint8_t key[BUILD_KEY_SIZE], Str artifact);
void disk_remove(const CacheDisk *disk, const User *user, const uint8_t key[BUILD_KEY_SIZE]);

/* Visits the user's files, the least recently used first, and removes unfinished ones. */
void disk_scan(const CacheDisk *disk, User *user, DiskVisitor *visit, void *context);

/* Makes those that lead up to the last slash, private to the daemon. */
void disk_make_folders(char *path);
