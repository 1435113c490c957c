/* `compile`, `link` and `load`: from a request to a build, and from its artifact to a handle. */
#include "daemon/worker/handlers.h"

static Str pair_key(const msgpack_object_kv *pair) {
    Str key = {"", 0};
    Error ignored;
    value_decode(&pair->key, FIELD_BIN, &key, &ignored);
    return key;
}

static int pair_compare(const void *left, const void *right) {
    Str a = pair_key(left);
    Str b = pair_key(right);
    int order = memcmp(a.data, b.data, min_u64(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* The build's bytes are the cache key, so a map's order and an empty field must not matter. */
static void build_add_map(Pack *build, const char *key, Value map) {
    if (!map || !map->via.map.size)
        return;
    qsort(map->via.map.ptr, map->via.map.size, sizeof *map->via.map.ptr, pair_compare);
    pack_object(build, key, map);
}

static void build_add_array(Pack *build, const char *key, msgpack_object_array array) {
    if (array.size)
        pack_object(build, key, &(msgpack_object){MSGPACK_OBJECT_ARRAY, {.array = array}});
}

static bool build_add_symbols(Client *client, Pack *build, Value symbols, Error *error) {
    if (!symbols || !symbols->via.map.size)
        return true;
    pack_map(build, "symbols");
    for (uint32_t i = 0; i < symbols->via.map.size; i++) {
        Str name = pair_key(&symbols->via.map.ptr[i]);
        CUdeviceptr address = 0;
        if (!client_place(client, &symbols->via.map.ptr[i].val, 0, &address, error))
            return fail_within(error, "symbol '%.*s'", STR_ARG(name));
        pack_key(build, name);
        pack_u64(build, NULL, address);
    }
    pack_end(build);
    return true;
}

/* Takes over the artifact. */
static bool module_object_fill(Client *client, Object *object, Artifact *artifact, Error *error) {
    Str key = {(const char *)artifact->key, sizeof artifact->key};
    bool stored = state_put_blob(&client->state, &object->entry, key, artifact->bytes, error);
    if (!stored || !object->entry.loadable) {
        artifact_free(artifact);
        return stored;
    }
    if (module_object_load(client, object, artifact, error))
        return true;
    state_drop_blob(&client->state, &object->entry);
    return false;
}

static bool client_build(Client *client, Pack *build, bool load, bool has_timeout,
                         uint32_t timeout_ms, Pack *result, Error *error) {
    pack_finish(build);
    if (!client_set_timeout(client, has_timeout, timeout_ms, error))
        return false;
    Object *object = object_new(client, &module_class, error);
    if (!object)
        return false;
    object->entry.loadable = load;
    Artifact *artifact = NULL;
    bool built = artifact_of_build(&client->task, build, timeout_ms, &artifact, error);
    /* The supervisor times the compiler. From here on the deadline bounds the load. */
    task_set_timeout(&client->task, timeout_ms);
    if (built)
        build_add_array(result, "missing", artifact->fields.missing);
    if (built && artifact->fields.incomplete) {
        artifact_free(artifact);
        object_discard(client, object);
        return true;
    }
    if (built) {
        pack_bool(result, "cached", artifact->cached && !client->compiled_anew);
        client->compiled_anew |= !artifact->cached;
        pack_str(result, "log", artifact->fields.log);
        pack_f64(result, "wall_ms", artifact->fields.wall_ms);
    }
    if (!built || !module_object_fill(client, object, artifact, error)) {
        object_discard(client, object);
        return false;
    }
    object_publish(client, object, result, "module");
    return true;
}

bool handle_compile(Client *client, const CompileRequest *request, Pack *result, Error *error) {
    bool load = request->load || !request->has.load;
    CLEANUP(pack_free) Pack build = {0};
    build_begin_source(&build, request->source, load);
    build_add_array(&build, "options", request->options);
    build_add_map(&build, "headers", request->headers);
    build_add_array(&build, "names", request->names);
    if (request->files)
        pack_object(&build, "files", request->files);
    return client_build(client, &build, load, request->has.timeout_ms, request->timeout_ms, result,
                        error);
}

bool handle_link(Client *client, const LinkRequest *request, Pack *result, Error *error) {
    bool load = request->load || !request->has.load;
    CLEANUP(pack_free) Pack build = {0};
    if (!request->inputs.size)
        return fail(error, ERR_BAD_ARGUMENT, "inputs: expected at least one");
    build_begin(&build, "link", load);
    build_add_array(&build, "inputs", request->inputs);
    build_add_map(&build, "jit", request->jit);
    return build_add_symbols(client, &build, request->symbols, error) &&
           client_build(client, &build, load, request->has.timeout_ms, request->timeout_ms, result,
                        error);
}

bool handle_load(Client *client, const LoadRequest *request, Pack *result, Error *error) {
    CLEANUP(pack_free) Pack build = {0};
    build_begin(&build, "load", true);
    build_add_map(&build, "jit", request->jit);
    pack_array(&build, "inputs");
    pack_map(&build, NULL);
    pack_bin(&build, "data", request->data.data, request->data.size);
    return client_build(client, &build, true, request->has.timeout_ms, request->timeout_ms, result,
                        error);
}
