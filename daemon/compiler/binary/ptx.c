#include "daemon/compiler/binary/ptx.h"

#include <ctype.h>

#include "daemon/compiler/base/text.h"

typedef struct {
    Str rest, token; /* the token is empty at the end */
} Scanner;

/* What precedes and follows the name of a parameter or a variable. */
typedef struct {
    Str symbol;
    uint64_t element, count, alignment;
    char type; /* the letter of .u32, .f64 or .b8 */
    bool array, managed;
} Declaration;

static bool is_word_letter(char letter) {
    return isalnum((unsigned char)letter) || letter == '_' || letter == '$' || letter == '%';
}

static void scanner_skip_blanks(Scanner *scanner) {
    Str *rest = &scanner->rest;
    while (rest->size) {
        if (isspace((unsigned char)*rest->data)) {
            *rest = text_from(*rest, 1);
        } else if (text_begins(*rest, "//") || text_begins(*rest, "#")) {
            text_split(rest, '\n');
        } else if (text_take(rest, "/*")) {
            do
                text_split(rest, '*');
            while (rest->size && !text_take(rest, "/"));
        } else {
            return;
        }
    }
}

static void scanner_next(Scanner *scanner) {
    scanner_skip_blanks(scanner);
    Str rest = scanner->rest;
    size_t size = rest.size ? 1 : 0;
    if (size && *rest.data == '"') {
        while (size < rest.size && rest.data[size++] != '"')
            continue;
    } else if (size && (*rest.data == '.' || is_word_letter(*rest.data))) {
        while (size < rest.size && is_word_letter(rest.data[size]))
            size++;
    }
    scanner->token = (Str){rest.data, size};
    scanner->rest = text_from(rest, size);
}

static bool scanner_take(Scanner *scanner, const char *token) {
    if (!str_is(scanner->token, token))
        return false;
    scanner_next(scanner);
    return true;
}

/* Passes what remains of a bracketed part whose opening has been taken. */
static void scanner_skip_nested(Scanner *scanner, const char *open, const char *close) {
    for (size_t depth = 1; depth && scanner->token.size; scanner_next(scanner)) {
        depth += str_is(scanner->token, open);
        depth -= str_is(scanner->token, close);
    }
}

static uint64_t number_parse(Str text) {
    char digits[24] = "";
    memcpy(digits, text.data, min_u64(text.size, sizeof digits - 1));
    return strtoull(digits, NULL, 0);
}

static uint64_t scanner_number(Scanner *scanner) {
    uint64_t number = number_parse(scanner->token);
    if (number)
        scanner_next(scanner);
    return number;
}

static void declaration_read(Scanner *scanner, Declaration *declaration) {
    *declaration = (Declaration){.count = 1};
    bool pointer = false;
    while (text_begins(scanner->token, ".")) {
        Str word = text_from(scanner->token, 1);
        uint64_t number = number_parse(text_from(word, 1));
        scanner_next(scanner);
        pointer |= str_is(word, "ptr");
        if (str_is(word, "align")) {
            number = scanner_number(scanner);
            /* After .ptr it describes what is pointed at. */
            declaration->alignment = pointer ? declaration->alignment : number;
        } else if (str_is(word, "attribute") && scanner_take(scanner, "(")) {
            declaration->managed = str_is(scanner->token, ".managed");
            scanner_skip_nested(scanner, "(", ")");
        } else if (number && *word.data == 'v') {
            declaration->count = number;
            declaration->array = true;
        } else if (number) {
            declaration->type = *word.data;
            declaration->element = number / 8;
        }
    }
    if (pointer)
        declaration->type = 'u';
    declaration->symbol = scanner->token;
    for (scanner_next(scanner); scanner_take(scanner, "["); scanner_take(scanner, "]")) {
        declaration->count *= scanner_number(scanner);
        declaration->array = true;
    }
}

static ParamKind declaration_kind(const Declaration *declaration) {
    if (declaration->array)
        return PARAM_BYTES;
    if (declaration->type == 'f')
        return PARAM_FLOAT;
    return declaration->type == 'u' || declaration->type == 's' ? PARAM_INTEGER : PARAM_UNKNOWN;
}

static bool kernel_read(Scanner *scanner, PtxModule *module, Error *error) {
    PtxKernel *kernels = reallocarray(module->kernels, module->kernel_count + 1, sizeof *kernels);
    if (!kernels)
        return fail_memory(error);
    module->kernels = kernels;
    PtxKernel *kernel = &kernels[module->kernel_count++];
    *kernel = (PtxKernel){.symbol = scanner->token};
    scanner_next(scanner);
    for (scanner_take(scanner, "("); scanner_take(scanner, ".param"); scanner_take(scanner, ",")) {
        Declaration found;
        declaration_read(scanner, &found);
        PtxParameter *parameters =
            reallocarray(kernel->parameters, kernel->parameter_count + 1, sizeof *parameters);
        if (!parameters)
            return fail_memory(error);
        kernel->parameters = parameters;
        parameters[kernel->parameter_count++] = (PtxParameter){
            (uint32_t)(found.element * found.count),
            (uint32_t)max_u64(found.alignment, found.element), declaration_kind(&found)};
    }
    while (scanner->token.size && !text_among(scanner->token, "{ ;"))
        scanner_next(scanner);
    /* A declaration ahead of the definition. */
    if (str_is(scanner->token, ";"))
        free(kernels[--module->kernel_count].parameters);
    return true;
}

static bool variable_read(Scanner *scanner, bool constant, PtxModule *module, Error *error) {
    Declaration found;
    declaration_read(scanner, &found);
    PtxVariable *variables =
        reallocarray(module->variables, module->variable_count + 1, sizeof *variables);
    if (!variables)
        return fail_memory(error);
    module->variables = variables;
    variables[module->variable_count++] =
        (PtxVariable){found.symbol, found.element * found.count, constant, found.managed};
    return true;
}

bool ptx_recognize(Str text) {
    Scanner scanner = {.rest = text};
    scanner_next(&scanner);
    return str_is(scanner.token, ".version");
}

bool ptx_inspect(Str text, PtxModule *module, Error *error) {
    Scanner scanner = {.rest = text};
    bool ok = true;
    for (scanner_next(&scanner); ok && scanner.token.size;) {
        Str word = scanner.token;
        scanner_next(&scanner);
        if (str_is(word, "{")) {
            scanner_skip_nested(&scanner, "{", "}");
        } else if (str_is(word, ".extern")) {
            for (; scanner.token.size && !str_is(scanner.token, ";"); scanner_next(&scanner))
                module->prints |= str_is(scanner.token, "vprintf");
        } else if (str_is(word, ".target")) {
            module->target = scanner.token;
        } else if (str_is(word, ".entry")) {
            ok = kernel_read(&scanner, module, error);
        } else if (text_among(word, ".global .const")) {
            ok = variable_read(&scanner, str_is(word, ".const"), module, error);
        }
    }
    return ok;
}

void ptx_module_free(PtxModule *module) {
    for (size_t i = 0; i < module->kernel_count; i++)
        free(module->kernels[i].parameters);
    free(module->kernels);
    free(module->variables);
    *module = (PtxModule){0};
}
