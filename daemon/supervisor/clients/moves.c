#include "daemon/supervisor/clients/moves.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/supervisor/log.h"
#include "daemon/supervisor/workers/fleet.h"

void move_begin(Session *session, Worker *target) {
    Move *move = &session->move;
    move->target = target;
    list_remove(&move->link);
    list_append(&target->arrivals, &move->link);
    session->placements = session->worker ? 1 : session->placements + 1;
    session_set_phase(session, SESSION_MOVING);
    Packet packet = session_adoption(session, target);
    packet.adoption.moved = true;
    packet.adoption.has_ring = move->ring_fd >= 0;
    worker_send(target, &packet, session->peer->fd);
}

static Worker *move_end(Session *session) {
    Worker *target = session->move.target;
    session->move.target = NULL;
    list_remove(&session->move.link);
    return target;
}

void move_finish(Session *session) {
    Worker *target = move_end(session);
    log_line(LEVEL_DEBUG, "client %" PRIu64 " has moved to worker %d", session->id,
             target->process.pid);
    if (session->worker)
        worker_answer(session->worker, session->move.call, &(Packet){0}, -1);
    session_set_worker(session, target);
    session->move.gather_count = 0;
    session->verdict = (Verdict){0};
    session_close_ring(session);
    session_set_phase(session, SESSION_LIVE);
}

void session_park(Sessions *sessions, Session *session) {
    Move *move = &session->move;
    if (move->ring_fd >= 0 && !move->kept_ring.kind)
        store_keep(sessions->registry->store, &move->kept_ring, KEPT_RING, session->id,
                   move->ring_fd);
    session_set_phase(session, SESSION_PARKED);
    list_append(&sessions->parked, &session->move.link);
}

void move_fail(Sessions *sessions, Session *session, const Error *error, bool may_retry) {
    Worker *target = move_end(session);
    if (worker_is_empty(target))
        fleet_worker_idle(target);
    if (session->worker) {
        Packet answer = {0};
        packet_set_error(&answer, error);
        worker_answer(session->worker, session->move.call, &answer, -1);
        session_close_ring(session);
        session_set_phase(session, SESSION_LIVE);
        return;
    }
    session_park(sessions, session);
    if (!may_retry || session->placements >= PLACEMENTS_MAX)
        move_give_up(sessions, session, error);
}

void move_park(Sessions *sessions, Session *session) {
    Worker *worker = session->worker;
    worker_answer(worker, session->move.call, &(Packet){0}, -1);
    session_set_worker(session, NULL);
    session->placements = 0;
    session_park(sessions, session);
}

void move_give_up(Sessions *sessions, Session *session, const Error *error) {
    list_remove(&session->move.link);
    session_close_ring(session);
    session->verdict = (Verdict){.code = ERR_INTERRUPTED};
    snprintf(session->verdict.message, sizeof session->verdict.message,
             "the client could not be moved to another worker: %.700s", error->message);
    session_orphan(sessions, session);
}
