#include "client/cli/correlate/lists.h"

#include <inttypes.h>
#include <math.h>

static Words parsed;

static void *list_alloc(size_t count, size_t size) {
    char *values = cli_alloc(count, size);
    words_add(&parsed, values);
    return values;
}

void lists_free(void) {
    for (size_t i = 0; i < parsed.count; i++)
        free((void *)parsed.items[i]);
    words_free(&parsed);
}

static Array array_parse(const char *text, const char *option) {
    if (text_ends_with(text, ".npy")) {
        Array array = npy_read(text);
        if (array.type->kind == 'c')
            cli_die(EXIT_USAGE, "%s: %s must hold real numbers", option, text);
        return array;
    }
    Array array = {type_of('f', sizeof(double)), 1};
    double *values = cli_alloc(strlen(text) + 1, sizeof *values);
    CLEANUP(pointer_free) char *copy = cli_format("%s", text);
    for (char *rest = copy; rest;)
        values[array.shape[0]++] = parse_number(strsep(&rest, ","), option);
    array.data = (char *)values;
    return array;
}

kiln_numbers numbers_parse(ListSpec spec) {
    if (!spec.text)
        return (kiln_numbers){0};
    CLEANUP(array_free) Array array = array_parse(spec.text, spec.option);
    uint64_t given = array_count(&array);
    uint64_t count = given == 1 || spec.rows == UINT64_MAX ? given : spec.rows * spec.columns;
    uint64_t rows = array.rank == 2 ? array.shape[0] : 1;
    uint64_t columns = array.rank ? array.shape[array.rank - 1] : 1;
    bool flat = given == 1 || (array.rank == 1 && given == count);
    if (!flat && (array.rank > 2 || (rows != 1 && rows != spec.rows) ||
                  (columns != 1 && columns != spec.columns)))
        cli_die(EXIT_USAGE,
                "%s has %" PRIu64 " values, whose shape does not suit the %" PRIu64 " %s",
                spec.option, given, count, spec.owners);
    double *values = list_alloc(count, sizeof *values);
    for (uint64_t i = 0; i < count; i++)
        values[i] = array_value(
            &array, flat ? i : i / spec.columns % rows * columns + i % spec.columns % columns, 0);
    return (kiln_numbers){values, count};
}

static uint32_t *whole_numbers(ListSpec spec, double least, double most, size_t *count) {
    kiln_numbers numbers = numbers_parse(spec);
    uint32_t *values = numbers.values ? list_alloc(numbers.count, sizeof *values) : NULL;
    for (size_t i = 0; values && i < numbers.count; i++) {
        double value = numbers.values[i];
        if (!(value >= least && value <= most) || value != floor(value))
            cli_die(EXIT_USAGE, "%s: %g is not %s", spec.option, value,
                    least < 0 ? "a 32-bit integer" : "an index");
        values[i] = (uint32_t)(int64_t)value;
    }
    *count = numbers.count;
    return values;
}

kiln_indices indices_parse(ListSpec spec) {
    kiln_indices list = {0};
    list.values = whole_numbers(spec, 0, UINT32_MAX, &list.count);
    return list;
}

kiln_integers integers_parse(ListSpec spec) {
    kiln_integers list = {0};
    list.values = (const int32_t *)whole_numbers(spec, INT32_MIN, INT32_MAX, &list.count);
    return list;
}
