#include "daemon/supervisor/registry/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "daemon/common/memfile.h"
#include "daemon/supervisor/log.h"

/* Names a descriptor whose text lists the others, with a line "NAME FD STORED" for each. */
#define HANDOVER_VARIABLE "KILND_HANDOVER"

enum {
    NAME_SIZE = 16,
    NAME_BASE = 36, /* systemd passes all names in one variable, of at most 128 KiB */
    /* Places in systemd's store that slabs and sessions leave to the journal and the boards. */
    CAPACITY_RESERVE = 256,
};

static void kept_name(const Kept *kept, char name[NAME_SIZE]) {
    size_t size = 2;
    for (uint64_t rest = kept->id; (rest /= NAME_BASE);)
        size++;
    name[0] = (char)kept->kind;
    name[size] = '\0';
    for (uint64_t rest = kept->id; --size; rest /= NAME_BASE)
        name[size] = "0123456789abcdefghijklmnopqrstuvwxyz"[rest % NAME_BASE];
}

static Kept kept_from_name(const char *name, int fd, bool stored) {
    Kept kept = {.kind = (KeptKind)name[0], .fd = fd, .stored = stored};
    char canonical[NAME_SIZE] = "";
    if (name[0] && strchr("JSTCRBL", name[0])) {
        kept.id = strtoull(name + 1, NULL, NAME_BASE);
        kept_name(&kept, canonical);
    }
    return name[0] && !strcmp(name, canonical) ? kept : (Kept){.kind = KEPT_ACTIVATION, .fd = fd};
}

static int kept_compare(const void *left, const void *right) {
    const Kept *a = left;
    const Kept *b = right;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : (a->id > b->id) - (a->id < b->id);
}

static bool inherit_from_systemd(Store *store, Error *error) {
    char **names = NULL;
    int count = sd_listen_fds_with_names(1, &names);
    if (count <= 0)
        return count == 0 ||
               fail(error, ERR_INTERNAL, "cannot take systemd's descriptors: %s", strerror(-count));
    store->inherited = calloc((size_t)count, sizeof *store->inherited);
    for (int i = 0; i < count; i++) {
        if (store->inherited)
            store->inherited[store->inherited_count++] =
                kept_from_name(names[i], SD_LISTEN_FDS_START + i, true);
        free(names[i]);
    }
    free((void *)names);
    return store->inherited || fail_memory(error);
}

static bool inherit_from_exec(Store *store, int list_fd, Error *error) {
    CLEANUP(fd_close) int fd = list_fd;
    CLEANUP(memfile_unmap) Str bytes = {0};
    if (!memfile_map(fd, SIZE_MAX, &bytes, error))
        return fail_within(error, "$" HANDOVER_VARIABLE);
    CLEANUP(pointer_free) char *text = strndup(bytes.size ? bytes.data : "", bytes.size);
    size_t lines = 0;
    for (size_t i = 0; i < bytes.size; i++)
        lines += bytes.data[i] == '\n';
    if (!text || !(store->inherited = calloc(lines + 1, sizeof *store->inherited)))
        return fail_memory(error);
    for (char *rest = text; store->inherited_count < lines && rest;) {
        const char *name = strsep(&rest, " ");
        if (!rest)
            break;
        int number = (int)strtol(rest, &rest, 10);
        bool stored = strtol(rest, &rest, 10);
        rest += *rest == '\n';
        if (fcntl(number, F_SETFD, FD_CLOEXEC) == 0)
            store->inherited[store->inherited_count++] = kept_from_name(name, number, stored);
    }
    return true;
}

bool store_open(Store *store, Error *error) {
    *store = (Store){0};
    list_init(&store->kept);
    const char *capacity = getenv("FDSTORE");
    if (capacity && getenv("NOTIFY_SOCKET"))
        store->capacity = strtoull(capacity, NULL, 10);
    const char *handover = getenv(HANDOVER_VARIABLE);
    bool inherited = handover ? inherit_from_exec(store, (int)strtol(handover, NULL, 10), error)
                              : inherit_from_systemd(store, error);
    unsetenv(HANDOVER_VARIABLE);
    if (store->inherited_count)
        qsort(store->inherited, store->inherited_count, sizeof(Kept), kept_compare);
    for (size_t i = 0; i < store->inherited_count; i++)
        store->count += store->inherited[i].stored;
    return inherited;
}

