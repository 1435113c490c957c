/*
 * What the registry's file says. Each record is a map with a `kind` and an `id`, and replaces any
 * earlier one with the same two; with `gone`, the object no longer exists. Readers ignore kinds and
 * fields that they do not know, so adding one needs no new version.
 *
 * Charges are not stored, since they follow from the slabs and sessions. A device is stored as the
 * driver's number for it, which a change of the settings leaves alone.
 */
#pragma once

#include "daemon/supervisor/registry/session.h"

/* Each does nothing unless the registry has a file. */
void record_daemon(Registry *registry);
void record_slab(const SlabRecord *slab);
void record_session(const Session *session);
void record_gone(Registry *registry, const char *kind, uint64_t id);

/* Reads the `verdict` of a session's record. */
Verdict record_verdict(Value session);
