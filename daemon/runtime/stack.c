#include "daemon/runtime/stack.h"

#include "daemon/runtime/runtime.h"

static uint64_t stack_cost(const Runtime *runtime, size_t bytes) {
    const Stacks *stacks = &runtime->stacks;
    return (bytes - stacks->initial) * (uint64_t)runtime->device.multiprocessors *
           (uint64_t)runtime->device.threads_per_multiprocessor;
}

static bool stack_resize(Stacks *stacks, size_t bytes, Error *error) {
    if (!device_check(cu.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, bytes), "size the stacks", error))
        return false;
    stacks->current = bytes;
    return true;
}

/* Making room for the charge may unload modules; `growing` keeps them from shrinking the stack. */
static bool stack_grow(Task *task, size_t bytes, Error *error) {
    Stacks *stacks = &task->runtime->stacks;
    stacks->growing = true;
    bool grown = charge_resize(task, &stacks->charge, RESOURCE_DEVICE_MEMORY,
                               stack_cost(task->runtime, bytes), error) &&
                 stack_resize(stacks, bytes, error);
    stacks->growing = false;
    return grown || fail_within(error, "%zu bytes of stack for each thread", bytes);
}

bool stack_require(Task *task, StackNeed *need, size_t bytes, Error *error) {
    Stacks *stacks = &task->runtime->stacks;
    if (!stacks->initial) {
        if (!device_check(cu.cuCtxGetLimit(&stacks->initial, CU_LIMIT_STACK_SIZE), "read a limit",
                          error))
            return false;
        stacks->current = stacks->initial;
    }
    if (bytes <= stacks->initial)
        return true;
    need->bytes = bytes;
    need->runtime = task->runtime;
    list_append(&stacks->needs, &need->link);
    return bytes <= stacks->current || stack_grow(task, bytes, error);
}

void stack_release(StackNeed *need) {
    if (!need->bytes)
        return;
    Stacks *stacks = &need->runtime->stacks;
    list_remove(&need->link);
    need->bytes = 0;
    size_t bytes = stacks->initial;
    list_for_each(StackNeed, other, &stacks->needs, link)
        bytes = max_u64(bytes, other->bytes);
    Error ignored;
    if (!stacks->growing && bytes <= stacks->current &&
        (bytes == stacks->current || stack_resize(stacks, bytes, &ignored)))
        charge_shrink(&stacks->charge, stack_cost(need->runtime, bytes));
}
