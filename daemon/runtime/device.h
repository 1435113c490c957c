/* The worker's one context, and what every part of the runtime needs to know about it. */
#pragma once

#include "daemon/common/board.h"
#include "daemon/device/driver.h"

typedef struct {
    bool cpu;
    CUdevice handle;
    CUcontext context;
    char name[128];
    int major, minor, driver_version;
    uint64_t memory;
    int multiprocessors, threads_per_multiprocessor, l2_size;
    int threads_per_block, block[3], grid[3];
    int shared_default, shared_max; /* for one block, without and with opting in */
    int priority_most_urgent;
    CUfunction marker; /* a kernel (address, value) that writes a marker; NULL without PTX */
    Board *board;
    const char *dump_file; /* where a fault leaves a core dump, or NULL */
} Device;

/* Creates the context. `cpu`, `board` and `dump_file` must be set. */
bool device_open(Device *device, int ordinal, int *count, Error *error);
/* Each thread calls it once before it uses the driver. */
void device_attach_thread(const Device *device);

/*
 * Turns the result of a driver or cuFFT call into an Error: "cannot <action>: <reason>". A result
 * that ends the context gives ERR_DEVICE_FAULT, which must be passed up; see ending_notice.
 */
bool device_check(CUresult result, const char *action, Error *error);
bool device_check_fft(cufftResult result, const char *action, Error *error);
/* Asks the driver whether the context still lives. */
bool device_check_query(CUstream stream, Error *error);
/* `unsupported`, naming the feature, unless an optional entry point is `present`. */
bool device_require(bool present, const char *feature, Error *error);

/* Pins host memory, which the device then reaches at the same address. */
bool device_pin(void *memory, size_t size, Error *error);

/* Whether a core dump has begun. Work may then seem to finish before the fault is reported. */
static inline bool device_is_dumping(const Device *device) {
    return device->dump_file && access(device->dump_file, F_OK) == 0;
}
