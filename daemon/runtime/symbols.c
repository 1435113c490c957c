/* Finds a module's kernels and globals by name. */
#include "daemon/runtime/module.h"

#include <stdio.h>

typedef struct {
    const char *symbol, *name;
} Names;

typedef struct {
    const char *noun;
    uint32_t count;
    Names (*at)(const Module *module, uint32_t index);
} Table;

static Names kernel_names(const Module *module, uint32_t index) {
    return (Names){module->kernels[index].symbol, module->kernels[index].name};
}

static Names global_names(const Module *module, uint32_t index) {
    return (Names){module->globals[index].symbol, module->globals[index].name};
}

/* The symbol that a name expression stands for, or the name itself. */
static Str name_lower(const Module *module, Str name) {
    Value names = module->artifact->fields.names;
    Error ignored;
    for (uint32_t i = 0; names && i < names->via.map.size; i++) {
        const msgpack_object_kv *pair = &names->via.map.ptr[i];
        Str text;
        if (value_decode(&pair->key, FIELD_BIN, &text, &ignored) && str_equal(text, name) &&
            value_decode(&pair->val, FIELD_BIN, &text, &ignored))
            return text;
    }
    return name;
}

static bool table_refuse(const Module *module, Table table, Str name, bool ambiguous,
                         Error *error) {
    char list[ERROR_MESSAGE_SIZE / 2] = "none";
    size_t used = 0;
    for (uint32_t i = 0; i < table.count && used < sizeof list; i++) {
        Names names = table.at(module, i);
        if (!ambiguous || str_is(name, names.name))
            used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "",
                                     ambiguous ? names.symbol : names.name);
    }
    if (ambiguous)
        return fail(error, ERR_BAD_ARGUMENT, "%s '%.*s' is ambiguous; use a name expression or %s",
                    table.noun, STR_ARG(name), list);
    return fail(error, ERR_BAD_ARGUMENT, "the module has no %s '%.*s'; it has %s", table.noun,
                STR_ARG(name), list);
}

static bool table_find(const Module *module, Table table, Str name, uint32_t *index, Error *error) {
    Str symbol = name_lower(module, name);
    unsigned matches = 0;
    for (uint32_t i = 0; i < table.count; i++) {
        Names names = table.at(module, i);
        if (str_is(symbol, names.symbol)) {
            *index = i;
            return true;
        }
        if (str_is(name, names.name)) {
            *index = i;
            matches++;
        }
    }
    return matches == 1 || table_refuse(module, table, name, matches > 1, error);
}

bool module_find_kernel(const Module *module, Str name, Kernel **kernel, Error *error) {
    uint32_t index = 0;
    if (!table_find(module, (Table){"kernel", module->kernel_count, kernel_names}, name, &index,
                    error))
        return false;
    *kernel = &module->kernels[index];
    return true;
}

bool module_find_global(const Module *module, Str name, Global **global, Error *error) {
    uint32_t index = 0;
    if (!table_find(module, (Table){"global", module->global_count, global_names}, name, &index,
                    error))
        return false;
    *global = &module->globals[index];
    return true;
}
