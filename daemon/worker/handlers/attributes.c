/* get_attribute and set_attribute, for every kind of object alike. */
#include "daemon/worker/handlers/attributes.h"

#include <inttypes.h>

/* Both requests have these fields. */
typedef GetAttributeRequest AttributeRequest;

static bool kind_find(Str name, const AttributeObject **object, Error *error) {
    const char *names[ATTRIBUTE_OBJECT_COUNT];
    unsigned index;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        names[i] = attribute_objects[i].name;
    if (!value_choose(name, "object", names, COUNT_OF(names), &index, error))
        return false;
    *object = &attribute_objects[index];
    return true;
}

static bool selectors_check(const AttributeObject *object, const AttributeRequest *request,
                            Error *error) {
    const struct {
        const char *name;
        bool given, taken, optional;
    } selectors[] = {
        {"module", request->has.module, object->takes_kernel},
        {"kernel", request->has.kernel, object->takes_kernel},
        {"buffer", request->has.buffer, object->takes_buffer},
        {"offset", request->has.offset, object->takes_buffer, true},
        {"size", request->has.size, object->takes_size, true},
    };
    for (size_t i = 0; i < COUNT_OF(selectors); i++) {
        if (selectors[i].given && !selectors[i].taken)
            return fail(error, ERR_BAD_ARGUMENT, "field '%s' does not apply to object '%s'",
                        selectors[i].name, object->name);
        if (!selectors[i].given && selectors[i].taken && !selectors[i].optional)
            return fail(error, ERR_BAD_ARGUMENT, "object '%s' needs field '%s'", object->name,
                        selectors[i].name);
    }
    return true;
}

static bool subject_place(Client *client, const AttributeRequest *request, Subject *subject,
                          Error *error) {
    Buffer *buffer;
    if (!client_buffer(client, request->buffer, &buffer, error))
        return false;
    if (request->has.size && request->size == 0)
        return fail(error, ERR_BAD_ARGUMENT, "field 'size': expected 1 or more, got 0");
    subject->buffer = buffer;
    subject->handle = request->buffer;
    subject->size = request->has.size ? request->size : buffer->size - request->offset;
    return client_range(client, request->buffer, request->offset,
                        request->has.size ? request->size : 1, &subject->address, error);
}

static bool subject_select(Client *client, const AttributeObject *object,
                           const AttributeRequest *request, Subject *subject, Error *error) {
    *subject = (Subject){.device = task_device(&client->task)};
    return selectors_check(object, request, error) &&
           (!object->takes_kernel ||
            client_kernel(client, request->module, request->kernel, &subject->kernel, error)) &&
           (!object->takes_buffer || subject_place(client, request, subject, error)) &&
           (!object->select || object->select(client, subject, error));
}

static bool attribute_find(const AttributeObject *object, Str name, const Attribute **attribute,
                           Error *error) {
    for (*attribute = object->attributes; *attribute < object->attributes + object->count;
         ++*attribute)
        if (str_is(name, (*attribute)->name))
            return (*attribute)->access != ACCESS_NONE ||
                   fail(error, ERR_UNSUPPORTED,
                        "%s attribute '%.*s' is a driver handle, which means nothing outside the "
                        "worker",
                        object->name, STR_ARG(name));
    return fail(error, ERR_BAD_ARGUMENT,
                "object '%s' has no attribute '%.*s'; leave out 'name' to get all of them",
                object->name, STR_ARG(name));
}

static void value_pack(Pack *pack, const char *key, AttributeType type,
                       const AttributeValue *value) {
    switch (type) {
    case VALUE_INT:
        pack_i64(pack, key, value->integer);
        break;
    case VALUE_BOOL:
        pack_bool(pack, key, value->u64 != 0);
        break;
    case VALUE_U64:
        pack_u64(pack, key, value->u64);
        break;
    case VALUE_TEXT:
        pack_str(pack, key, (Str){value->text, strnlen(value->text, sizeof value->text)});
        break;
    case VALUE_DEVICES:
        pack_array(pack, key);
        for (size_t i = 0; i < COUNT_OF(value->devices); i++)
            if (value->devices[i] != CU_DEVICE_INVALID)
                pack_i64(pack, NULL, value->devices[i]);
        pack_end(pack);
        break;
    }
}

