/*
 * Fatbins, as `nvcc -fatbin` writes them. They are taken apart here rather than in the driver, so
 * that what a worker loads is always a cubin that has been checked and whose globals are known.
 */
#pragma once

#include "daemon/compiler/base/target.h"

typedef enum { FATBIN_PTX = 1, FATBIN_CUBIN = 2, FATBIN_LTOIR = 8 } FatbinKind;

typedef struct {
    FatbinKind kind;
    Target target;
    Str payload;
    uint64_t flags, unpacked_size;
} FatbinEntry;

typedef struct {
    FatbinEntry *entries;
    size_t count;
} Fatbin;

bool fatbin_recognize(Str data);
/* The entries borrow from `data`. */
bool fatbin_open(Str data, Fatbin *fatbin, Error *error);
/* An entry's PTX or cubin, decompressed. */
bool fatbin_unpack(const FatbinEntry *entry, Str *bytes, Error *error);
