/*
 * The compile cache. Each user has entries of their own, bounded by `cache_bytes`; the recently
 * used ones are also held in memory, as sealed memfds that go to workers as they are.
 */
#pragma once

#include "daemon/supervisor/cache/disk.h"

typedef struct {
    Registry *registry;
    CacheDisk disk;
    List in_memory; /* of all users, the least recently used first */
    uint64_t memory_bytes, memory_count;
} Cache;

void cache_init(Cache *cache, Registry *registry);

/* A new descriptor for the artifact, or -1. What the operator's warm list built serves everyone. */
int cache_find(Cache *cache, User *user, const uint8_t key[BUILD_KEY_SIZE]);
/* `fd` holds `artifact` and stays the caller's. */
void cache_store(Cache *cache, User *user, const uint8_t key[BUILD_KEY_SIZE], int fd, Str artifact);
/* Counts the user's files, the first time, and holds them to the quota. */
void cache_open(Cache *cache, User *user);
/* Removes all the user's entries, and adds `entries` and `bytes`. */
void cache_clear(Cache *cache, User *user, Pack *report);
