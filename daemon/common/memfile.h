/* Sealed memfds: how bulk data passes between the daemon's processes. */
#pragma once

#include "proto/error.h"

/* A zeroed memfd of `size` bytes that cannot shrink, or -1. */
int memfile_create(const char *name, uint64_t size, Error *error);
/* An unchangeable memfd holding `bytes`, or -1. */
int memfile_from(Str bytes, Error *error);
/* Makes a memfd unchangeable, whoever else holds it, and maps all of it. */
bool memfile_map(int fd, size_t size_max, Str *bytes, Error *error);
/* Accepts bytes that were never mapped. */
void memfile_unmap(Str *bytes);

/* Writes all of `bytes` at `offset` of any file; errno says why not. */
bool file_write_at(int fd, Str bytes, uint64_t offset);
