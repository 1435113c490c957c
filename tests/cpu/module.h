/* The CPU device's module, loaded into the test itself. */
#pragma once

#include "daemon/device/driver.h"
#include "tests/support/test.h"

#define cu_ok(call) check_int(call, ==, 0)

/* Fills `cu` and calls cuInit. */
void module_open(void);
CUstream module_stream(void);

static inline CUdeviceptr address_of(const volatile void *pointer) {
    return (uintptr_t)pointer;
}
