#include "client/cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "client/cli/output.h"

enum { MESSAGE_SIZE = 2048, READ_SIZE_MIN = 64 << 10 };

Common common = {.connect = {sizeof common.connect}};

static void message_print(const char *kind, const char *message) {
    print_progress("", 0, 0);
    fprintf(stderr, "kiln: %s", kind);
    print_text(stderr, str_from(message), true);
    fputc('\n', stderr);
}

static _Noreturn void die_with(ExitStatus status, const char *code, const char *message,
                               const char *log) {
    message_print("", message);
    if (common.json) {
        Pack report = {0};
        pack_map(&report, NULL);
        pack_map(&report, "error");
        pack_text(&report, "code", code);
        pack_text(&report, "message", message);
        if (*log)
            pack_text(&report, "log", log);
        common.json = false; /* a failure in here must not come back here */
        report_print_json(&report);
    }
    outputs_abandon();
    fflush(NULL);
    _exit((int)status);
}

void cli_die(ExitStatus status, const char *format, ...) {
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    die_with(status, status == EXIT_USAGE ? "usage" : "failed", message, "");
}

void cli_warn(const char *format, ...) {
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    message_print("warning: ", message);
}

ExitStatus cli_status_of(kiln_code code) {
    switch (code) {
    case KILN_OK:
        return EXIT_OK;
    case KILN_DISCONNECTED:
    case KILN_DENIED:
    case KILN_NO_DEVICE:
        return EXIT_NO_DAEMON;
    case KILN_COMPILE_FAILED:
        return EXIT_COMPILE;
    case KILN_DEVICE_FAULT:
    case KILN_TIMEOUT:
    case KILN_INTERRUPTED:
    case KILN_CANCELLED:
        return EXIT_FAULT;
    case KILN_OUT_OF_MEMORY:
    case KILN_QUOTA:
    case KILN_LIMIT:
        return EXIT_RESOURCE;
    default:
        return EXIT_FAILED;
    }
}

void cli_check(kiln *k, kiln_code code) {
    if (!code)
        return;
    const char *log = code == KILN_COMPILE_FAILED ? kiln_log(k) : kiln_output(k);
    print_lines(stderr, log);
    die_with(cli_status_of(code), kiln_code_name(code), kiln_error(k), log);
}

static _Noreturn void die_of_memory(void) {
    cli_die(EXIT_RESOURCE, "out of host memory");
}

void *cli_alloc(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        die_of_memory();
    return memory;
}

void *cli_resize(void *memory, size_t count, size_t size) {
    void *resized = reallocarray(memory, count ? count : 1, size);
    if (!resized)
        die_of_memory();
    return resized;
}

char *cli_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        die_of_memory();
    return text;
}

char *cli_read_file(const char *path, size_t *size) {
    CLEANUP(fd_close) int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        cli_die(EXIT_USAGE, "cannot read %s: %s", path, strerror(errno));
    size_t capacity = max_u64((uint64_t)status.st_size + 2, READ_SIZE_MIN);
    char *data = cli_resize(NULL, capacity, 1);
    for (*size = 0;;) {
        ssize_t got = read(fd, data + *size, capacity - *size - 1);
        if (got < 0)
            cli_die(EXIT_USAGE, "cannot read %s: %s", path, strerror(errno));
        if (got == 0)
            break;
        *size += (size_t)got;
        if (*size + 1 == capacity)
            data = cli_resize(data, capacity *= 2, 1);
    }
    data[*size] = '\0';
    return data;
}

static kiln *connect_with(const kiln_options *options) {
    kiln *k;
    kiln_code code = kiln_connect(&k, options);
    cli_check(k, code);
    return k;
}

kiln *cli_connect(void) {
    return connect_with(&common.connect);
}

void cli_disconnect(kiln **k) {
    kiln_close(*k);
    *k = NULL;
}

static Value document_of(const void *bytes, size_t size, Document *document) {
    Error error;
    if (!document_unpack(document, (Str){bytes, size}, &error))
        cli_die(EXIT_FAILED, "%s", error.message);
    return &document->root;
}

Value cli_call(kiln *k, const char *method, Pack *fields, Document *result) {
    CLEANUP(pack_free) Pack own = {0};
    if (fields) {
        own = *fields;
        *fields = (Pack){0};
    }
    pack_finish(&own);
    if (own.failed)
        die_of_memory();
    const void *bytes;
    size_t size;
    cli_check(k, kiln_call(k, method, own.data, own.size, &bytes, &size));
    return document_of(bytes, size, result);
}

Value cli_hello(kiln *k, Document *document) {
    size_t size;
    const void *bytes = kiln_hello(k, &size);
    return document_of(bytes, size, document);
}

Value cli_stats(kiln **k, Document *document) {
    kiln_options options = {sizeof options, .socket = common.connect.socket, .stats_only = true,
                            .daemon = common.connect.daemon};
    *k = connect_with(&options);
    return map_get(cli_hello(*k, document), "stats");
}

Value report_finish(Pack *report, Document *document) {
    pack_finish(report);
    if (report->failed)
        die_of_memory();
    return document_of(report->data, report->size, document);
}

void report_print_json(Pack *report) {
    CLEANUP(document_free) Document document = {0};
    print_json(report_finish(report, &document));
    pack_free(report);
}

void report_print_table(Pack *report, const Column *columns) {
    CLEANUP(document_free) Document document = {0};
    print_table(report_finish(report, &document)->via.array, columns);
    pack_free(report);
}

void pack_entries(Pack *pack, Value map) {
    msgpack_object_map entries = map_entries(map);
    for (uint32_t i = 0; i < entries.size; i++) {
        pack_key(pack, value_text(&entries.ptr[i].key));
        pack_object(pack, NULL, &entries.ptr[i].val);
    }
}
