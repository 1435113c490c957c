/*
 * Surviving the loss of a worker.
 *
 * A reply proves that everything before its request was served, so only the notifications since
 * the last reply are kept. After a resume the daemon says how many messages it began; the rest are
 * sent again, and none runs twice.
 */
#include <stdio.h>

#include "client/lib/state.h"

void log_restart(ReplayLog *log, uint64_t first) {
    pack_reset(&log->messages);
    log->first = first;
    log->count = 0;
}

/* Cuts the first message off `*messages`. */
static Str log_next(Str *messages) {
    FrameScanner scanner = {0};
    Error unused;
    frame_scan(&scanner, *messages, SIZE_MAX, &unused);
    Str message = {messages->data, scanner.size};
    *messages = (Str){messages->data + scanner.size, messages->size - scanner.size};
    return message;
}

/* Drops the `served` oldest messages and sends the others. False if the new link has ended too. */
static bool log_resend(ReplayLog *log, uint64_t served, Link *link) {
    Str rest = pack_bytes(&log->messages);
    for (; served && log->count; served--, log->count--)
        log_next(&rest);
    if (rest.size)
        memmove(log->messages.data, rest.data, rest.size);
    log->messages.size = rest.size;
    log->first = 0;
    for (rest = pack_bytes(&log->messages); rest.size;)
        if (!link_send(link, log_next(&rest), -1))
            return false;
    return true;
}

kiln_code recovery_give_up(kiln *k) {
    return connection_fail(k, KILN_INTERRUPTED, "the worker ended %d times in a row",
                           RECOVERIES_MAX);
}

/* Unserved posted calls may depend on what was lost, so they are lost with it. */
static kiln_code loss_report(kiln *k, Value error, uint64_t received) {
    kiln_code code = error ? report_wire_error(k, error)
                           : connection_fail(k, KILN_INTERRUPTED,
                                             "the worker ended, and it is unknown which calls ran");
    if (k->log.count && received < k->log.first + k->log.count &&
        !(k->failure.lost & KILN_LOST_WORK)) {
        char *end = strchr(k->failure.error.message, '\0');
        snprintf(end, (size_t)(k->failure.error.message + ERROR_MESSAGE_SIZE - end),
                 "; posted calls were dropped");
        k->failure.lost |= KILN_LOST_WORK;
    }
    log_restart(&k->log, 0);
    return code;
}

bool recovery_can_wait(Value error) {
    ErrorCode code = error_code_parse(map_str(error, "code"));
    return map_bool(error, "resume") && (code == ERR_TIMEOUT || code == ERR_CANCELLED);
}

kiln_code recovery_postpone(kiln *k, Value error) {
    k->told = (Told){true, report_losses(error), map_str(error, "output").size};
    k->awaited = AWAIT_NONE;
    log_restart(&k->log, 0);
    return report_wire_error(k, error);
}

/* True if the resume's error holds no news. Output that has come since is kept. */
static bool loss_was_told(kiln *k, Value error) {
    Told told = k->told;
    k->told = (Told){0};
    if (!told.any || report_losses(error) & ~told.lost)
        return false;
    Str output = map_str(error, "output");
    if (output.size > told.output_size)
        report_output(k, (Str){output.data + told.output_size, output.size - told.output_size});
    return true;
}

/* A handle that was made must reach the caller, so a loss that comes with it waits for one call. */
static bool loss_hold(kiln *k, Value error) {
    pack_free(&k->held_loss);
    if (error)
        pack_object(&k->held_loss, NULL, error);
    if (!k->held_loss.failed)
        return true;
    pack_free(&k->held_loss);
    return false;
}

kiln_code recovery_report_held(kiln *k) {
    if (!k->held_loss.size)
        return KILN_OK;
    CLEANUP(pack_free) Pack held = k->held_loss;
    k->held_loss = (Pack){0};
    CLEANUP(document_free) Document document = {0};
    Error error;
    return document_parse(&document, pack_bytes(&held), &error)
               ? report_wire_error(k, &document.root)
               : report_error(k, &error);
}

kiln_code recovery_run(kiln *k, Fate *fate) {
    for (int round = 0; round < RECOVERIES_MAX; round++) {
        Value resumed;
        kiln_code code = session_resume(k, &resumed);
        if (code)
            return code;
        uint64_t received = map_u64(resumed, "received");
        uint64_t first = k->log.first;
        Value error = map_get(resumed, "error");
        bool begun = k->awaited && received > first + k->log.count;
        fate->begun |= begun;
        if (begun && k->awaited == AWAIT_CALL && map_u64(resumed, "last_id") == k->last_id)
            fate->result = map_get(resumed, "result");
        k->awaited = AWAIT_NONE;
        if (loss_was_told(k, error) || (fate->result && loss_hold(k, error))) {
            log_restart(&k->log, 0);
            return KILN_OK;
        }
        if (error || received < first)
            return loss_report(k, error, received);
        k->ended = !log_resend(&k->log, received - first, &k->link);
        if (!k->ended)
            return KILN_OK;
    }
    return recovery_give_up(k);
}
