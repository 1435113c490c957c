/*
 * The lock at which a connection's threads take turns. Like threading.RLock it may be taken again
 * by its holder, and signal handlers run while a thread waits for it. In a forked child, where its
 * holder may not exist, it lets everyone pass, and the connection refuses them instead.
 */
#pragma once

#include "client/python/native/native.h"

typedef struct Lock Lock;

/* A Python object, which serves as a context manager. */
Lock *lock_new(void);
bool lock_acquire(Lock *lock);
void lock_release(Lock *lock);
/* Whether the lock was made by an ancestor of this process. */
bool lock_is_inherited(const Lock *lock);

bool lock_register(PyObject *module);
