#include "daemon/supervisor/registry/holds.h"

void holds_init(Holds *holds, bool of_session) {
    *holds = (Holds){.of_session = of_session};
    list_init(&holds->list);
}

static uint64_t *holds_bytes(Holds *holds, const SlabRecord *slab) {
    return slab->host ? &holds->pinned_bytes : &holds->device_bytes;
}

static Hold *hold_new(Holds *holds, SlabRecord *slab) {
    Hold *hold = malloc(sizeof *hold);
    if (hold)
        *hold = (Hold){.id = slab->id, .slab = slab};
    if (!hold || !index_add(&holds->index, &hold->id)) {
        free(hold);
        return NULL;
    }
    slab->references++;
    slab->sessions += holds->of_session;
    *holds_bytes(holds, slab) += slab->size;
    list_append(&holds->list, &hold->link);
    return hold;
}

static void hold_free(Holds *holds, Hold *hold) {
    *holds_bytes(holds, hold->slab) -= hold->slab->size;
    hold->slab->sessions -= holds->of_session;
    slab_release(hold->slab);
    index_remove(&holds->index, &hold->id);
    list_remove(&hold->link);
    free(hold);
}

bool holds_add(Holds *holds, SlabRecord *slab, Error *error) {
    Hold *hold = index_find(&holds->index, slab->id, Hold);
    if (!hold && !(hold = hold_new(holds, slab)))
        return fail_memory(error);
    hold->count = holds->of_session ? hold->count + 1 : 1;
    return true;
}

void holds_remove(Holds *holds, uint64_t id) {
    Hold *hold = index_find(&holds->index, id, Hold);
    if (hold && hold->count && --hold->count == 0 && !holds->recounting)
        hold_free(holds, hold);
}

void holds_clear(Holds *holds) {
    list_for_each(Hold, hold, &holds->list, link)
        hold_free(holds, hold);
}

void holds_begin_recount(Holds *holds) {
    holds->recounting = true;
    list_for_each(Hold, hold, &holds->list, link)
        hold->count = 0;
}

void holds_end_recount(Holds *holds) {
    holds->recounting = false;
    list_for_each(Hold, hold, &holds->list, link)
        if (!hold->count)
            hold_free(holds, hold);
}
