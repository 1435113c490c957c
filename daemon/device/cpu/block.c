/*
 * Runs a block with a fiber for each of its threads. A thread runs until it ends or must wait; one
 * that ends without waiting passes its stack on to the next. Lanes that meet are released only when
 * the whole warp is at rest, so each reads the values of its meeting before the next overwrites
 * them.
 *
 * This file is built without sanitizers, which would have to be told of every switch of stack.
 */
#include "daemon/device/cpu/cpu.h"

#include <sys/mman.h>

/* Boost.Context's primitives, which have C linkage but only a C++ header. */
typedef struct {
    void *context, *data;
} Jump;
Jump jump_fcontext(void *context, void *data);
void *make_fcontext(void *top, size_t size, void (*start)(Jump));

enum {
    WARP = KILN_CPU_WARP,
    /* A GPU allows 512 KiB. The odd part spreads the stacks' tops over the cache's sets. */
    STACK_SIZE = 640 * KIB + 320,
    GUARD_SIZE = MIB,
    STACKS_SIZE = GUARD_SIZE + CPU_BLOCK_THREADS * STACK_SIZE,
};

typedef struct {
    void *context; /* NULL until it starts */
    KilnCpuIndex index;
    unsigned mask, present; /* of its meeting */
} Fiber;

/* Each set has a bit for a lane. A live lane is in one of the other sets, or at the barrier. */
typedef struct {
    unsigned live, runnable, meeting, yielded;
    Fiber fibers[WARP];
    unsigned long long brought[WARP], values[WARP];
} Warp;

typedef struct {
    char *stacks;
    const Launch *launch;
    KilnCpuPlace place;
    void *scheduler;
    Warp *warp; /* with `lane`, the running thread */
    unsigned lane, stacks_used;
    KilnCpuVote arriving, released;
    Warp warps[CPU_BLOCK_THREADS / WARP];
} Block;

static _Thread_local Block *current __attribute__((tls_model("initial-exec")));

static unsigned lanes_pop(unsigned *lanes) {
    unsigned lane = (unsigned)__builtin_ctz(*lanes);
    *lanes &= *lanes - 1;
    return lane;
}

static void fiber_wait(Block *block) {
    block->scheduler = jump_fcontext(block->scheduler, NULL).context;
}

static void fiber_main(Jump from) {
    Block *block = current;
    block->scheduler = from.context;
    block->launch->kernel->run(block->launch->parameters);
    block->warp->live &= ~(1U << block->lane);
    fiber_wait(block);
}

static KilnCpuVote fiber_barrier(int vote) {
    Block *block = current;
    block->arriving.threads++;
    block->arriving.votes += vote != 0;
    fiber_wait(block);
    return block->released;
}

static KilnCpuMeeting fiber_meet(unsigned mask, unsigned long long value) {
    Block *block = current;
    Warp *warp = block->warp;
    unsigned lane = block->lane;
    warp->meeting |= 1U << lane;
    warp->fibers[lane].mask = mask;
    warp->brought[lane] = value;
    fiber_wait(block);
    return (KilnCpuMeeting){lane, warp->fibers[lane].present, warp->values};
}

static void fiber_yield(void) {
    current->warp->yielded |= 1U << current->lane;
    fiber_wait(current);
}

static void fiber_resume(Block *block, Warp *warp, unsigned lane) {
    Fiber *fiber = &warp->fibers[lane];
    bool starting = !fiber->context;
    if (starting) {
        char *top = block->stacks + GUARD_SIZE + (size_t)(block->stacks_used + 1) * STACK_SIZE;
        fiber->context = make_fcontext(top, STACK_SIZE, fiber_main);
    }
    block->warp = warp;
    block->lane = lane;
    *block->place.thread = fiber->index;
    fiber->context = jump_fcontext(fiber->context, NULL).context;
    block->stacks_used += starting && (warp->live >> lane & 1);
}

