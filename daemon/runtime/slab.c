#include "daemon/runtime/slab.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <sys/mman.h>

#include "daemon/common/memfile.h"
#include "daemon/runtime/reclaim.h"
#include "daemon/runtime/runtime.h"

#define UNUSED_NS (2 * NS_PER_S)
#define ADDRESS_BLOCK (32 * MIB)
#define HOST_PILE_BYTES (128 * MIB)
enum { HOST_PILE_COUNT = 128 };

static void slab_tell(PacketType type, const Slab *slab, uint64_t client) {
    uplink_send(&(Packet){.type = type, .slab = slab->id, .client = client}, -1);
}

static void slab_set_holder(Slab *slab, uint64_t client) {
    if (slab->holder == client)
        return;
    if (slab->holder)
        slab_tell(PACKET_SLAB_UNHOLD, slab, slab->holder);
    if (client)
        slab_tell(PACKET_SLAB_HOLD, slab, client);
    slab->holder = client;
}

static void *slab_pointer(const Slab *slab) {
    return (void *)(uintptr_t)slab->address; // NOLINT(performance-no-int-to-ptr)
}

static void host_cover(const Slab *slab) {
    (void)mmap(slab_pointer(slab), slab->size, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

static bool host_map(const Slab *slab, int fd, Error *error) {
    bool mapped = mmap(slab_pointer(slab), slab->size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
    if (!mapped && (errno == EACCES || errno == EPERM))
        error_set(error, ERR_BAD_ARGUMENT, "the memfd is not writable");
    else if (!mapped)
        error_set_errno(error, "map host memory");
    else if (device_pin(slab_pointer(slab), slab->size, error))
        return true;
    host_cover(slab);
    return false;
}

static CUmemLocation device_location(const Task *task) {
    return (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, task_device(task)->handle};
}

/* The mapping keeps the memory alive, so the handle is released either way. */
static bool device_map(Task *task, const Slab *slab, CUmemGenericAllocationHandle memory,
                       Error *error) {
    CUmemAccessDesc access = {device_location(task), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = cu.cuMemMap(slab->address, slab->size, 0, memory, 0);
    if (!result && (result = cu.cuMemSetAccess(slab->address, slab->size, &access, 1)))
        cu.cuMemUnmap(slab->address, slab->size);
    cu.cuMemRelease(memory);
    return device_check(result, "map device memory", error);
}

static bool device_import(Task *task, const Slab *slab, int fd, Error *error) {
    CUmemGenericAllocationHandle memory = 0;
    void *descriptor = (void *)(intptr_t)fd; // NOLINT(performance-no-int-to-ptr)
    return device_check(cu.cuMemImportFromShareableHandle(&memory, descriptor,
                                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
                        "import device memory", error) &&
           device_map(task, slab, memory, error);
}

static bool device_create(Task *task, uint64_t size, CUmemGenericAllocationHandle *memory, int *fd,
                          Error *error) {
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = device_location(task),
    };
    for (unsigned attempt = 0;
         !device_check(cu.cuMemCreate(memory, size, &properties, 0), "allocate memory", error);)
        if (!reclaim_memory(task, &attempt, error))
            return false;
    if (device_check(cu.cuMemExportToShareableHandle(fd, *memory,
                                                     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
                     "export device memory", error))
        return true;
    cu.cuMemRelease(*memory);
    return false;
}

/* Hands the memory, and with it the charge, to the supervisor, which answers with the address. */
static bool slab_register(Task *task, Slab *slab, int fd, Charge *charge, Error *error) {
    for (unsigned attempt = 0;;) {
        Packet packet = {.type = PACKET_SLAB_ADD, .size = slab->size, .flag = slab->host};
        if (uplink_call(task, &packet, fd, NULL, error)) {
            slab->id = packet.slab;
            slab->address = packet.address;
            charge->amount = 0;
            return true;
        }
        if (!reclaim_memory(task, &attempt, error))
            return false;
    }
}

static bool slab_fill(Task *task, Slab *slab, int given_fd, Error *error) {
    CLEANUP(charge_refund) Charge charge = {0};
    CLEANUP(fd_close) int fd = -1;
    if (!charge_resize(task, &charge, slab->host ? RESOURCE_PINNED_MEMORY : RESOURCE_DEVICE_MEMORY,
                       slab->size, error))
        return false;
    if (slab->host) {
        if (given_fd < 0 && (given_fd = fd = memfile_create("kiln-host", slab->size, error)) < 0)
            return false;
        return slab_register(task, slab, given_fd, &charge, error) &&
               host_map(slab, given_fd, error);
    }
    CUmemGenericAllocationHandle memory = 0;
    if (!device_create(task, slab->size, &memory, &fd, error))
        return false;
    if (slab_register(task, slab, fd, &charge, error))
        return device_map(task, slab, memory, error);
    cu.cuMemRelease(memory);
    return false;
}

static int slab_compare(const void *left, const void *right) {
    uint64_t a = ((const Slab *)left)->id;
    uint64_t b = ((const Slab *)right)->id;
    return (a > b) - (a < b);
}

static void slab_unmap(const Slab *slab) {
    if (slab->host) {
        cu.cuMemHostUnregister(slab_pointer(slab));
        host_cover(slab);
    } else {
        cu.cuMemUnmap(slab->address, slab->size);
    }
}

static void slab_set_aside(Slabs *slabs, Slab *slab) {
    slab->released_at = now_ns();
    list_prepend(&slabs->unused, &slab->link);
    slabs->unused_hosts += slab->host;
    slabs->unused_host_bytes += slab->host ? slab->size : 0;
}

static void slab_take_back(Slabs *slabs, Slab *slab) {
    list_remove(&slab->link);
    slabs->unused_hosts -= slab->host;
    slabs->unused_host_bytes -= slab->host ? slab->size : 0;
}

static bool slab_list(Slabs *slabs, Slab *slab) {
    slab->users = 1;
    list_init(&slab->heap_link);
    list_init(&slab->link);
    pthread_mutex_lock(&slabs->lock);
    bool listed = tsearch(slab, &slabs->by_id, slab_compare);
    pthread_mutex_unlock(&slabs->lock);
    return listed;
}

/* Lists a slab that was just mapped, or disposes of one that could not be mapped or listed. */
static bool slab_enter(Task *task, const Slab *draft, bool mapped, Slab *space, Slab **slab,
                       Error *error) {
    if (mapped) {
        *space = *draft;
        if (slab_list(&task->runtime->slabs, space)) {
            *slab = space;
            return true;
        }
        slab_unmap(draft);
        (void)fail_memory(error);
    }
    if (draft->id)
        slab_tell(PACKET_SLAB_DROP, draft, 0);
    free(space);
    return false;
}

static bool slab_create(Task *task, uint64_t size, bool host, int fd, Slab **slab, Error *error) {
    if (size > ARENA_SIZE / 2)
        return fail(error, ERR_OUT_OF_MEMORY, "%" PRIu64 " bytes are more than any device has",
                    size);
    Slab draft = {.size = round_up(size, host ? (uint64_t)getpagesize() : SLAB_ALIGNMENT),
                  .host = host};
    Slab *space = malloc(sizeof *space);
    return slab_enter(task, &draft, space ? slab_fill(task, &draft, fd, error) : fail_memory(error),
                      space, slab, error);
}

static void slab_use(Task *task, Slab *slab) {
    if (slab->users++ == 0)
        slab_take_back(&task->runtime->slabs, slab);
}

static Slab *unused_take(Task *task, uint64_t client, uint64_t size, const Stream *stream) {
    Slab *found = NULL;
    pthread_mutex_lock(&task->runtime->slabs.lock);
    list_for_each(Slab, slab, &task->runtime->slabs.unused, link) {
        if (slab->shared || (slab->lent && (!client || slab->holder != client)) ||
            slab->size < size || slab->size - size > size / 4 ||
            (slab->fence.stream != stream && !fence_passed(slab->fence)))
            continue;
        if (!found || slab->holder == client)
            found = slab;
        if (slab->holder == client)
            break;
    }
    if (found)
        slab_use(task, found);
    pthread_mutex_unlock(&task->runtime->slabs.lock);
    return found;
}

bool slab_acquire(uint64_t client, uint64_t size, Stream *stream, Slab **slab, Error *error) {
    Task *task = stream_task(stream);
    *slab = unused_take(task, client, round_up(min_u64(size, ARENA_SIZE), SLAB_ALIGNMENT), stream);
    if (!*slab && !slab_create(task, size, false, -1, slab, error))
        return false;
    slab_set_holder(*slab, client);
    return true;
}

bool slab_create_shared(Task *task, uint64_t size, bool host, int fd, Slab **slab, Error *error) {
    if (!slab_create(task, size, host, fd, slab, error))
        return false;
    slab_share(task, *slab);
    slab_tell(PACKET_SLAB_HOLD, *slab, task->owner);
    return true;
}

void slab_share(Task *task, Slab *slab) {
    pthread_mutex_lock(&task->runtime->slabs.lock);
    slab->shared = true;
    slab->holder = 0;
    pthread_mutex_unlock(&task->runtime->slabs.lock);
}

static Slab *slab_find(Task *task, uint64_t id) {
    Slab **found = tfind(&(Slab){.id = id}, &task->runtime->slabs.by_id, slab_compare);
    return found ? *found : NULL;
}

Slab *slab_of_heap(Task *task, uint64_t id, const struct Heap *heap) {
    pthread_mutex_lock(&task->runtime->slabs.lock);
    Slab *slab = slab_find(task, id);
    bool owned = slab && atomic_load(&slab->heap) == heap;
    pthread_mutex_unlock(&task->runtime->slabs.lock);
    return owned ? slab : NULL;
}

static bool fail_taken(uint64_t address, Error *error) {
    return fail(error, ERR_LIMIT, "address %#" PRIx64 " is taken in this worker", address);
}

static int block_compare(const void *left, const void *right) {
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

static void *block_key(uint64_t address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/*
 * Reserves addresses outside the arena, for good. The driver grants a chosen address only for whole
 * blocks, and a neighbouring buffer may have had the first or the last block reserved already.
 */
static bool addresses_reserve(Slabs *slabs, uint64_t address, uint64_t size, Error *error) {
    uint64_t start = address / ADDRESS_BLOCK * ADDRESS_BLOCK;
    uint64_t end = round_up(address + size, ADDRESS_BLOCK);
    while (start < end && tfind(block_key(start), &slabs->blocks, block_compare))
        start += ADDRESS_BLOCK;
    while (start < end && tfind(block_key(end - ADDRESS_BLOCK), &slabs->blocks, block_compare))
        end -= ADDRESS_BLOCK;
    CUdeviceptr reserved = start;
    if (start < end &&
        !device_check(cu.cuMemAddressReserve(&reserved, end - start, SLAB_ALIGNMENT, start, 0),
                      "reserve addresses", error))
        return false;
    if (reserved != start) {
        cu.cuMemAddressFree(reserved, end - start);
        return fail_taken(address, error);
    }
    for (; start < end; start += ADDRESS_BLOCK)
        if (!tsearch(block_key(start), &slabs->blocks, block_compare))
            return fail_memory(error);
    return true;
}

static bool device_import_at(Task *task, Slab *slab, uint64_t address, int fd, Error *error) {
    slab->address = address;
    return addresses_reserve(&task->runtime->slabs, address, slab->size, error) &&
           (device_import(task, slab, fd, error) ||
            (error->code == ERR_BAD_ARGUMENT && fail_taken(address, error)));
}

/* An `address` of 0 stands for the slab's own. */
static bool slab_import(Task *task, uint64_t id, bool shared, uint64_t address, Slab **slab,
                        Error *error) {
    CLEANUP(fd_close) int fd = -1;
    Packet packet = {.type = PACKET_SLAB_FETCH, .slab = id};
    Slab *space = malloc(sizeof *space);
    bool mapped = space ? uplink_call(task, &packet, -1, &fd, error) : fail_memory(error);
    Slab draft = {.id = id, .address = packet.address, .size = packet.size, .host = packet.flag};
    draft.shared = shared;
    mapped = mapped && (draft.host ? host_map(&draft, fd, error)
                        : address  ? device_import_at(task, &draft, address, fd, error)
                                   : device_import(task, &draft, fd, error));
    return slab_enter(task, &draft, mapped, space, slab, error);
}

static bool slab_open_anywhere(Task *task, uint64_t id, bool shared, uint64_t address, Slab **slab,
                               Error *error) {
    task_flush(task);
    pthread_mutex_lock(&task->runtime->slabs.mapping);
    pthread_mutex_lock(&task->runtime->slabs.lock);
    *slab = slab_find(task, id);
    bool taken = *slab && (*slab)->users && !((*slab)->shared && shared);
    if (*slab && !(*slab)->users)
        (*slab)->shared = shared;
    if (*slab && !taken)
        slab_use(task, *slab);
    pthread_mutex_unlock(&task->runtime->slabs.lock);
    bool opened = taken ? fail(error, ERR_INTERNAL, "slab %" PRIu64 " is already in use", id)
                        : *slab || slab_import(task, id, shared, address, slab, error);
    pthread_mutex_unlock(&task->runtime->slabs.mapping);
    if (opened) {
        if (!task->moving)
            slab_tell(PACKET_SLAB_HOLD, *slab, task->owner);
        if (!(*slab)->shared)
            (*slab)->holder = task->owner;
    }
    return opened;
}

bool slab_open(Task *task, uint64_t id, bool shared, Slab **slab, Error *error) {
    return slab_open_anywhere(task, id, shared, 0, slab, error);
}

bool slab_open_at(Task *task, uint64_t id, uint64_t address, Slab **slab, Error *error) {
    if (!slab_open_anywhere(task, id, true, address, slab, error))
        return false;
    if ((*slab)->address == address)
        return true;
    slab_release(task, *slab, NULL);
    return fail_taken(address, error);
}

void slab_release(Task *task, Slab *slab, Stream *stream) {
    if (!slab)
        return;
    if (slab->shared && !task->moving)
        slab_tell(PACKET_SLAB_UNHOLD, slab, task->owner);
    pthread_mutex_lock(&task->runtime->slabs.lock);
    slab->fence = stream_fence(stream);
    if (--slab->users == 0)
        slab_set_aside(&task->runtime->slabs, slab);
    pthread_mutex_unlock(&task->runtime->slabs.lock);
}

int slab_export(Task *task, const Slab *slab, Error *error) {
    int fd = -1;
    if (!uplink_call(task, &(Packet){.type = PACKET_SLAB_FETCH, .slab = slab->id}, -1, &fd, error))
        fd_close(&fd);
    return fd;
}

static void slab_destroy(Slab *slab) {
    slab_unmap(slab);
    slab_set_holder(slab, 0);
    slab_tell(PACKET_SLAB_DROP, slab, 0);
    extents_free(&slab->extents);
    free(slab);
}

static void slabs_destroy(Task *task, bool host, bool all) {
    List taken = LIST_INIT(taken);
    uint64_t now = now_ns();
    pthread_mutex_lock(&task->runtime->slabs.mapping);
    pthread_mutex_lock(&task->runtime->slabs.lock);
    list_for_each(Slab, slab, &task->runtime->slabs.unused, link) {
        bool due = all || slab->shared || slab->released_at + UNUSED_NS < now;
        if (slab->host == host && due && fence_passed(slab->fence)) {
            slab_take_back(&task->runtime->slabs, slab);
            tdelete(slab, &task->runtime->slabs.by_id, slab_compare);
            list_append(&taken, &slab->link);
        }
    }
    pthread_mutex_unlock(&task->runtime->slabs.lock);
    list_for_each(Slab, slab, &taken, link)
        slab_destroy(slab);
    pthread_mutex_unlock(&task->runtime->slabs.mapping);
}

static bool hosts_have_piled_up(const Slabs *slabs) {
    return slabs->unused_hosts >= HOST_PILE_COUNT || slabs->unused_host_bytes >= HOST_PILE_BYTES;
}

bool slabs_are_congested(Task *task) {
    Runtime *runtime = task->runtime;
    if (hosts_have_piled_up(&runtime->slabs) && !gate_is_blocked(&runtime->gate))
        slabs_collect(task, false, false);
    return hosts_have_piled_up(&runtime->slabs) && gate_is_blocked(&runtime->gate);
}

void slabs_disown(Task *task) {
    Slabs *slabs = &task->runtime->slabs;
    pthread_mutex_lock(&slabs->lock);
    list_for_each(Slab, slab, &slabs->unused, link)
        if (slab->holder == task->owner)
            slab_set_holder(slab, 0);
    pthread_mutex_unlock(&slabs->lock);
}

void slabs_collect(Task *task, bool all, bool urgent) {
    unsigned hosts = 0;
    Fence pending = {0};
    task_flush(task);
    pthread_mutex_lock(&task->runtime->slabs.lock);
    list_for_each(Slab, slab, &task->runtime->slabs.unused, link) {
        hosts += slab->host;
        if (!fence_passed(slab->fence))
            pending = slab->fence;
    }
    pthread_mutex_unlock(&task->runtime->slabs.lock);
    Error ignored;
    if (urgent)
        fence_wait(task, pending, &ignored);
    slabs_destroy(task, false, all);
    if (hosts && (urgent ? gate_acquire_here(task, &ignored)
                         : gate_try_acquire(task, hosts_have_piled_up(&task->runtime->slabs)))) {
        slabs_destroy(task, true, true);
        gate_release(task);
    }
}
