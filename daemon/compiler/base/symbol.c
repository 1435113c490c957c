#include "daemon/compiler/base/symbol.h"

#include <ctype.h>

#include "daemon/compiler/base/text.h"

/* From the C++ runtime, whose header is not for C. */
char *demangle(const char *symbol, char *buffer, size_t *size,
               int *status) __asm__("__cxa_demangle");

static void name_cut(char *from, const char *to) {
    memmove(from, to, strlen(to) + 1);
}

/* NVRTC puts what has internal linkage in a namespace named after a hash of the source. */
static void name_drop_scopes(char *name) {
    static const char *const scopes[] = {"_INTERNAL_", "(anonymous namespace)"};
    for (size_t i = 0; i < COUNT_OF(scopes); i++)
        for (char *at = name, *end; (at = strstr(at, scopes[i])) && (end = strstr(at, "::"));)
            name_cut(at, end + 2);
}

/* Drops parameter lists and the return type, except within template arguments. */
static void name_drop_signature(char *name) {
    int depth = 0;
    char *list = NULL;
    for (char *at = name; *at;) {
        char letter = *at++;
        if (letter == '(' || letter == '<') {
            if (depth++ == 0 && letter == '(')
                list = at - 1;
        } else if (letter == ')' || letter == '>') {
            if (depth > 0 && --depth == 0 && list) {
                name_cut(list, at);
                at = list;
                list = NULL;
            }
        } else if (letter == ' ' && depth == 0) {
            name_cut(name, at);
            at = name;
        }
    }
}

/* Relocatable code from nvcc has "__nv_static_N__" and N letters of file name before statics. */
static Str symbol_drop_file(Str symbol) {
    Str rest = symbol;
    if (!text_take(&rest, "__nv_static_"))
        return symbol;
    size_t length = 0;
    for (; rest.size && isdigit((unsigned char)*rest.data) && length < symbol.size;
         rest = text_from(rest, 1))
        length = length * 10 + (size_t)(*rest.data - '0');
    return length + 3 < rest.size ? text_from(rest, length + 2) : symbol;
}

/* Statics of the same name in several linked inputs are told apart by "$N" at the end. */
static Str symbol_drop_number(Str symbol) {
    size_t size = symbol.size;
    while (size && isdigit((unsigned char)symbol.data[size - 1]))
        size--;
    bool numbered = size > 1 && size < symbol.size && symbol.data[size - 1] == '$';
    return numbered ? (Str){symbol.data, size - 1} : symbol;
}

char *symbol_signature(Str symbol) {
    symbol = symbol_drop_number(symbol_drop_file(symbol));
    char *plain = strndup(symbol.data, symbol.size);
    int status = 0;
    char *name = plain && text_begins(symbol, "_Z") ? demangle(plain, NULL, NULL, &status) : NULL;
    if (!name)
        return plain;
    free(plain);
    name_drop_scopes(name);
    return name;
}

char *symbol_source_name(Str symbol) {
    char *name = symbol_signature(symbol);
    if (name)
        name_drop_signature(name);
    return name;
}

static bool text_begins_any(Str text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (text_begins(text, *prefixes))
            return true;
    return false;
}

bool symbol_is_compiler_made(Str symbol, uint64_t size) {
    static const char *const data[] = {
        "$",    ".",    "__unnamed_", "__cudart_", "__const_$", "__const$", "__constant_", "_ZTV",
        "_ZTT", "_ZTC", "_ZTI",       "_ZTS",      "_$_",       "__UDT",    "__UFT",       NULL};
    /* The toolkit's headers leave dozens of constants and empty tag objects in a module. */
    static const char *const libraries[] = {
        "cuda::std::", "cuda::__",        "cuda::ptx::", "__cccl_",      "cub::CUB_",
        "cub::_V_",    "thrust::THRUST_", "thrust::_V_", "nv::target::", "cooperative_groups::__v",
        NULL};
    if (size == 0 || text_begins_any(symbol, data))
        return true;
    CLEANUP(pointer_free) char *name = symbol_source_name(symbol);
    return name && text_begins_any(str_from(name), libraries);
}

bool symbol_is_device_runtime(Str symbol) {
    return text_begins(symbol, "__cudaCDP") ||
           (text_take(&symbol, "cuda") && symbol.size && isupper((unsigned char)*symbol.data));
}

bool symbol_refuse_device_runtime(Str symbol, Error *error) {
    return fail(error, ERR_UNSUPPORTED,
                "'%.*s' is part of the device runtime (dynamic parallelism), whose launch pool "
                "and limits would be shared by every client of the worker",
                STR_ARG(symbol));
}

const char *signature_parameters(const char *signature) {
    const char *at = signature + strlen(signature);
    for (int depth = 0; at > signature && (depth || at[-1] == ')'); at--)
        depth += (at[-1] == ')') - (at[-1] == '(');
    return *at == '(' ? at : NULL;
}
