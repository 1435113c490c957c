#include "tests/unit/unit.h"

static void pack_cleanup(void *pack) {
    pack_free(pack);
}

static void document_cleanup(void *document) {
    document_free(document);
}

Pack *test_pack(void) {
    Pack *pack = test_memory(sizeof *pack);
    test_defer(pack_cleanup, pack);
    return pack;
}

Value test_parse(Str bytes) {
    Document *document = test_memory(sizeof *document);
    Error error = {0};
    test_defer(document_cleanup, document);
    check_ok(document_parse(document, bytes, &error), &error);
    return &document->root;
}

Value test_value(const char *format, ...) {
    Pack *pack = test_pack();
    va_list arguments;
    va_start(arguments, format);
    pack_vformat(pack, format, arguments);
    va_end(arguments);
    return test_parse(pack_bytes(pack));
}
