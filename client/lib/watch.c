/* Watching the device's own marker, which spares the end of a short sync its trip through kilnd. */
#include <sys/mman.h>
#include <sys/stat.h>

#include "client/lib/state.h"

void watch_ask(kiln *k, Pack *pack) {
    if (k->watch.offered && k->link.memory && !k->polling.pause)
        pack_u64(pack, "watch", k->watch.id);
}

void watch_close(Watch *watch) {
    if (watch->id)
        munmap((void *)watch->memory.data, watch->memory.size);
    *watch = (Watch){0};
}

static void watch_open(kiln *k, uint64_t id) {
    CLEANUP(fd_close) int fd = fd_take(&k->received_fd);
    watch_close(&k->watch);
    struct stat status;
    void *memory = fstat(fd, &status) < 0
                       ? MAP_FAILED
                       : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (memory != MAP_FAILED)
        k->watch = (Watch){true, id, {memory, (size_t)status.st_size}};
}

bool watch_is_offered(Value result) {
    return map_get(result, "until") != NULL;
}

bool watch_finish(kiln *k, Value result) {
    if (!watch_is_offered(result))
        return true;
    if (map_get(result, "board"))
        watch_open(k, map_u64(result, "board"));
    const _Atomic uint32_t *words = (const void *)k->watch.memory.data;
    uint64_t index = map_u64(result, "offset") / sizeof *words;
    return index < k->watch.memory.size / sizeof *words &&
           wait_word(k, &words[index], (uint32_t)map_u64(result, "until"));
}
