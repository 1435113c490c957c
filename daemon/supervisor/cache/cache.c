#include "daemon/supervisor/cache/cache.h"

#include <fcntl.h>
#include <search.h>

#include "daemon/supervisor/cache/entry.h"
#include "daemon/supervisor/registry/registry.h"

enum { IN_MEMORY_MAX = 128 }; /* each is a descriptor */

typedef struct {
    uint8_t key[BUILD_KEY_SIZE]; /* first, so that a key can stand for an entry in the tree */
    Cache *cache;
    User *user;
    uint64_t size; /* of its file */
    bool on_disk;
    int fd; /* -1 unless it is in memory */
    List link, memory_link;
} Entry;

void cache_init(Cache *cache, Registry *registry) {
    *cache = (Cache){.registry = registry, .disk.root = registry->core->config.cache_dir};
    list_init(&cache->in_memory);
}

static int key_compare(const void *left, const void *right) {
    return memcmp(left, right, BUILD_KEY_SIZE);
}

static Entry *entry_find(User *user, const uint8_t key[BUILD_KEY_SIZE]) {
    Entry **found = tfind(key, &user->cache.tree, key_compare);
    return found ? *found : NULL;
}

static void entry_unload(Entry *entry) {
    if (entry->fd < 0)
        return;
    fd_close(&entry->fd);
    list_remove(&entry->memory_link);
    entry->cache->memory_bytes -= entry->size;
    entry->cache->memory_count--;
}

static void entry_forget(Entry *entry) {
    User *user = entry->user;
    entry_unload(entry);
    tdelete(entry, &user->cache.tree, key_compare);
    list_remove(&entry->link);
    user_refund(user, RESOURCE_CACHE_BYTES, entry->size);
    user->cache.count--;
    free(entry);
}

static void entry_remove(Entry *entry) {
    disk_remove(&entry->cache->disk, entry->user, entry->key);
    entry_forget(entry);
}

static Entry *entry_add(Cache *cache, User *user, const uint8_t key[BUILD_KEY_SIZE], uint64_t size,
                        bool on_disk) {
    Entry *entry = entry_find(user, key);
    if (entry)
        entry_forget(entry);
    if (!(entry = malloc(sizeof *entry)))
        return NULL;
    *entry = (Entry){.cache = cache, .user = user, .size = size, .on_disk = on_disk, .fd = -1};
    memcpy(entry->key, key, BUILD_KEY_SIZE);
    if (!tsearch(entry, &user->cache.tree, key_compare)) {
        free(entry);
        return NULL;
    }
    list_append(&user->cache.entries, &entry->link);
    user->used[RESOURCE_CACHE_BYTES] += size;
    user->cache.count++;
    return entry;
}

static void cache_evict(Cache *cache, User *user) {
    list_for_each(Entry, entry, &user->cache.entries, link) {
        if (user->used[RESOURCE_CACHE_BYTES] <= quota_limit(user->core, RESOURCE_CACHE_BYTES))
            break;
        entry_remove(entry);
    }
    list_for_each(Entry, entry, &cache->in_memory, memory_link) {
        if (cache->memory_bytes <= user->core->config.memory_cache &&
            cache->memory_count <= IN_MEMORY_MAX)
            break;
        if (entry->on_disk)
            entry_unload(entry);
        else
            entry_forget(entry);
    }
}

static void cache_enter(Cache *cache, User *user, const uint8_t key[BUILD_KEY_SIZE], uint64_t size,
                        bool on_disk, int fd) {
    Entry *entry = entry_add(cache, user, key, CACHE_HEADER_SIZE + size, on_disk);
    if (!entry)
        return;
    if (entry->size <= user->core->config.memory_cache &&
        (entry->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0) {
        list_append(&cache->in_memory, &entry->memory_link);
        cache->memory_bytes += entry->size;
        cache->memory_count++;
    } else if (!on_disk) {
        entry_forget(entry);
    }
    cache_evict(cache, user);
}

static void entry_found(void *cache, User *user, const uint8_t key[BUILD_KEY_SIZE], uint64_t size) {
    entry_add(cache, user, key, size, true);
}

void cache_open(Cache *cache, User *user) {
    if (!user->cache.scanned) {
        user->cache.scanned = true;
        disk_scan(&cache->disk, user, entry_found, cache);
    }
    cache_evict(cache, user);
}

static int cache_find_own(Cache *cache, User *owner, const uint8_t key[BUILD_KEY_SIZE],
                          User *asker) {
    cache_open(cache, owner);
    Entry *entry = entry_find(owner, key);
    if (entry && entry->fd >= 0) {
        list_remove(&entry->link);
        list_append(&owner->cache.entries, &entry->link);
        list_remove(&entry->memory_link);
        list_append(&cache->in_memory, &entry->memory_link);
        asker->cache.memory_hits++;
        return fcntl(entry->fd, F_DUPFD_CLOEXEC, 0);
    }
    uint64_t size = 0;
    int fd = disk_read(&cache->disk, owner, key, &size);
    if (fd >= 0) {
        asker->cache.disk_hits++;
        cache_enter(cache, owner, key, size, true, fd);
    } else if (entry) {
        entry_forget(entry);
    }
    return fd;
}

int cache_find(Cache *cache, User *user, const uint8_t key[BUILD_KEY_SIZE]) {
    int fd = cache_find_own(cache, user, key, user);
    return fd >= 0 || user_is_operator(user)
               ? fd
               : cache_find_own(cache, &cache->registry->operator_user, key, user);
}

void cache_store(Cache *cache, User *user, const uint8_t key[BUILD_KEY_SIZE], int fd,
                 Str artifact) {
    if (CACHE_HEADER_SIZE + artifact.size <= quota_limit(user->core, RESOURCE_CACHE_BYTES))
        cache_enter(cache, user, key, artifact.size, disk_write(&cache->disk, user, key, artifact),
                    fd);
}

void cache_clear(Cache *cache, User *user, Pack *report) {
    cache_open(cache, user);
    pack_u64(report, "entries", user->cache.count);
    pack_u64(report, "bytes", user->used[RESOURCE_CACHE_BYTES]);
    list_for_each(Entry, entry, &user->cache.entries, link)
        entry_remove(entry);
}
