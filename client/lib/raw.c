/* Requests whose fields the caller has already encoded. */
#include "client/lib/state.h"

/* The fields are copied one by one into the begun message, which must stay within the limits. */
static kiln_code fields_append(kiln *k, Pack *pack, Str fields, kiln_handle *freed) {
    if (strcmp(k->method, "hello") == 0 || strcmp(k->method, "ring") == 0)
        return connection_fail(k, KILN_BAD_ARGUMENT, "only the library may send %s", k->method);
    if (!fields.data || !fields.size)
        return KILN_OK;
    CLEANUP(document_free) Document document = {0};
    Error error;
    if (!document_parse(&document, fields, &error))
        return connection_fail(k, error.code == ERR_LIMIT ? KILN_LIMIT : KILN_BAD_ARGUMENT,
                               "fields: %s", error.message);
    if (document.root.type != MSGPACK_OBJECT_MAP)
        return connection_fail(k, KILN_BAD_ARGUMENT, "fields must be a map, not %s",
                               value_type_name(&document.root));
    msgpack_object_map map = document.root.via.map;
    for (uint32_t i = 0; i < map.size; i++) {
        Str key;
        if (!value_decode(&map.ptr[i].key, FIELD_STR, &key, &error))
            return connection_fail(k, KILN_BAD_ARGUMENT, "a field's name: %s", error.message);
        pack_key(pack, key);
        pack_object(pack, NULL, &map.ptr[i].val);
    }
    if (strcmp(k->method, "free") == 0)
        *freed = map_u64(&document.root, "handle");
    pack_finish(pack);
    FrameScanner scanner = {0};
    if (frame_scan(&scanner, pack_bytes(pack), FRAME_SIZE_MAX, &error) == FRAME_REFUSED)
        return report_error(k, &error);
    return KILN_OK;
}

kiln_code kiln_call(kiln *k, const char *method, const void *fields, size_t size,
                    const void **result, size_t *result_size) {
    if (LACKS(k, method))
        return KILN_BAD_ARGUMENT;
    kiln_handle freed = 0;
    Value answer = NULL;
    kiln_code code = fields_append(k, connection_request(k, method), (Str){fields, size}, &freed);
    if (!code)
        code = connection_call(k, &answer);
    pack_free(&k->raw);
    if (!code) {
        fd_close(&k->received_fd);
        buffers_forget(k, freed);
        modules_forget(k, freed);
        pack_object(&k->raw, NULL, answer);
        code = k->raw.failed ? report_no_memory(k) : KILN_OK;
    }
    if (result)
        *result = code ? NULL : k->raw.data;
    if (result_size)
        *result_size = code ? 0 : k->raw.size;
    return code;
}

kiln_code kiln_post(kiln *k, const char *method, const void *fields, size_t size) {
    if (LACKS(k, method))
        return KILN_BAD_ARGUMENT;
    kiln_handle freed = 0; /* its record stays, since the daemon may yet drop the call */
    kiln_code code = fields_append(k, connection_notice(k, method), (Str){fields, size}, &freed);
    return code ? code : connection_post(k);
}
