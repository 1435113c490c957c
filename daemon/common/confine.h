/* How a child gives up what it does not need. Call before any thread starts. */
#pragma once

#include "proto/error.h"

typedef struct {
    /* NULL-terminated lists. Paths that do not exist are passed over. */
    const char *const *readable; /* may be read and executed */
    const char *const *writable;
    /* For a core dump the driver must bind a TCP socket. It can then neither listen nor connect. */
    bool dumps;
    /*
     * Landlock judges a symbolic link by its target, and package managers build toolkits out of
     * links. So these two also open whatever the links lead to.
     */
    const char *headers;          /* a folder that may be read, or NULL */
    const char *const *libraries; /* folders in which NVIDIA's libraries may be loaded */
} Confinement;

bool confine_has_landlock(void);
/* Why there is no Landlock and how to get it, as "cause; remedy". NULL where there is. */
const char *confine_landlock_obstacle(void);

/*
 * Sets no-new-privileges, forbids core files and ptrace, enters a Landlock domain (where the kernel
 * has Landlock) and installs a seccomp filter against network sockets and signals to others.
 */
bool confine_self(const Confinement *confinement, Error *error);

/*
 * Narrows further which files the calling thread, and whatever it starts, may open. The process's
 * other threads keep their access. Call after confine_self.
 */
bool confine_thread(const Confinement *confinement, Error *error);
