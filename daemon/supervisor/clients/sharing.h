/*
 * A user's shared workers on one device. Normally there is one. Clients move to another while a
 * long kernel would hold them up, and are gathered again afterwards, because a GPU that switches
 * between two busy contexts slows every call.
 */
#pragma once

#include "daemon/supervisor/workers/fleet.h"

/* The workers among which a client may move. */
typedef struct {
    const User *user;
    unsigned device;
    bool probation;
} Group;

static inline Group worker_group(const Worker *worker) {
    return (Group){worker->user, worker->device, worker->probation};
}

/* The worker in which the group's clients gather, or NULL if it has none. */
Worker *group_home(const Fleet *fleet, Group group);
/* One in which no kernel stands, other than `except`; or NULL. */
Worker *group_unstalled(const Fleet *fleet, Group group, const Worker *except);
/* Called every tick. Asks clients to come home, and retires the workers that they leave empty. */
void groups_gather(Fleet *fleet);
