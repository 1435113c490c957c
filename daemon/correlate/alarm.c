#include "daemon/correlate/alarm.h"

#include <sys/mman.h>

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void alarm_destroy(Warm *warm) {
    Alarm *alarm = CONTAINER_OF(warm, Alarm, warm);
    cu.cuMemHostUnregister((void *)alarm->word);
    munmap((void *)alarm->word, page_size());
    free(alarm);
}

static const WarmKind ALARM = {alarm_destroy};
static const char KEY[] = "alarm";

bool alarm_acquire(Stream *stream, Alarm **alarm, Error *error) {
    Warm *warm = warm_take(&ALARM, KEY, sizeof KEY, stream);
    if (warm) {
        *alarm = CONTAINER_OF(warm, Alarm, warm);
        return true;
    }
    void *page =
        mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return fail_memory(error);
    Alarm *made = calloc(1, sizeof *made);
    if (!(made ? device_pin(page, page_size(), error) : fail_memory(error))) {
        munmap(page, page_size());
        free(made);
        return false;
    }
    made->word = page;
    warm_insert(&made->warm, &ALARM, KEY, sizeof KEY, false, stream);
    *alarm = made;
    return true;
}

void alarm_release(Alarm *alarm, Stream *stream) {
    if (alarm)
        warm_put(&alarm->warm, stream);
}
