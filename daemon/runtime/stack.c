#include "daemon/runtime/stack.h"

#include "daemon/runtime/charge.h"
#include "daemon/runtime/device.h"

static List needs = LIST_INIT(needs);
static size_t initial, current;
static Charge charge;
static bool growing;

static uint64_t stack_cost(size_t bytes) {
    return (bytes - initial) * (uint64_t)device.multiprocessors *
           (uint64_t)device.threads_per_multiprocessor;
}

static bool stack_resize(size_t bytes, Error *error) {
    if (!device_check(cu.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, bytes), "size the stacks", error))
        return false;
    current = bytes;
    return true;
}

/* Making room for the charge may unload modules; `growing` keeps them from shrinking the stack. */
static bool stack_grow(size_t bytes, Error *error) {
    growing = true;
    bool grown = charge_set(&charge, RESOURCE_DEVICE_MEMORY, stack_cost(bytes), error) &&
                 stack_resize(bytes, error);
    growing = false;
    return grown || fail_within(error, "%zu bytes of stack for each thread", bytes);
}

bool stack_require(StackNeed *need, size_t bytes, Error *error) {
    if (!initial) {
        if (!device_check(cu.cuCtxGetLimit(&initial, CU_LIMIT_STACK_SIZE), "read a limit", error))
            return false;
        current = initial;
    }
    if (bytes <= initial)
        return true;
    need->bytes = bytes;
    list_append(&needs, &need->link);
    return bytes <= current || stack_grow(bytes, error);
}

void stack_release(StackNeed *need) {
    if (!need->bytes)
        return;
    list_remove(&need->link);
    need->bytes = 0;
    size_t bytes = initial;
    list_for_each(StackNeed, other, &needs, link)
        bytes = max_u64(bytes, other->bytes);
    Error ignored;
    if (!growing && bytes <= current && (bytes == current || stack_resize(bytes, &ignored)))
        charge_set(&charge, RESOURCE_DEVICE_MEMORY, stack_cost(bytes), &ignored);
}