/* The driver has many flags as integers, so true and 1 stand for each other. */
static bool value_unpack(Value given, AttributeType type, AttributeValue *value, Error *error) {
    int64_t number;
    memset(value, 0, sizeof *value);
    if (type == VALUE_U64)
        return value_decode(given, FIELD_U64, &value->u64, error);
    if (given->type == MSGPACK_OBJECT_BOOLEAN)
        number = given->via.boolean;
    else if (!value_decode(given, FIELD_I64, &number, error))
        return false;
    if (type == VALUE_BOOL ? number != 0 && number != 1 : number != (int)number)
        return fail(error, ERR_BAD_ARGUMENT, "expected %s, got %" PRId64,
                    type == VALUE_BOOL ? "a boolean" : "a 32-bit integer", number);
    value->integer = (int)number;
    return true;
}

static bool attribute_get(const AttributeObject *object, const Subject *subject,
                          const Attribute *attribute, const char *key, Pack *result, Error *error) {
    AttributeValue value;
    memset(&value, 0, sizeof value);
    if (!object->get(subject, attribute, &value, error))
        return fail_within(error, "%s attribute '%s'", object->name, attribute->name);
    value_pack(result, key, attribute->type, &value);
    return true;
}

/* Leaves out what the driver does not answer for this subject, unless that is everything. */
static bool attributes_get(const AttributeObject *object, const Subject *subject, Pack *result,
                           Error *error) {
    bool any = false;
    pack_map(result, "values");
    for (size_t i = 0; i < object->count; i++) {
        const Attribute *attribute = &object->attributes[i];
        if (attribute->access == ACCESS_NONE)
            continue;
        if (attribute_get(object, subject, attribute, attribute->name, result, error))
            any = true;
        else if (error->code != ERR_UNSUPPORTED && error->code != ERR_BAD_ARGUMENT)
            return false;
    }
    pack_end(result);
    if (any)
        error_clear(error);
    return any;
}

bool handle_get_attribute(Client *client, const GetAttributeRequest *request, Pack *result,
                          Error *error) {
    const AttributeObject *object;
    const Attribute *attribute = NULL;
    Subject subject;
    if (request->has.value)
        return fail(error, ERR_BAD_ARGUMENT, "field 'value' is for set_attribute");
    if (!kind_find(request->object, &object, error) ||
        (request->has.name && !attribute_find(object, request->name, &attribute, error)) ||
        !subject_select(client, object, request, &subject, error))
        return false;
    return attribute ? attribute_get(object, &subject, attribute, "value", result, error)
                     : attributes_get(object, &subject, result, error);
}

static bool attribute_set(Client *client, const AttributeObject *object, const Subject *subject,
                          const Attribute *attribute, Value given, Error *error) {
    AttributeValue value;
    if (attribute->access == ACCESS_OPERATOR)
        return fail(error, ERR_DENIED, "it is not for a client to choose");
    if (attribute->access != ACCESS_SET)
        return fail(error, ERR_BAD_ARGUMENT, "it is read-only");
    if (!value_unpack(given, attribute->type, &value, error))
        return fail_within(error, "field 'value'");
    if (!subject->own && !client_is_isolated(client))
        return fail(error, ERR_DENIED,
                    "setting it would reach other clients of the worker; connect as `isolated`");
    return object->set(subject, attribute, &value, error);
}

bool handle_set_attribute(Client *client, const SetAttributeRequest *request, Pack *result,
                          Error *error) {
    (void)result;
    const AttributeObject *object;
    const Attribute *attribute;
    Subject subject;
    AttributeRequest fields;
    _Static_assert(sizeof fields == sizeof *request, "both come from ATTRIBUTE_FIELDS");
    memcpy(&fields, request, sizeof fields);
    if (!fields.has.name || !fields.has.value)
        return fail(error, ERR_BAD_ARGUMENT, "field '%s' is missing",
                    fields.has.name ? "value" : "name");
    if (!kind_find(fields.object, &object, error) ||
        !attribute_find(object, fields.name, &attribute, error) ||
        !subject_select(client, object, &fields, &subject, error))
        return false;
    return attribute_set(client, object, &subject, attribute, fields.value, error) ||
           fail_within(error, "%s attribute '%s'", object->name, attribute->name);
}
