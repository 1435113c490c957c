#include "daemon/compiler/base/tool.h"

#include <dlfcn.h>

#include "daemon/compiler/base/process.h"
#include "daemon/compiler/base/symbol.h"
#include "daemon/compiler/base/text.h"

bool tool_load(const char *soname, const char *const *names, size_t count, void *table,
               Error *error) {
    void *library = paths_open_library(process_toolkit(), soname, error);
    if (!library) {
        /* The loader's words for an address space that is used up. */
        return strstr(error->message, "failed to map") ? fail_memory(error) : false;
    }
    for (size_t i = 0; i < count; i++) {
        void *entry = dlsym(library, names[i]);
        if (!entry)
            return fail(error, ERR_INTERNAL, "%s lacks %s", soname, names[i]);
        memcpy((char *)table + i * sizeof entry, &entry, sizeof entry);
    }
    return true;
}

static bool unresolved_fail(Str line, Error *error) {
    text_split(&line, '\'');
    Str symbol = text_split(&line, '\'');
    if (symbol_is_device_runtime(symbol))
        return symbol_refuse_device_runtime(symbol, error);
    CLEANUP(pointer_free) char *name = symbol_source_name(symbol);
    if (!name || str_is(symbol, name))
        return fail(error, ERR_COMPILE_FAILED, "unresolved symbol '%.*s'", STR_ARG(symbol));
    return fail(error, ERR_COMPILE_FAILED, "unresolved symbol '%.*s' (C++ name '%s')",
                STR_ARG(symbol), name);
}

bool tool_fail(Str log, const char *fallback, Error *error) {
    static const char *const marks[] = {"error:", "error #", "error   :", "fatal   :", "ERROR"};
    process_check_memory(log);
    while (log.size) {
        Str line = text_split(&log, '\n');
        /* An indented line quotes the source. */
        if (text_begins(line, " "))
            continue;
        if (text_contains(line, "Undefined reference to '") ||
            text_contains(line, "Unresolved extern "))
            return unresolved_fail(line, error);
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            if (text_contains(line, marks[i]))
                return fail(error, ERR_COMPILE_FAILED, "%.*s", (int)min_u64(line.size, 600),
                            line.data);
    }
    return fail(error, ERR_COMPILE_FAILED, "%s", fallback);
}
