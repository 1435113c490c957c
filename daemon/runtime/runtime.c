#include "daemon/runtime/runtime.h"

bool runtime_init(Runtime *runtime, Board *board, Error *error) {
    *runtime = (Runtime){
        .pollers = {.lock = PTHREAD_MUTEX_INITIALIZER, .line = LIST_INIT(runtime->pollers.line)},
        .device.board = board,
        .uplink = {PTHREAD_MUTEX_INITIALIZER, LIST_INIT(runtime->uplink.calls)},
        .gate.lock = PTHREAD_MUTEX_INITIALIZER,
        .graphs.lock = PTHREAD_MUTEX_INITIALIZER,
        .slabs = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                  .unused = LIST_INIT(runtime->slabs.unused)},
        .warm = {PTHREAD_MUTEX_INITIALIZER, LIST_INIT(runtime->warm.objects)},
        .stacks = {LIST_INIT(runtime->stacks.needs)},
    };
    return ending_open(&runtime->ending, error) && streams_open(&runtime->streams, error);
}
