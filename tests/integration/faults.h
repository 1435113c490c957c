/*
 * Failures on demand. faulty/kiln-worker is the worker with faults.c linked in. Once such a worker
 * has a client, each allocation and each message that it sends is a step, and the test chooses
 * which step goes wrong.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Names a file that holds one Faults, which the test and all workers map. */
#define FAULTS_VARIABLE "KILN_TEST_FAULTS"

typedef struct {
    atomic_long countdown; /* the step that takes it to zero goes wrong */
    atomic_bool kills;     /* the worker dies there; otherwise the allocation fails */
} Faults;
