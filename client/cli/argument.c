#include "client/cli/argument.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <sys/stat.h>

/* Decimal or hexadecimal. A leading zero does not mean octal. */
static bool integer_parse(const char *text, Number *number) {
    bool minus = *text == '-';
    text += minus || *text == '+';
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    *number = (Number){NUMBER_INTEGER, .negative = minus && magnitude,
                       .bits = minus ? -magnitude : magnitude};
    return isdigit((unsigned char)*text) && !*end && !errno && (!minus || magnitude <= 1ULL << 63);
}

/* "1.5", "2j" or "1-2j". A number too large for a double is none. */
static bool real_parse(const char *text, Number *number) {
    char *end;
    errno = 0;
    *number = (Number){NUMBER_REAL, .real = strtod(text, &end)};
    if (end > text && strcmp(end, "j") == 0) {
        *number = (Number){NUMBER_COMPLEX, .imaginary = number->real};
        end++;
    } else if (end > text && (*end == '+' || *end == '-')) {
        number->kind = NUMBER_COMPLEX;
        number->imaginary = strtod(end, &end);
        if (*end++ != 'j')
            return false;
    }
    return end > text && !*end && !(errno && (isinf(number->real) || isinf(number->imaginary)));
}

static bool number_parse(const char *text, bool as_real, Number *number) {
    *number = (Number){NUMBER_BOOL, .bits = strcasecmp(text, "true") == 0};
    return number->bits || strcasecmp(text, "false") == 0 ||
           (!as_real && integer_parse(text, number)) || real_parse(text, number);
}

static bool file_exists(const char *path) {
    return strcmp(path, "-") == 0 || access(path, F_OK) == 0;
}

/* Cuts off what follows the last colon, which a file's name may also contain. */
static const char *suffix_cut(char *text, const Argument *argument) {
    char *colon = strrchr(text, ':');
    if (!colon)
        cli_die(EXIT_USAGE, "'%s' is not out:FILE.npy:TYPE:SHAPE", argument->word);
    *colon = '\0';
    return colon + 1;
}

static void out_parse(Argument *argument, char *rest) {
    const char *shape = suffix_cut(rest, argument);
    argument->array.type = type_parse(str_from(suffix_cut(rest, argument)), argument->word);
    array_parse_shape(&argument->array, shape);
    argument->out = rest;
}

/* Takes "TYPE:" off the front of a word. */
static const DataType *type_take(char **text) {
    size_t size = strcspn(*text, ":");
    const DataType *type = (*text)[size] ? type_find((Str){*text, size}) : NULL;
    if (type)
        *text += size + 1;
    return type;
}

/* Either name may hold a colon, so the input is the longest beginning that names a file. */
static void inout_parse(Argument *argument, char *rest) {
    const DataType *type = type_take(&rest);
    argument->body = argument->out = rest;
    for (char *colon, *cut = NULL; !file_exists(rest) && (colon = strrchr(rest, ':'));
         cut = colon) {
        if (cut)
            *cut = ':';
        *colon = '\0';
        argument->out = colon + 1;
    }
    struct stat status;
    if (argument->out == rest && stat(rest, &status) == 0 && S_ISFIFO(status.st_mode))
        cli_die(EXIT_USAGE, "%s is a pipe; name a file for the result, as in inout:%s:Y.npy", rest,
                rest);
    argument->array = npy_read(rest);
    if (type)
        array_convert(&argument->array, type, rest);
}

/* Takes "PREFIX:" off the front of a word. */
static bool prefix_take(char **text, const char *prefix) {
    size_t size = strlen(prefix);
    if (strncmp(*text, prefix, size) != 0 || (*text)[size] != ':')
        return false;
    *text += size + 1;
    return true;
}

/* A word that may begin with a type: a number, or an array that is to be converted. */
static void value_parse(Argument *argument, char *text) {
    argument->type = type_take(&text);
    argument->body = text;
    Number number;
    if (number_parse(argument->body, false, &number)) {
        argument->kind = ARGUMENT_NUMBER;
        return;
    }
    if (!file_exists(argument->body) && !text_ends_with(argument->body, ".npy"))
        cli_die(EXIT_USAGE, "'%s' is neither a number nor a file", argument->body);
    argument->array = npy_read(argument->body);
    if (argument->type)
        array_convert(&argument->array, argument->type, argument->body);
}

void argument_parse(Argument *argument, const char *word) {
    char *text = cli_format("%s", word);
    *argument = (Argument){ARGUMENT_ARRAY, word, text};
    argument->unchecked = prefix_take(&text, "view");
    if (*text == '@') {
        argument->kind = ARGUMENT_NAMED;
        argument->body = text + 1;
    } else if (prefix_take(&text, "out")) {
        out_parse(argument, text);
    } else if (prefix_take(&text, "inout")) {
        inout_parse(argument, text);
    } else if (prefix_take(&text, "bytes")) {
        argument->kind = ARGUMENT_BYTES;
        argument->array = npy_read(text);
    } else {
        value_parse(argument, text);
    }
    if (argument->out)
        output_check(argument->out);
}

void argument_free(Argument *argument) {
    free(argument->text);
    array_free(&argument->array);
}

