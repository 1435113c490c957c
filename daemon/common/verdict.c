#include "daemon/common/verdict.h"

#include <stdio.h>

bool names_next(const char **names, Str *name) {
    const char *end = strchr(*names, '\n');
    if (!end)
        return false;
    *name = (Str){*names, (size_t)(end - *names)};
    *names = end + 1;
    return true;
}

void names_add(char *names, size_t capacity, Str name) {
    name.size = min_u64(name.size, BATCH_NAMES_SIZE - 2);
    const char *rest = names;
    for (Str listed; names_next(&rest, &listed);)
        if (str_equal(listed, name))
            return;
    size_t used = (size_t)(rest - names);
    if (used + name.size + 2 > capacity)
        return;
    memcpy(names + used, name.data, name.size);
    memcpy(names + used + name.size, "\n", 2);
}

void lane_copy_names(const Lane *lane, char names[BATCH_NAMES_SIZE]) {
    const Batch *batch = &lane->batches[(atomic_load(&lane->completed) + 1) % LANE_BATCHES];
    memcpy(names, batch->kernels, BATCH_NAMES_SIZE);
    names[BATCH_NAMES_SIZE - 1] = '\0';
}

static void verdict_add_suspects(Verdict *verdict, const char *names) {
    for (Str name; names_next(&names, &name);)
        names_add(verdict->kernels, sizeof verdict->kernels, name);
}

static bool end_names_client(const End *end) {
    return end->kind == END_DEADLINE || end->kind == END_CANCELLED || end->kind == END_STUCK;
}

static void verdict_describe(Verdict *verdict, const End *end) {
    char list[2 * sizeof verdict->kernels] = "";
    const char *rest = verdict->kernels;
    unsigned count = 0;
    size_t used = 0;
    for (Str name; names_next(&rest, &name) && used < sizeof list; count++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s'%.*s'", count ? ", " : "",
                                 STR_ARG(name));
    const char *link = count == 0 ? "" : count == 1 ? " in kernel " : " in one of the kernels ";
    bool anothers = verdict->code == ERR_INTERRUPTED && (count || end_names_client(end));
    snprintf(verdict->message, sizeof verdict->message, "%s%.255s%s%.440s",
             anothers ? "another client ended the context: " : "", end->reason, link, list);
}

void verdict_make(const Board *board, const End *end, uint64_t client, Verdict *verdict) {
    *verdict = (Verdict){.code = ERR_INTERRUPTED};
    bool blames_kernels = end->kind == END_FAULT || end->kind == END_CRASH;
    for (uint32_t i = 0, count = board_lane_count(board); i < count; i++) {
        const Lane *lane = &board->lanes[i];
        if (!lane_is_busy(lane))
            continue;
        bool own = atomic_load(&lane->client) == client;
        verdict->in_flight |= own;
        if (!blames_kernels)
            continue;
        char names[BATCH_NAMES_SIZE];
        lane_copy_names(lane, names);
        verdict_add_suspects(verdict, names);
        verdict->suspected |= own && names[0];
    }
    if (verdict->suspected)
        verdict->code = ERR_DEVICE_FAULT;
    if (end_names_client(end))
        verdict_add_suspects(verdict, end->kernels);
    if (end_names_client(end) && end->client == client) {
        verdict->in_flight = true;
        verdict->suspected = end->kind == END_DEADLINE;
        if (end->kind != END_STUCK)
            verdict->code = end->kind == END_DEADLINE ? ERR_TIMEOUT : ERR_CANCELLED;
    }
    verdict_describe(verdict, end);
}
