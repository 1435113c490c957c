/*
 * The registry's file, a memfd. This is a stored format, which later releases must open:
 *
 *     8 bytes    "kilnreg" and the format's version, 1
 *     8 bytes    the size of the records that count, little-endian
 *     32 bytes   their checksum: from zeros, the SHA-256 of the checksum so far and the next record
 *     records    each a little-endian u32 size and that many bytes of msgpack
 *
 * A record is appended first and the header rewritten second, so the file is whole whenever the
 * supervisor dies. records.h says what the records hold.
 */
#pragma once

#include "daemon/supervisor/digest.h"
#include "daemon/supervisor/registry/store.h"
#include "proto/pack.h"

/* Start it as {0}, in which state it ignores records. */
typedef struct {
    Kept kept;
    bool is_open;
    bool failed; /* a record could not be written, so the file is out of date */
    int fd;
    uint64_t size;
    uint8_t checksum[DIGEST_SIZE];
} Journal;

bool journal_create(Journal *journal, Error *error);
void journal_close(Journal *journal, Store *store);
/* Finishes and frees the record. */
void journal_append(Journal *journal, Pack *record);

/* Checks a whole file, and gives a copy of its records, which the caller frees. */
char *journal_read(int fd, Str *records, Error *error);
/* Takes the next record off those; false at their end. */
bool journal_next(Str *records, Str *record);
