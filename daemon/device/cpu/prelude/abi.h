/*
 * What a built module and the CPU device know of each other. It is compiled as C in the device and
 * as C++ ahead of clients' source, where it must bring in no header.
 */
#ifndef KILN_CPU_ABI_H
#define KILN_CPU_ABI_H

/* What a block can have on sm_90 once it opts in. */
enum { KILN_CPU_SHARED_MAX = 227 * 1024, KILN_CPU_WARP = 32 };

typedef enum { KILN_CPU_NEAREST, KILN_CPU_TO_ZERO, KILN_CPU_UP, KILN_CPU_DOWN } KilnCpuRounding;

/* The lanes that met and what each brought. Valid until the thread next waits. */
typedef struct {
    unsigned lane, present;
    const unsigned long long *values;
} KilnCpuMeeting;

typedef struct {
    unsigned threads, votes;
} KilnCpuVote;

/* What kernels call. */
typedef struct {
    KilnCpuVote (*barrier)(int vote);
    /* Waits for the live lanes of `mask`; with 0, meets whichever others asked for 0. */
    KilnCpuMeeting (*meet)(unsigned mask, unsigned long long value);
    void (*yield)(void);
    long long (*clock)(void);
    void (*round)(KilnCpuRounding rounding);
    int (*print)(const char *format, __builtin_va_list arguments);
    /* These two do not return. */
    void (*assertion)(const char *text, const char *file, unsigned line, const char *function);
    void (*trap)(void);
} KilnCpuServices;

typedef struct {
    unsigned x, y, z;
} KilnCpuIndex;

/* One host thread's threadIdx, blockIdx, blockDim and gridDim in one module. */
typedef struct {
    KilnCpuIndex *thread, *block, *block_size, *grid_size;
} KilnCpuPlace;

typedef struct {
    unsigned offset, size;
} KilnCpuParameter;

typedef struct {
    const char *symbol;
    void (*run)(const char *parameters);
    const KilnCpuParameter *parameters;
    unsigned parameter_count, parameter_bytes, shared, local, max_threads;
} KilnCpuKernel;

typedef struct {
    const char *symbol;
    const volatile void *address;
    unsigned long size;
} KilnCpuGlobal;

/* A module's one export, `__kiln_module`. Both lists end with a null symbol. */
typedef struct {
    KilnCpuServices *services; /* for the loader to fill */
    KilnCpuPlace (*locate)(void);
    const KilnCpuKernel *kernels;
    const KilnCpuGlobal *globals;
} KilnCpuModule;

#endif
