/* Random input. The seed is fresh and printed at first use; $KILN_TEST_SEED repeats a run. */
#pragma once

#include "proto/base.h"

/* Makes what follows depend on the seed and `name` only, so one test can be repeated alone. */
void random_restart(const char *name);
uint64_t random_u64(void);
/* In [0, bound). */
uint64_t random_below(uint64_t bound);
/* In [0, 1); with mean 0 and variance 1. */
double random_uniform(void);
double random_normal(void);
void random_fill(void *data, size_t size);
