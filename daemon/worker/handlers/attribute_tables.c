/* For each kind of object: its attributes, and the driver calls that read and set them. */
#include "daemon/worker/handlers/attributes.h"

#include "daemon/worker/objects/pool.h"
#include "daemon/worker/process/coredump.h"

#define OFFERED(entry, feature) device_require(cu.entry, feature, error)

static bool attribute_read_check(CUresult result, Error *error) {
    return device_check(result, "read it", error);
}

static bool attribute_set_check(CUresult result, Error *error) {
    if (result == CUDA_ERROR_NOT_PERMITTED)
        return fail(error, ERR_BAD_ARGUMENT, "the driver does not permit changing it now");
    return device_check(result, "set it to that value", error);
}

static const Attribute device_attributes[] = {
#include "device_attributes.inc" /* made from cuda.h */
};

static bool device_get(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                       Error *error) {
    return attribute_read_check(
        cu.cuDeviceGetAttribute(&value->integer, attribute->key, subject->device->handle), error);
}

#define FUNCTION(name, NAME, access) \
    { name, CU_FUNC_ATTRIBUTE_##NAME, VALUE_INT, ACCESS_##access }
static const Attribute function_attributes[] = {
    FUNCTION("max_threads_per_block", MAX_THREADS_PER_BLOCK, READ),
    FUNCTION("shared_size_bytes", SHARED_SIZE_BYTES, READ),
    FUNCTION("const_size_bytes", CONST_SIZE_BYTES, READ),
    FUNCTION("local_size_bytes", LOCAL_SIZE_BYTES, READ),
    FUNCTION("num_regs", NUM_REGS, READ),
    FUNCTION("ptx_version", PTX_VERSION, READ),
    FUNCTION("binary_version", BINARY_VERSION, READ),
    FUNCTION("cache_mode_ca", CACHE_MODE_CA, READ),
    FUNCTION("max_dynamic_shared_size_bytes", MAX_DYNAMIC_SHARED_SIZE_BYTES, SET),
    FUNCTION("preferred_shared_memory_carveout", PREFERRED_SHARED_MEMORY_CARVEOUT, SET),
    FUNCTION("cluster_size_must_be_set", CLUSTER_SIZE_MUST_BE_SET, READ),
    FUNCTION("required_cluster_width", REQUIRED_CLUSTER_WIDTH, SET),
    FUNCTION("required_cluster_height", REQUIRED_CLUSTER_HEIGHT, SET),
    FUNCTION("required_cluster_depth", REQUIRED_CLUSTER_DEPTH, SET),
    FUNCTION("non_portable_cluster_size_allowed", NON_PORTABLE_CLUSTER_SIZE_ALLOWED, SET),
    FUNCTION("cluster_scheduling_policy_preference", CLUSTER_SCHEDULING_POLICY_PREFERENCE, SET),
};

static bool function_get(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                         Error *error) {
    return attribute_read_check(
        cu.cuFuncGetAttribute(&value->integer, attribute->key, subject->kernel->function), error);
}

static bool function_set(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                         Error *error) {
    Kernel *kernel = subject->kernel;
    /* A later launch that needs more must opt in again. */
    if (attribute->key == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        atomic_store(&kernel->shared_raised, false);
    return attribute_set_check(
        cu.cuFuncSetAttribute(kernel->function, attribute->key, value->integer), error);
}

#define POINTER(name, NAME, type, access) \
    { name, CU_POINTER_ATTRIBUTE_##NAME, VALUE_##type, ACCESS_##access }
static const Attribute pointer_attributes[] = {
    POINTER("context", CONTEXT, U64, NONE),
    POINTER("memory_type", MEMORY_TYPE, INT, READ),
    POINTER("device_pointer", DEVICE_POINTER, U64, READ),
    POINTER("host_pointer", HOST_POINTER, U64, READ),
    POINTER("p2p_tokens", P2P_TOKENS, U64, NONE),
    POINTER("sync_memops", SYNC_MEMOPS, BOOL, SET),
    POINTER("buffer_id", BUFFER_ID, U64, READ),
    POINTER("is_managed", IS_MANAGED, BOOL, READ),
    POINTER("device_ordinal", DEVICE_ORDINAL, INT, READ),
    POINTER("is_legacy_cuda_ipc_capable", IS_LEGACY_CUDA_IPC_CAPABLE, BOOL, READ),
    POINTER("range_start_addr", RANGE_START_ADDR, U64, READ),
    POINTER("range_size", RANGE_SIZE, U64, READ),
    POINTER("mapped", MAPPED, BOOL, READ),
    POINTER("allowed_handle_types", ALLOWED_HANDLE_TYPES, U64, READ),
    POINTER("is_gpu_direct_rdma_capable", IS_GPU_DIRECT_RDMA_CAPABLE, BOOL, READ),
    POINTER("access_flags", ACCESS_FLAGS, INT, READ),
    POINTER("mempool_handle", MEMPOOL_HANDLE, U64, NONE),
    POINTER("mapping_size", MAPPING_SIZE, U64, READ),
    POINTER("mapping_base_addr", MAPPING_BASE_ADDR, U64, READ),
    POINTER("memory_block_id", MEMORY_BLOCK_ID, U64, READ),
    POINTER("is_hw_decompress_capable", IS_HW_DECOMPRESS_CAPABLE, BOOL, READ),
};

/* A flag belongs to the whole slab, which other clients use now or later. */
static bool pointer_select(Client *client, Subject *subject, Error *error) {
    (void)client;
    (void)error;
    subject->own = subject->buffer->kind == BUFFER_POOL || subject->buffer->kind == BUFFER_MANAGED;
    return true;
}

/* Where the driver would describe the slab, the answer is the buffer's own. */
static bool pointer_get(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                        Error *error) {
    const Buffer *buffer = subject->buffer;
    if (buffer->kind == BUFFER_POOL && attribute->key == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
        value->u64 = buffer->sync_memops;
        return true;
    }
    switch (attribute->key) {
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        value->u64 = buffer->address;
        return true;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        value->u64 = buffer->size;
        return true;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        value->u64 = subject->handle;
        return true;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        if (buffer->exportable && buffer->kind == BUFFER_DEVICE)
            value->u64 = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        return true;
    default:
        return OFFERED(cuPointerGetAttribute, "pointer attributes") &&
               attribute_read_check(
                   cu.cuPointerGetAttribute(value, attribute->key, subject->address), error);
    }
}

static bool pointer_set(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                        Error *error) {
    /* A slab takes no flag. This one asks for ordered copies, which all of kiln's are. */
    if (subject->buffer->kind == BUFFER_POOL) {
        subject->buffer->sync_memops = value->integer;
        return true;
    }
    return OFFERED(cuPointerSetAttribute, "pointer attributes") &&
           attribute_set_check(cu.cuPointerSetAttribute(value, attribute->key, subject->address),
                               error);
}

#define POOL(name, NAME, type, access) \
    { name, CU_MEMPOOL_ATTR_##NAME, VALUE_##type, ACCESS_##access }
static const Attribute pool_attributes[] = {
    POOL("reuse_follow_event_dependencies", REUSE_FOLLOW_EVENT_DEPENDENCIES, BOOL, SET),
    POOL("reuse_allow_opportunistic", REUSE_ALLOW_OPPORTUNISTIC, BOOL, SET),
    POOL("reuse_allow_internal_dependencies", REUSE_ALLOW_INTERNAL_DEPENDENCIES, BOOL, SET),
    POOL("release_threshold", RELEASE_THRESHOLD, U64, SET),
    POOL("reserved_mem_current", RESERVED_MEM_CURRENT, U64, READ),
    POOL("reserved_mem_high", RESERVED_MEM_HIGH, U64, SET),
    POOL("used_mem_current", USED_MEM_CURRENT, U64, READ),
    POOL("used_mem_high", USED_MEM_HIGH, U64, SET),
};

static bool pool_select(Client *client, Subject *subject, Error *error) {
    (void)error;
    subject->own = true;
    subject->pool = &client->pool;
    return true;
}

static bool pool_get(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                     Error *error) {
    (void)error;
    value->u64 = subject->pool->attributes[attribute->key];
    return true;
}

static bool pool_set(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                     Error *error) {
    return pool_set_attribute(subject->pool, attribute->key, value->u64, error);
}

#define RANGE(name, NAME, type) \
    { name, CU_MEM_RANGE_ATTRIBUTE_##NAME, VALUE_##type, ACCESS_READ }
static const Attribute range_attributes[] = {
    RANGE("read_mostly", READ_MOSTLY, BOOL),
    RANGE("preferred_location", PREFERRED_LOCATION, INT),
    RANGE("accessed_by", ACCESSED_BY, DEVICES),
    RANGE("last_prefetch_location", LAST_PREFETCH_LOCATION, INT),
    RANGE("preferred_location_type", PREFERRED_LOCATION_TYPE, INT),
    RANGE("preferred_location_id", PREFERRED_LOCATION_ID, INT),
    RANGE("last_prefetch_location_type", LAST_PREFETCH_LOCATION_TYPE, INT),
    RANGE("last_prefetch_location_id", LAST_PREFETCH_LOCATION_ID, INT),
};

static bool range_select(Client *client, Subject *subject, Error *error) {
    (void)client;
    if (subject->buffer->kind == BUFFER_MANAGED && !subject->buffer->managed)
        return fail(
            error, ERR_UNSUPPORTED,
            "the buffer has moved to another worker with its client, and now stays on the device");
    return subject->buffer->kind == BUFFER_MANAGED ||
           fail(error, ERR_BAD_ARGUMENT, "object 'range' needs a managed buffer");
}

static bool range_get(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                      Error *error) {
    size_t size = attribute->type == VALUE_DEVICES ? sizeof value->devices : sizeof value->integer;
    return OFFERED(cuMemRangeGetAttribute, "range attributes") &&
           attribute_read_check(cu.cuMemRangeGetAttribute(value, size, attribute->key,
                                                          subject->address, subject->size),
                                error);
}

#define GRAPH(name, NAME, access) \
    { name, CU_GRAPH_MEM_ATTR_##NAME, VALUE_U64, ACCESS_##access }
static const Attribute graph_attributes[] = {
    GRAPH("used_mem_current", USED_MEM_CURRENT, READ),
    GRAPH("used_mem_high", USED_MEM_HIGH, SET),
    GRAPH("reserved_mem_current", RESERVED_MEM_CURRENT, READ),
    GRAPH("reserved_mem_high", RESERVED_MEM_HIGH, SET),
};

static bool graph_get(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                      Error *error) {
    return OFFERED(cuDeviceGetGraphMemAttribute, "graph memory") &&
           attribute_read_check(
               cu.cuDeviceGetGraphMemAttribute(subject->device->handle, attribute->key, value),
               error);
}

static bool graph_set(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                      Error *error) {
    return OFFERED(cuDeviceSetGraphMemAttribute, "graph memory") &&
           attribute_set_check(
               cu.cuDeviceSetGraphMemAttribute(subject->device->handle, attribute->key, value),
               error);
}

#define COREDUMP(name, NAME, type, access) \
    { name, CU_COREDUMP_##NAME, VALUE_##type, ACCESS_##access }
static const Attribute coredump_attributes[] = {
    COREDUMP("enable_on_exception", ENABLE_ON_EXCEPTION, BOOL, SET),
    COREDUMP("trigger_host", TRIGGER_HOST, BOOL, OPERATOR),
    COREDUMP("lightweight", LIGHTWEIGHT, BOOL, SET),
    COREDUMP("enable_user_trigger", ENABLE_USER_TRIGGER, BOOL, OPERATOR),
    COREDUMP("file", FILE, TEXT, OPERATOR),
    COREDUMP("pipe", PIPE, TEXT, OPERATOR),
    COREDUMP("generation_flags", GENERATION_FLAGS, INT, SET),
};

static bool coredump_get(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                         Error *error) {
    (void)subject;
    return coredump_read(attribute->key, value, sizeof *value, error);
}

static bool coredump_set(const Subject *subject, const Attribute *attribute, AttributeValue *value,
                         Error *error) {
    if (attribute->key != CU_COREDUMP_ENABLE_ON_EXCEPTION)
        return coredump_write(attribute->key, value, error);
    return !value->integer == !subject->device->dump_file ||
           fail(error, ERR_DENIED,
                "the driver settles it when a context is made; connect %s `coredump`",
                value->integer ? "with" : "without");
}

#define TABLE(attributes) attributes, COUNT_OF(attributes)
const AttributeObject attribute_objects[ATTRIBUTE_OBJECT_COUNT] = {
    {"device", TABLE(device_attributes), .get = device_get},
    {"function", TABLE(function_attributes), .takes_kernel = true, .get = function_get,
     .set = function_set},
    {"pointer", TABLE(pointer_attributes), .takes_buffer = true, .select = pointer_select,
     .get = pointer_get, .set = pointer_set},
    {"pool", TABLE(pool_attributes), .select = pool_select, .get = pool_get, .set = pool_set},
    {"range", TABLE(range_attributes), .takes_buffer = true, .takes_size = true,
     .select = range_select, .get = range_get},
    {"graph_memory", TABLE(graph_attributes), .get = graph_get, .set = graph_set},
    {"coredump", TABLE(coredump_attributes), .get = coredump_get, .set = coredump_set},
};
