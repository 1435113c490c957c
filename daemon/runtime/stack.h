/*
 * The context's stack size. The driver keeps a stack for every thread that can be resident, so a
 * kernel with large locals costs gigabytes. It grows at load time, is charged to the user, and
 * shrinks when the last module that needs it goes. Call both inside the gate.
 */
#pragma once

#include "daemon/common/list.h"
#include "daemon/runtime/charge.h"

typedef struct {
    List needs;
    size_t initial, current;
    Charge charge;
    bool growing;
} Stacks;

/* Start it as {0}. */
typedef struct {
    List link;
    size_t bytes;
    Runtime *runtime;
} StackNeed;

bool stack_require(Task *task, StackNeed *need, size_t bytes, Error *error);
void stack_release(StackNeed *need);
