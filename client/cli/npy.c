#include "client/cli/npy.h"

#include <ctype.h>
#include <inttypes.h>

enum { MAGIC_SIZE = 6, HEADER_ALIGNMENT = 64, PREAMBLE_SIZE = 10 };

static const char magic[] = "\x93NUMPY";

/* The header is a Python dict, of which this reads as much as NumPy ever writes. */
typedef struct {
    const char *path;
    const char *at, *end;
    Array *array;
    bool swapped, fortran;
} Header;

static _Noreturn void header_die(const Header *header, const char *expected) {
    cli_die(EXIT_USAGE, "%s: the .npy header is malformed: expected %s at \"%.*s\"", header->path,
            expected, (int)min_u64((uint64_t)(header->end - header->at), 24), header->at);
}

static bool header_accept(Header *header, const char *token) {
    while (header->at < header->end && isspace((unsigned char)*header->at))
        header->at++;
    size_t size = strlen(token);
    if ((size_t)(header->end - header->at) < size || memcmp(header->at, token, size) != 0)
        return false;
    header->at += size;
    return true;
}

static void header_expect(Header *header, const char *token) {
    if (!header_accept(header, token))
        header_die(header, token);
}

static Str header_string(Header *header) {
    if (!header_accept(header, "'") && !header_accept(header, "\""))
        header_die(header, "a string");
    const char *close = memchr(header->at, header->at[-1], (size_t)(header->end - header->at));
    if (!close)
        header_die(header, "the end of a string");
    Str text = {header->at, (size_t)(close - header->at)};
    header->at = close + 1;
    return text;
}

static uint64_t header_length(Header *header) {
    header_accept(header, "");
    const char *start = header->at;
    uint64_t length = 0;
    for (; header->at < header->end && isdigit((unsigned char)*header->at); header->at++) {
        if (length > INT64_MAX / 10)
            header_die(header, "a smaller length");
        length = length * 10 + (uint64_t)(*header->at - '0');
    }
    if (header->at == start)
        header_die(header, "a length");
    header_accept(header, "L"); /* from Python 2 */
    return length;
}

static void header_shape(Header *header) {
    Array *array = header->array;
    header_expect(header, "(");
    for (array->rank = 0; !header_accept(header, ")");) {
        if (array->rank == RANK_MAX)
            header_die(header, "fewer dimensions");
        array->shape[array->rank++] = header_length(header);
        if (!header_accept(header, ",")) {
            header_expect(header, ")");
            break;
        }
    }
}

static void header_descr(Header *header) {
    if (header_accept(header, "["))
        cli_die(EXIT_USAGE, "%s is a structured array; save one field of it", header->path);
    Str descr = header_string(header);
    Header rest = {header->path, descr.data, descr.data + descr.size};
    bool big = header_accept(&rest, ">");
    if (!big && !header_accept(&rest, "<") && !header_accept(&rest, "|"))
        header_accept(&rest, "=");
    header->swapped = big;
    char *end = NULL;
    if (rest.at < rest.end)
        header->array->type = type_of(rest.at[0], strtoull(rest.at + 1, &end, 10));
    if (end != rest.end || !header->array->type)
        cli_die(EXIT_USAGE,
                "%s holds the dtype '%.*s'; kiln reads booleans, integers, and real "
                "or complex floats of up to double precision",
                header->path, STR_ARG(descr));
}

static void header_order(Header *header) {
    header->fortran = header_accept(header, "True");
    if (!header->fortran)
        header_expect(header, "False");
}

static void header_parse(Header *header) {
    static const struct {
        const char *key;
        void (*parse)(Header *header);
    } entries[] = {
        {"descr", header_descr}, {"fortran_order", header_order}, {"shape", header_shape}};
    bool seen[COUNT_OF(entries)] = {false};
    header_expect(header, "{");
    while (!header_accept(header, "}")) {
        Str key = header_string(header);
        size_t i = 0;
        while (i < COUNT_OF(entries) && !str_is(key, entries[i].key))
            i++;
        if (i == COUNT_OF(entries))
            cli_die(EXIT_USAGE, "%s: the .npy header has the unknown key '%.*s'", header->path,
                    STR_ARG(key));
        header_expect(header, ":");
        entries[i].parse(header);
        seen[i] = true;
        header_accept(header, ",");
    }
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (!seen[i])
            cli_die(EXIT_USAGE, "%s: the .npy header lacks '%s'", header->path, entries[i].key);
}

