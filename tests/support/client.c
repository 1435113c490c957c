#include "tests/support/client.h"

enum { CONNECTIONS_MAX = 1024 };
static kiln *connections[CONNECTIONS_MAX];

void kiln_check_at(const char *file, int line, const char *call, const kiln *k, kiln_code got,
                   kiln_code expected, const char *const *words) {
    if (got != expected)
        test_fail_at(file, line, "%s\nexpected %s, got %s: %s\n%s", call, kiln_code_name(expected),
                     kiln_code_name(got), got ? kiln_error(k) : "",
                     got == KILN_COMPILE_FAILED || got == KILN_UNSUPPORTED ? kiln_log(k) : "");
    if (got)
        check_text_at(file, line, kiln_error(k), words);
}

static kiln **slot_find(const kiln *k) {
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        if (connections[i] == k)
            return &connections[i];
    test_fail("too many connections, or an unknown one");
}

static void slot_close(void *argument) {
    kiln **slot = argument;
    kiln_close(*slot);
    *slot = NULL;
}

kiln *test_connect_with(const kiln_options *options) {
    kiln **slot = slot_find(NULL);
    test_defer(slot_close, slot);
    kiln_code connected = kiln_connect(slot, options);
    kiln_ok(*slot, connected);
    return *slot;
}

void test_disconnect(kiln *k) {
    slot_close(slot_find(k));
}

kiln_module test_compile(kiln *k, const char *source) {
    kiln_module module = 0;
    kiln_ok(k, kiln_compile(k, source, NULL, &module));
    return module;
}

const kiln_kernel *test_kernel(kiln *k, kiln_module module, const char *name) {
    const kiln_kernel *kernel = NULL;
    kiln_ok(k, kiln_find_kernel(k, module, name, &kernel));
    return kernel;
}

kiln_buffer test_alloc(kiln *k, uint64_t size) {
    kiln_buffer buffer = 0;
    kiln_ok(k, kiln_alloc(k, size, &buffer));
    return buffer;
}

kiln_buffer test_upload(kiln *k, const void *data, size_t size) {
    kiln_buffer buffer = test_alloc(k, size);
    kiln_ok(k, kiln_write(k, buffer, 0, data, size));
    return buffer;
}

void *test_download(kiln *k, kiln_buffer buffer, size_t size) {
    void *data = test_memory(size);
    kiln_ok(k, kiln_read(k, buffer, 0, data, size));
    return data;
}

Value test_call(kiln *k, const char *method, const char *fields, ...) {
    static Pack pack;
    static Document document;
    va_list arguments;
    va_start(arguments, fields);
    pack_reset(&pack);
    pack_vformat(&pack, fields, arguments);
    va_end(arguments);
    const void *result = NULL;
    size_t size = 0;
    kiln_code code = kiln_call(k, method, pack.data, pack.size, &result, &size);
    kiln_check_at(__FILE__, __LINE__, method, k, code, KILN_OK, NULL);
    Error error = {0};
    check_ok(document_parse(&document, (Str){result, size}, &error), &error);
    return &document.root;
}

bool interrupt_always(void *context) {
    (void)context;
    return true;
}