static _Noreturn void argument_die(const Argument *argument, const Error *error,
                                   const char *advice) {
    cli_die(EXIT_USAGE, "argument '%s': %s%s", argument->word, error->message, advice);
}

/* A number with a type in front must be of that type, before it can suit the parameter. */
static kiln_arg number_convert(Argument *argument, const Param *param) {
    const DataType *type = argument->type;
    bool as_real = type ? type->kind == 'f' || type->kind == 'c' : param->kind == PARAM_FLOAT;
    Number number;
    Error error = {0};
    number_parse(argument->body, as_real, &number);
    if (type) {
        Param own = type_as_param(type);
        if (type->kind == 'c' && number.kind == NUMBER_REAL)
            number.kind = NUMBER_COMPLEX;
        if (as_real && number.kind == NUMBER_BOOL)
            cli_die(EXIT_USAGE, "'%s' is not a value of type %s", argument->body, type->name);
        if (!param_convert(&own, &number, argument->value, &error))
            argument_die(argument, &error, "");
        number.size = (uint8_t)type->size;
        number.name = type->name;
    }
    if (!param_convert(param, &number, argument->value, &error))
        argument_die(argument, &error,
                     *param->type || type ? "" : "; TYPE:VALUE, such as f32:1.5, gives it a type");
    return KILN_BYTES(argument->value, param->size);
}

/* A vector passed by value is made of numbers as an array is, and a struct of anything. */
static kiln_arg bytes_convert(const Argument *argument, const Param *param) {
    Param elements = *param;
    elements.size = sizeof(uint64_t);
    elements.kind = PARAM_INTEGER;
    elements.pointer = !param->pointer && !argument->unchecked;
    Error error = {0};
    if (!param_check_bytes(param, array_bytes(&argument->array), &error))
        argument_die(argument, &error, "");
    if (!param_check_array(&elements, type_scalar(argument->array.type), &error))
        cli_die(EXIT_USAGE, "argument '%s': '%s' is made of %s, but the array holds %s",
                argument->word, param->type, scalar_name(param->scalar),
                argument->array.type->name);
    return KILN_BYTES(argument->array.data, param->size);
}

static void elements_check(const Argument *argument, const Param *param) {
    const DataType *type = argument->unchecked ? NULL : argument->type;
    Error error = {0};
    if (!param_check_array(param, (Scalar){0}, &error))
        argument_die(argument, &error, "");
    if (!type || param_check_array(param, type_scalar(type), &error))
        return;
    const DataType *wanted = type_of((char)(type->kind == 'c' ? 'c' : param->scalar.kind),
                                     (uint64_t)param->scalar.size * (type->kind == 'c' ? 2 : 1));
    if (wanted && argument->kind == ARGUMENT_ARRAY && argument->body)
        cli_die(EXIT_USAGE,
                "argument '%s': %s; %s:%s converts it, and view: in front passes its bytes",
                argument->word, error.message, wanted->name, argument->body);
    cli_die(EXIT_USAGE, "argument '%s': %s; use that type, or put view: in front to pass its bytes",
            argument->word, error.message);
}

kiln_arg argument_upload(kiln *k, Argument *argument, const Param *param) {
    if (argument->kind == ARGUMENT_NUMBER)
        return number_convert(argument, param);
    if (argument->kind == ARGUMENT_BYTES)
        return bytes_convert(argument, param);
    if (argument->kind == ARGUMENT_NAMED) {
        cli_check(k, kiln_open(k, argument->body, &argument->buffer));
        argument->size = kiln_buffer_info(k, argument->buffer)->size;
        argument->type = named_type(k, argument->body);
        elements_check(argument, param);
        return KILN_BUFFER(argument->buffer);
    }
    argument->type = argument->array.type;
    argument->size = array_bytes(&argument->array);
    elements_check(argument, param);
    cli_check(k, kiln_alloc(k, max_u64(argument->size, 1), &argument->buffer));
    if (argument->array.data)
        cli_check(k, kiln_write(k, argument->buffer, 0, argument->array.data, argument->size));
    return KILN_BUFFER(argument->buffer);
}

bool argument_count(const Argument *argument, const Param *param, uint64_t *count) {
    const DataType *type = argument->type;
    uint64_t element = param->pointer ? (uint64_t)param->scalar.size * param->lanes : 0;
    if (text_ends_with(param->type, "char*") || text_ends_with(param->type, "char const*"))
        element = 1;
    /* Code that came without its types has only the array's to go by. */
    if (!*param->type && type)
        element = type->size;
    /* A thread might take a whole row, or a whole element of the array, or only a part. */
    if (!element || strchr(param->type, '[') ||
        (type && type->size > element && !argument->unchecked))
        return false;
    *count = argument->size / element;
    return argument->size % element == 0;
}

OutputFile argument_save(kiln *k, Argument *argument) {
    if (!argument->array.data)
        argument->array.data = cli_alloc(argument->size, 1);
    cli_check(k, kiln_read(k, argument->buffer, 0, argument->array.data, argument->size));
    OutputFile output = npy_create(argument->out, &argument->array, NULL);
    output_write(&output, argument->array.data, argument->size);
    output_finish(&output);
    return output;
}
