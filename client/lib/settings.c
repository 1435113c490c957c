/* Option structs, optional fields, typed settings and attributes. */
#include "client/lib/state.h"

enum { OPTIONS_SIZE_MAX = 4096 };

kiln_code options_copy(kiln *k, void *copy, size_t size, const void *options) {
    memset(copy, 0, size);
    if (!options)
        return KILN_OK;
    size_t given = *(const size_t *)options;
    if (given < sizeof given || given > OPTIONS_SIZE_MAX)
        return connection_fail(k, KILN_BAD_ARGUMENT,
                               "an option struct must begin with its own size, not with %zu",
                               given);
    for (size_t at = size; at < given; at++)
        if (((const char *)options)[at])
            return connection_fail(k, KILN_UNSUPPORTED, "an option is newer than libkiln %s",
                                   KILN_VERSION);
    memcpy(copy, options, min_u64(size, given));
    return KILN_OK;
}

void pack_nonzero(Pack *pack, const char *key, uint64_t value) {
    if (value)
        pack_u64(pack, key, value);
}

void pack_texts(Pack *pack, const char *key, const char *const *texts) {
    if (!texts)
        return;
    pack_array(pack, key);
    for (; *texts; texts++)
        pack_text(pack, NULL, *texts);
    pack_end(pack);
}

kiln_code pack_setting(kiln *k, Pack *pack, const char *key, const kiln_setting *setting) {
    if (setting->type == KILN_VALUE_INT)
        pack_i64(pack, key, setting->number);
    else if (setting->type == KILN_VALUE_BOOL)
        pack_bool(pack, key, setting->number != 0);
    else if (setting->type == KILN_VALUE_TEXT && setting->text)
        pack_text(pack, key, setting->text);
    else if (setting->type == KILN_VALUE_LIST && setting->list)
        pack_texts(pack, key, setting->list);
    else
        return connection_fail(k, KILN_BAD_ARGUMENT, "%s has no value of its type", setting->name);
    return KILN_OK;
}

static kiln_code attribute_begin(kiln *k, const char *method, const kiln_object *given,
                                 const char *name) {
    kiln_object object;
    kiln_code code = options_copy(k, &object, sizeof object, given);
    if (code || LACKS(k, object.type) || LACKS(k, name))
        return code ? code : KILN_BAD_ARGUMENT;
    Pack *pack = connection_request(k, method);
    pack_text(pack, "object", object.type);
    pack_text(pack, "name", name);
    if (object.kernel) {
        pack_u64(pack, "module", object.kernel->module);
        pack_u64(pack, "kernel", object.kernel->index);
    }
    pack_nonzero(pack, "buffer", object.place.buffer);
    pack_nonzero(pack, "offset", object.place.offset);
    pack_nonzero(pack, "size", object.length);
    return KILN_OK;
}

static kiln_code setting_decode(kiln *k, Value value, kiln_setting *setting) {
    switch (value ? value->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        setting->number = value->via.i64;
        return KILN_OK;
    case MSGPACK_OBJECT_BOOLEAN:
        setting->type = KILN_VALUE_BOOL;
        setting->number = value->via.boolean;
        return KILN_OK;
    case MSGPACK_OBJECT_STR:
        pack_reset(&k->raw);
        pack_encoded(&k->raw, NULL, (Str){value->via.str.ptr, value->via.str.size});
        pack_encoded(&k->raw, NULL, (Str){"", 1});
        setting->type = KILN_VALUE_TEXT;
        setting->text = k->raw.data;
        return k->raw.failed ? report_no_memory(k) : KILN_OK;
    default:
        return connection_fail(k, KILN_UNSUPPORTED,
                               "%s is no number, boolean or text; read it with kiln_call",
                               setting->name);
    }
}

kiln_code kiln_get_attribute(kiln *k, const kiln_object *object, const char *name,
                             kiln_setting *value) {
    if (LACKS(k, value))
        return KILN_BAD_ARGUMENT;
    Value result = NULL;
    kiln_code code = attribute_begin(k, "get_attribute", object, name);
    if (!code)
        code = connection_call(k, &result);
    *value = (kiln_setting){.name = name};
    return code ? code : setting_decode(k, map_get(result, "value"), value);
}

kiln_code kiln_set_attribute(kiln *k, const kiln_object *object, const kiln_setting *value) {
    if (LACKS(k, value))
        return KILN_BAD_ARGUMENT;
    kiln_code code = attribute_begin(k, "set_attribute", object, value->name);
    if (!code)
        code = pack_setting(k, &k->pack, "value", value);
    return code ? code : connection_call(k, NULL);
}
