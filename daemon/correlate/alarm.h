/* A word of pinned host memory that kernels set, so that the host reads it without a copy. */
#pragma once

#include "daemon/runtime/warm.h"

typedef struct {
    Warm warm;
    volatile uint32_t *word; /* at the same address for the device */
} Alarm;

bool alarm_acquire(Stream *stream, Alarm **alarm, Error *error);
/* As warm_put. Accepts NULL. */
void alarm_release(Alarm *alarm, Stream *stream);