static Header header_find(const char *path, Str file, Array *array) {
    if (file.size >= 2 && memcmp(file.data, "PK", 2) == 0)
        cli_die(EXIT_USAGE, "%s is a .npz archive; save one array with numpy.save", path);
    if (file.size < MAGIC_SIZE + 2 || memcmp(file.data, magic, MAGIC_SIZE) != 0)
        cli_die(EXIT_USAGE, "%s is not a .npy file", path);
    const unsigned char *version = (const unsigned char *)file.data + MAGIC_SIZE;
    if (version[0] < 1 || version[0] > 3)
        cli_die(EXIT_USAGE, "%s has .npy version %u.%u; kiln reads versions 1 to 3", path,
                version[0], version[1]);
    size_t width = version[0] == 1 ? 2 : 4;
    size_t start = MAGIC_SIZE + 2 + width;
    size_t size = 0;
    for (size_t i = 0; i < width && start <= file.size; i++)
        size |= (size_t)version[2 + i] << 8 * i;
    if (start + size > file.size)
        cli_die(EXIT_USAGE, "%s is truncated within its header", path);
    return (Header){path, file.data + start, file.data + start + size, array};
}

static void bytes_swap(Array *array) {
    unsigned width = array->type->size / (array->type->kind == 'c' ? 2 : 1);
    char *end = array->data + array_bytes(array);
    for (char *word = array->data; word < end; word += width) {
        for (unsigned i = 0; i < width / 2; i++) {
            char byte = word[i];
            word[i] = word[width - 1 - i];
            word[width - 1 - i] = byte;
        }
    }
}

/* Walks the elements in the file's order, in which the first axis is the fastest. */
static void order_transpose(Array *array) {
    uint64_t count = array_count(array);
    unsigned size = array->type->size;
    uint64_t strides[RANK_MAX];
    uint64_t index[RANK_MAX] = {0};
    uint64_t stride = size;
    for (unsigned axis = array->rank; axis--; stride *= array->shape[axis])
        strides[axis] = stride;
    char *ordered = cli_alloc(count, size);
    for (uint64_t from = 0, to = 0; from < count; from++) {
        memcpy(ordered + to, array->data + from * size, size);
        for (unsigned axis = 0; axis < array->rank; axis++) {
            to += strides[axis];
            if (++index[axis] < array->shape[axis])
                break;
            to -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
    free(array->data);
    array->data = ordered;
}

Array npy_read(const char *path) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "'<' is taken to be native");
    size_t size;
    Array array = {.data = cli_read_file(path, &size)};
    Header header = header_find(path, (Str){array.data, size}, &array);
    header_parse(&header);
    size_t held = size - (size_t)(header.end - array.data);
    if (held < array_bytes(&array))
        cli_die(EXIT_USAGE, "%s is truncated: its shape needs %" PRIu64 " bytes, and it holds %zu",
                path, array_bytes(&array), held);
    memmove(array.data, header.end, array_bytes(&array));
    if (header.swapped)
        bytes_swap(&array);
    if (header.fortran && array.rank > 1)
        order_transpose(&array);
    return array;
}

OutputFile npy_create(const char *path, const Array *layout, const char *descr) {
    char shape[RANK_MAX * 24] = "";
    for (unsigned axis = 0; axis < layout->rank; axis++)
        snprintf(strchr(shape, '\0'), 24, "%" PRIu64 ",", layout->shape[axis]);
    CLEANUP(pointer_free)
    char *type = descr ? cli_format("%s", descr)
                       : cli_format("'%c%c%u'", layout->type->size == 1 ? '|' : '<',
                                    layout->type->kind, layout->type->size);
    CLEANUP(pointer_free)
    char *dict = cli_format("{'descr': %s, 'fortran_order': False, 'shape': (%s), }", type, shape);
    int size = (int)round_up(PREAMBLE_SIZE + strlen(dict) + 1, HEADER_ALIGNMENT) - PREAMBLE_SIZE;
    OutputFile output = output_open(path);
    const char version_and_size[] = {1, 0, (char)(size & 255), (char)(size >> 8)};
    CLEANUP(pointer_free) char *padded = cli_format("%-*s\n", size - 1, dict);
    output_write(&output, magic, MAGIC_SIZE);
    output_write(&output, version_and_size, sizeof version_and_size);
    output_write(&output, padded, (size_t)size);
    return output;
}

void npy_write(const char *path, const Array *array) {
    OutputFile output = npy_create(path, array, NULL);
    output_write(&output, array->data, array_bytes(array));
    output_close(&output);
}