void store_close(Store *store) {
    store->capacity = 0;
}

static bool store_has_room(const Store *store, KeptKind kind) {
    bool essential = kind == KEPT_JOURNAL || kind == KEPT_BOARD || kind == KEPT_LISTENER;
    return store->count + (essential ? 0 : min_u64(CAPACITY_RESERVE, store->capacity / 4)) <
           store->capacity;
}

/* FDPOLL=0, or systemd would drop a descriptor of its own accord. */
static void systemd_add(Store *store, Kept *kept) {
    char name[NAME_SIZE];
    char message[64];
    kept_name(kept, name);
    snprintf(message, sizeof message, "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
    kept->stored = store_has_room(store, kept->kind) &&
                   sd_pid_notify_with_fds(0, 0, message, &kept->fd, 1) > 0;
    store->count += kept->stored;
    if (!kept->stored && !store->overflowed)
        log_line(LEVEL_WARNING,
                 "systemd's descriptor store is full or unreachable, with %" PRIu64
                 " in it; only a restart by SIGUSR2 keeps the newest buffers and sessions",
                 store->count);
    store->overflowed |= !kept->stored;
}

static void systemd_remove(Store *store, const Kept *kept) {
    if (!kept->stored || !store->capacity)
        return;
    char name[NAME_SIZE];
    kept_name(kept, name);
    sd_notifyf(0, "FDSTOREREMOVE=1\nFDNAME=%s", name);
    store->count--;
}

void store_keep(Store *store, Kept *kept, KeptKind kind, uint64_t id, int fd) {
    *kept = (Kept){.kind = kind, .id = id, .fd = fd};
    list_append(&store->kept, &kept->link);
    if (store->capacity && kind != KEPT_ACTIVATION)
        systemd_add(store, kept);
}

void store_drop(Store *store, Kept *kept) {
    if (!kept->kind)
        return;
    systemd_remove(store, kept);
    list_remove(&kept->link);
    *kept = (Kept){0};
}

const Kept *store_inherited(const Store *store, KeptKind kind, size_t *count) {
    const Kept *first = NULL;
    *count = 0;
    for (size_t i = 0; i < store->inherited_count; i++)
        if (store->inherited[i].kind == kind && !(*count)++)
            first = &store->inherited[i];
    return first;
}

int store_take(Store *store, Kept *kept, KeptKind kind, uint64_t id) {
    Kept *found = store->inherited_count
                      ? bsearch(&(Kept){.kind = kind, .id = id}, store->inherited,
                                store->inherited_count, sizeof(Kept), kept_compare)
                      : NULL;
    if (!found || found->fd < 0)
        return -1;
    *kept = *found;
    found->fd = -1;
    list_append(&store->kept, &kept->link);
    return kept->fd;
}

void store_discard_inherited(Store *store) {
    for (size_t i = 0; i < store->inherited_count; i++) {
        if (store->inherited[i].fd >= 0)
            systemd_remove(store, &store->inherited[i]);
        fd_close(&store->inherited[i].fd);
    }
    free(store->inherited);
    store->inherited = NULL;
    store->inherited_count = 0;
}

static int handover_list(const Store *store, Error *error) {
    CLEANUP(pointer_free) char *text = NULL;
    size_t size = 0;
    FILE *list = open_memstream(&text, &size);
    list_for_each(Kept, kept, &store->kept, link) {
        char name[NAME_SIZE];
        kept_name(kept, name);
        if (list)
            fprintf(list, "%s %d %d\n", name, kept->fd, kept->stored);
    }
    if (list && fclose(list) == 0)
        return memfile_from((Str){text, size}, error);
    (void)fail_memory(error);
    return -1;
}

void store_execute(Store *store, const char *path, char **argv, Error *error) {
    CLEANUP(fd_close) int list = handover_list(store, error);
    if (list < 0)
        return;
    char number[16];
    snprintf(number, sizeof number, "%d", list);
    fcntl(list, F_SETFD, 0);
    list_for_each(Kept, kept, &store->kept, link)
        fcntl(kept->fd, F_SETFD, 0);
    if (setenv(HANDOVER_VARIABLE, number, 1) == 0)
        execv(path, argv);
    error_set_errno(error, "execute kilnd");
    unsetenv(HANDOVER_VARIABLE);
    list_for_each(Kept, kept, &store->kept, link)
        fcntl(kept->fd, F_SETFD, FD_CLOEXEC);
}