/* Releases the meetings that are complete, or with `force` all of them. */
static void warp_release(Warp *warp, bool force) {
    for (unsigned left = warp->meeting; left;) {
        unsigned mask = warp->fibers[__builtin_ctz(left)].mask;
        unsigned group = 0;
        for (unsigned lanes = left; lanes;) {
            unsigned lane = lanes_pop(&lanes);
            group |= (unsigned)(warp->fibers[lane].mask == mask) << lane;
        }
        left &= ~group;
        if ((mask & warp->live & ~group) && !force)
            continue;
        warp->meeting &= ~group;
        warp->runnable |= group;
        for (unsigned lanes = group; lanes;) {
            unsigned lane = lanes_pop(&lanes);
            warp->fibers[lane].present = group;
            warp->values[lane] = warp->brought[lane];
        }
    }
}

/* Runs until every lane has ended or is at the barrier, or some have yielded. */
static void warp_run(Block *block, Warp *warp) {
    while (warp->runnable) {
        while (warp->runnable)
            fiber_resume(block, warp, lanes_pop(&warp->runnable));
        warp_release(warp, false);
        /* A mask that names lanes which never come is undefined; a GPU often goes on as well. */
        if (!warp->runnable && !warp->yielded)
            warp_release(warp, true);
    }
    warp->runnable = warp->yielded;
    warp->yielded = 0;
}

static void block_run(Block *block, unsigned threads) {
    Warp *end = block->warps + (threads + WARP - 1) / WARP;
    for (unsigned thread = 0; thread < threads; thread++) {
        Warp *warp = &block->warps[thread / WARP];
        warp->fibers[thread % WARP].context = NULL;
        warp->live |= 1U << thread % WARP;
    }
    block->stacks_used = 0;
    do {
        block->released = block->arriving;
        block->arriving = (KilnCpuVote){0};
        for (Warp *warp = block->warps; warp < end; warp++)
            warp->runnable = warp->live;
        for (bool busy = true; busy;) {
            busy = false;
            for (Warp *warp = block->warps; warp < end; warp++) {
                warp_run(block, warp);
                busy |= warp->runnable != 0;
            }
        }
    } while (block->arriving.threads);
}

/*
 * Only the lowest stack has a guard, since one for each would soon use up the process's mappings.
 * Endless recursion reaches it through the others.
 */
static Block *block_create(void) {
    Block *block = calloc(1, sizeof *block);
    char *stacks = mmap(NULL, STACKS_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (!block || stacks == MAP_FAILED || mprotect(stacks, GUARD_SIZE, PROT_NONE) < 0)
        fault_raise(CUDA_ERROR_LAUNCH_FAILED);
    madvise(stacks, STACKS_SIZE, MADV_NOHUGEPAGE);
    block->stacks = stacks;
    return block;
}

void block_forget(void) {
    if (current)
        munmap(current->stacks, STACKS_SIZE);
    free(current);
    current = NULL;
}

/* Steps through a box, x fastest. False once it has wrapped around. */
static bool index_advance(KilnCpuIndex *index, KilnCpuIndex size) {
    if (++index->x < size.x)
        return true;
    index->x = 0;
    if (++index->y < size.y)
        return true;
    index->y = 0;
    return ++index->z < size.z;
}

void block_run_grid(const Launch *launch) {
    if (!current)
        current = block_create();
    Block *block = current;
    block->launch = launch;
    block->place = launch->locate();
    *block->place.block_size = launch->block;
    *block->place.grid_size = launch->grid;

    unsigned threads = 0;
    KilnCpuIndex index = {0};
    do {
        block->warps[threads / WARP].fibers[threads % WARP].index = index;
        threads++;
    } while (index_advance(&index, launch->block));

    index = (KilnCpuIndex){0};
    do {
        *block->place.block = index;
        block_run(block, threads);
    } while (index_advance(&index, launch->grid) && !fault_result());
}

KilnCpuPlace block_place(void) {
    return current->place;
}

void block_fill(KilnCpuServices *services) {
    services->barrier = fiber_barrier;
    services->meet = fiber_meet;
    services->yield = fiber_yield;
}
