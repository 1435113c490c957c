#include "daemon/supervisor/cache/cache.h"

#include <fcntl.h>
#include <search.h>

#include "daemon/supervisor/cache/disk.h"
#include "daemon/supervisor/cache/entry.h"

enum { IN_MEMORY_MAX = 128 }; /* each is a descriptor */

typedef struct {
    uint8_t key[BUILD_KEY_SIZE]; /* first, so that a key can stand for an entry in the tree */
    User *user;
    uint64_t size; /* of its file */
    bool on_disk;
    int fd; /* -1 unless it is in memory */
    List link, memory_link;
} Entry;

static List in_memory = LIST_INIT(in_memory); /* the least recently used first */
static uint64_t memory_bytes, memory_count;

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
    memory_bytes -= entry->size;
    memory_count--;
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
    disk_remove(entry->user, entry->key);
    entry_forget(entry);
}

static Entry *entry_add(User *user, const uint8_t key[BUILD_KEY_SIZE], uint64_t size,
                        bool on_disk) {
    Entry *entry = entry_find(user, key);
    if (entry)
        entry_forget(entry);
    if (!(entry = malloc(sizeof *entry)))
        return NULL;
    *entry = (Entry){.user = user, .size = size, .on_disk = on_disk, .fd = -1};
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

static void cache_evict(User *user) {
    list_for_each(Entry, entry, &user->cache.entries, link) {
        if (user->used[RESOURCE_CACHE_BYTES] <= quota_limit(RESOURCE_CACHE_BYTES))
            break;
        entry_remove(entry);
    }
    list_for_each(Entry, entry, &in_memory, memory_link) {
        if (memory_bytes <= kilnd.config.memory_cache && memory_count <= IN_MEMORY_MAX)
            break;
        if (entry->on_disk)
            entry_unload(entry);
        else
            entry_forget(entry);
    }
}

static void cache_enter(User *user, const uint8_t key[BUILD_KEY_SIZE], uint64_t size, bool on_disk,
                        int fd) {
    Entry *entry = entry_add(user, key, CACHE_HEADER_SIZE + size, on_disk);
    if (!entry)
        return;
    if (entry->size <= kilnd.config.memory_cache &&
        (entry->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0) {
        list_append(&in_memory, &entry->memory_link);
        memory_bytes += entry->size;
        memory_count++;
    } else if (!on_disk) {
        entry_forget(entry);
    }
    cache_evict(user);
}

static void entry_found(User *user, const uint8_t key[BUILD_KEY_SIZE], uint64_t size) {
    entry_add(user, key, size, true);
}

void cache_open(User *user) {
    if (!user->cache.scanned) {
        user->cache.scanned = true;
        disk_scan(user, entry_found);
    }
    cache_evict(user);
}

static int cache_find_own(User *owner, const uint8_t key[BUILD_KEY_SIZE], User *asker) {
    cache_open(owner);
    Entry *entry = entry_find(owner, key);
    if (entry && entry->fd >= 0) {
        list_remove(&entry->link);
        list_append(&owner->cache.entries, &entry->link);
        list_remove(&entry->memory_link);
        list_append(&in_memory, &entry->memory_link);
        asker->cache.memory_hits++;
        return fcntl(entry->fd, F_DUPFD_CLOEXEC, 0);
    }
    uint64_t size = 0;
    int fd = disk_read(owner, key, &size);
    if (fd >= 0) {
        asker->cache.disk_hits++;
        cache_enter(owner, key, size, true, fd);
    } else if (entry) {
        entry_forget(entry);
    }
    return fd;
}

int cache_find(User *user, const uint8_t key[BUILD_KEY_SIZE]) {
    int fd = cache_find_own(user, key, user);
    return fd >= 0 || user == user_operator() ? fd : cache_find_own(user_operator(), key, user);
}

void cache_store(User *user, const uint8_t key[BUILD_KEY_SIZE], int fd, Str artifact) {
    if (CACHE_HEADER_SIZE + artifact.size <= quota_limit(RESOURCE_CACHE_BYTES))
        cache_enter(user, key, artifact.size, disk_write(user, key, artifact), fd);
}

void cache_clear(User *user, Pack *report) {
    cache_open(user);
    pack_u64(report, "entries", user->cache.count);
    pack_u64(report, "bytes", user->used[RESOURCE_CACHE_BYTES]);
    list_for_each(Entry, entry, &user->cache.entries, link)
        entry_remove(entry);
}
