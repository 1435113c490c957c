/* A launch's arguments: decoded, checked against the kernel's own parameters, and laid out. */
#include "daemon/worker/handlers/launch.h"

#include "daemon/worker/texture/texture.h"

/* The type of a scalar such as {"i32": 5}, or none for any other value. */
static Scalar scalar_type_of(Value argument) {
    if (argument->type != MSGPACK_OBJECT_MAP || argument->via.map.size != 1 ||
        argument->via.map.ptr->key.type != MSGPACK_OBJECT_STR)
        return (Scalar){0};
    msgpack_object_str key = argument->via.map.ptr->key.via.str;
    Scalar type = scalar_parse((Str){key.ptr, key.size});
    return type.kind == 'B' ? (Scalar){0} : type;
}

static bool scalar_write(const Param *param, Scalar type, Value value, void *out, Error *error) {
    Number number;
    if (!number_decode(type, &value->via.map.ptr->val, &number, error))
        return fail_within(error, "%s", scalar_name(type));
    /* The commonest case needs no conversion, and number_decode has checked its range. */
    if (number.kind == NUMBER_INTEGER && type.kind == param->scalar.kind &&
        type.size == param->size && param->kind == PARAM_INTEGER && !param->pointer) {
        memcpy(out, &number.bits, param->size);
        return true;
    }
    return param_convert(param, &number, out, error);
}

static bool address_write(Client *client, const Param *param, Value value, void *out,
                          Error *error) {
    CUdeviceptr address = 0;
    if (value->type != MSGPACK_OBJECT_MAP)
        return fail(error, ERR_BAD_ARGUMENT,
                    "expected {buffer}, a typed scalar such as {\"i32\": 5} or bin, got %s",
                    value_type_name(value));
    if (argument_is_texture(value))
        return texture_argument_write(client, param, value, out, error);
    if (!client_place(client, value, 0, &address, error))
        return error->code == ERR_BAD_ARGUMENT && !map_get(value, "buffer") &&
               fail_within(
                   error,
                   "neither a scalar (bool, i8 to i64, u8 to u64, f16, f32, f64) nor a buffer");
    /* The daemon's buffers are plain bytes. Clients that know an array's type check it. */
    if (!param_check_array(param, (Scalar){0}, error))
        return false;
    memcpy(out, &address, sizeof address);
    return true;
}

static bool argument_write(Client *client, const Param *param, Value value, void *out,
                           Error *error) {
    Scalar type = scalar_type_of(value);
    if (type.kind)
        return scalar_write(param, type, value, out, error);
    if (!value_is_bytes(value))
        return address_write(client, param, value, out, error);
    Str bytes;
    if (!value_decode(value, FIELD_BIN, &bytes, error) ||
        !param_check_bytes(param, bytes.size, error))
        return false;
    memcpy(out, bytes.data, bytes.size);
    return true;
}

bool argument_decode(Client *client, Value value, Argument *argument, Error *error) {
    Str bytes;
    if (value_is_bytes(value) && value_decode(value, FIELD_BIN, &bytes, error)) {
        *argument = (Argument){bytes.data, bytes.size};
        return true;
    }
    Scalar type = scalar_type_of(value);
    Param any = {.size = type.kind ? type.size : sizeof(CUdeviceptr)};
    *argument = (Argument){&argument->scalar, any.size};
    return argument_write(client, &any, value, &argument->scalar, error);
}

bool arguments_pack(Client *client, const Kernel *kernel, Value args, char *block, Error *error) {
    Str bytes;
    if (args && value_is_bytes(args) && value_decode(args, FIELD_BIN, &bytes, error)) {
        /* A C struct of the parameters may end in padding. */
        if (bytes.size < kernel->parameter_bytes ||
            bytes.size > round_up(kernel->parameter_bytes, 16))
            return fail(error, ERR_BAD_ARGUMENT, "args: expected a block of %u bytes, got %zu",
                        kernel->parameter_bytes, bytes.size);
        if (bytes.size)
            memcpy(block, bytes.data, kernel->parameter_bytes);
        return true;
    }
    msgpack_object_array list = {0};
    if (args && !value_decode(args, FIELD_ARRAY, &list, error))
        return fail_within(error, "field 'args'");
    if (list.size != kernel->parameter_count)
        return fail(error, ERR_BAD_ARGUMENT, "expected %u argument%s, got %u",
                    kernel->parameter_count, kernel->parameter_count == 1 ? "" : "s", list.size);
    for (uint32_t i = 0; i < list.size; i++) {
        const Param *param = &kernel->parameters[i];
        if (!argument_write(client, param, &list.ptr[i], block + param->offset, error))
            return fail_within(error, "argument %u", i);
    }
    return true;
}
