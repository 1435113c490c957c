/* What the integration tests share. The same tests run on the CPU device and on a GPU. */
#pragma once

#include "tests/support/client.h"

/* The texts of kernels/NAME.cu. */
extern const char common_source[], globals_source[], parameters_source[], groups_source[],
    anchored_source[];

/* An address that no device has mapped. */
#define WILD_ADDRESS ((uint64_t)0x100)

/* A group setup: one daemon with two spares. A kernel that a failed test leaves ends in 20 s. */
int setup_daemon(void **state);

/* ---- A libkiln connection with kernels/common.cu loaded ---- */

// clang-format off
#define COMMON_KERNELS(X) \
    X(nothing) X(store) X(narrow) X(mix) X(stir) X(axpy) X(pattern) X(count_pattern) X(geometry) \
    X(reverse) X(hold) X(wild_write) X(failed_assert)
// clang-format on
#define KERNEL_MEMBER(name) const kiln_kernel *name; // NOLINT(bugprone-macro-parentheses)

typedef struct {
    kiln *k;
    kiln_module module;
    kiln_buffer cell; /* 64 bytes for results */
    COMMON_KERNELS(KERNEL_MEMBER)
} Client;

/* Takes designated kiln_options. */
#define client_open(...) client_from(test_connect(__VA_ARGS__))
Client *client_from(kiln *k);

#define LAUNCH(...) (&(kiln_launch_options){sizeof(kiln_launch_options), __VA_ARGS__})
/* Posts a kernel on one thread. */
#define launch_with(client, kernel, options, ...)                                             \
    kiln_launch((client)->k, (client)->kernel, kiln_dim1(1), kiln_dim1(1), ARGS(__VA_ARGS__), \
                options)
#define launch_one(client, kernel, ...) launch_with(client, kernel, NULL, __VA_ARGS__)

/* Has a kernel store a random number, and checks it. */
void client_work(Client *client);
/* Ends the client's worker with a wild write, and takes the error. */
void client_fault(Client *client);
/* Posts `mix` or `stir` on the cell with a random argument, and does the same to `model`. */
void client_mix(Client *client, uint64_t *model, const kiln_launch_options *options);
void client_stir(Client *client, uint64_t *model, const kiln_launch_options *options);
uint64_t model_mix(uint64_t state, uint32_t value);
/* The device fills and checks memory, which `where` gives as a buffer or as an address. */
void pattern_put(Client *client, kiln_arg where, uint64_t size, uint32_t seed);
void pattern_check(Client *client, kiln_arg where, uint64_t size, uint32_t seed);

uint32_t read_u32(kiln *k, kiln_buffer buffer);
uint64_t read_u64(kiln *k, kiln_buffer buffer);
kiln_code alloc_kind(kiln *k, uint64_t size, kiln_memory kind, kiln_buffer *buffer);
/* Skips the test if the CPU device lacks that kind of memory. */
kiln_buffer alloc_or_skip(kiln *k, uint64_t size, kiln_memory kind);
kiln_buffer alloc_exportable(kiln *k, uint64_t size);
uint64_t address_of(kiln *k, kiln_buffer buffer);
pid_t worker_of(kiln *k);
/* Kills a worker of the test's own daemon and waits for its end. */
void worker_kill(pid_t worker);
/* One of the `limits` that hello announced. */
uint64_t limit_of(const Daemon *daemon, const char *path);

/* ---- A kernel that runs until the test lets it go, so that order is tested and not timing ---- */

typedef struct {
    volatile uint32_t release, started, finished;
} HoldFlags;

typedef struct {
    kiln_buffer buffer;
    HoldFlags *flags; /* the test's own mapping, which outlives the client */
} Hold;

/* It is let go when the test ends, at the latest. */
Hold hold_make(kiln *k);
/* hold_make, a launch, and the wait for the kernel to start. `options` may be NULL. */
Hold hold_start(Client *client, const kiln_launch_options *options);
void hold_release(Hold hold);

/* ---- For raw clients ---- */

/* Compiles kernels/common.cu. */
uint64_t raw_module(Raw *raw);
uint64_t raw_alloc(Raw *raw, uint64_t size);
uint64_t raw_read_u64(Raw *raw, uint64_t buffer);
pid_t raw_worker(Raw *raw);
/* As hold_start with a deadline, but it does not wait for the start. */
Hold raw_hold_launch(Raw *raw, uint64_t module, uint32_t timeout_ms);
/* A memfd of that size, with those seals, that is closed when the test ends. */
int test_memfd(size_t size, int seals);
/* A shared mapping of `fd`, or of fresh memory for -1, that is undone when the test ends. */
void *test_map(int fd, size_t size);

/* ---- Other users. These need root. ---- */

enum { OTHER_UID = 61001, THIRD_UID = 61002 };

/* A daemon that other users may use, with these further flags. */
Daemon *shared_daemon(const char *const *flags);
/* Connections that the daemon takes for that user's. The first has not said hello. */
Raw *raw_silent_as(const Daemon *daemon, uid_t uid);
kiln *connect_as(uid_t uid);
