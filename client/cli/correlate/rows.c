#include "client/cli/correlate/rows.h"

#include <inttypes.h>
#include <math.h>

#include "proto/requests_signal.h"

/* A row whose largest part lies between these keeps all of float32's precision. */
#define NARROW_LEAST 0x1p-90
#define NARROW_MOST 0x1p110

void rows_read(Rows *rows, const char *word, unsigned rank) {
    rows->label = word;
    if (*word == '@') {
        rows->named = word + 1;
        return;
    }
    Array *array = &rows->array;
    *array = npy_read(word);
    if (array->rank < 1 || array->rank > rank)
        cli_die(EXIT_USAGE, "%s has %u dimensions, and must have 1 to %u", word, array->rank, rank);
    Array outer = *array;
    uint64_t length = array->shape[--outer.rank];
    if (array_count(&outer) > INT32_MAX || length > UINT32_MAX)
        cli_die(EXIT_USAGE, "%s is too large", word);
    rows->count = (uint32_t)array_count(&outer);
    rows->length = (uint32_t)length;
}

void rows_open(kiln *k, Rows *rows, uint64_t length, uint64_t count) {
    if (!rows->named)
        return;
    cli_check(k, kiln_open(k, rows->named, &rows->buffer));
    uint64_t size = kiln_buffer_info(k, rows->buffer)->size;
    const DataType *type = rows->array.type;
    if (count)
        length = size / type->size / count;
    if (!length)
        cli_die(EXIT_USAGE, "--length must say how long the rows of %s are", rows->label);
    uint64_t each = length * type->size;
    if (size % each || size / each > INT32_MAX || length > UINT32_MAX)
        cli_die(EXIT_USAGE,
                "%s holds %" PRIu64 " bytes, which are not rows of %" PRIu64 " %s; see --length",
                rows->label, size, length, type->numpy);
    rows->count = (uint32_t)(size / each);
    rows->length = (uint32_t)length;
}

static void rows_convert(Rows *rows, const char *name) {
    const DataType *type = type_find(str_from(name));
    Array *array = &rows->array;
    if (array->type == type)
        return;
    unsigned parts = type->kind == 'c' ? 2 : 1;
    void *data = cli_alloc(array_count(array), type->size);
    for (uint64_t row = 0, at = 0; row < rows->count; row++) {
        for (uint64_t i = 0; i < (uint64_t)rows->length * parts; i++, at++) {
            double value = array_value(array, at / parts, at % parts);
            if (type->size / parts == sizeof(double))
                ((double *)data)[at] = value;
            else
                ((float *)data)[at] =
                    (float)(rows->exponents ? ldexp(value, -rows->exponents[row]) : value);
        }
    }
    array_free(array);
    array->data = data;
    array->type = type;
}

static int32_t row_exponent(const Rows *rows, uint64_t row, uint32_t kmin, uint32_t kmax) {
    double largest = 0;
    for (uint64_t i = 2 * (uint64_t)kmin; i < 2 * min_u64(kmax, rows->length); i++) {
        double size = fabs(array_value(&rows->array, row * rows->length + i / 2, i % 2));
        if (size > largest && isfinite(size))
            largest = size;
    }
    int exponent = 0;
    if (largest < NARROW_LEAST || largest > NARROW_MOST)
        frexp(largest, &exponent);
    return exponent;
}

void rows_to_spectra(Rows *rows, uint32_t kmin, uint32_t kmax) {
    const DataType *type = rows->array.type;
    if (rows->named)
        return;
    bool wide = type == type_find(str_from("f64")) || type == type_find(str_from("c128"));
    for (uint32_t row = 0; wide && row < rows->count; row++) {
        int32_t exponent = row_exponent(rows, row, kmin, kmax);
        if (exponent && !rows->exponents)
            rows->exponents = cli_alloc(rows->count, sizeof *rows->exponents);
        if (exponent)
            rows->exponents[row] = exponent;
    }
    rows_convert(rows, "c64");
}

kiln_sample_type rows_sample_type(const Rows *rows) {
    static const char *const TYPES[] = SAMPLE_TYPE_WORDS;
    for (unsigned i = 0; i < COUNT_OF(TYPES); i++)
        if (strcmp(TYPES[i], rows->array.type->name) == 0)
            return KILN_SAMPLE_F32 + i;
    return KILN_SAMPLE_DEFAULT;
}

void rows_to_series(Rows *rows) {
    if (!rows->named && !rows_sample_type(rows))
        rows_convert(rows, rows->array.type->size < sizeof(float) ? "f32" : "f64");
}

kiln_rows rows_upload(kiln *k, Rows *rows, uint32_t first, uint32_t count) {
    uint64_t each = (uint64_t)rows->length * rows->array.type->size;
    if (rows->named)
        return (kiln_rows){rows->buffer, count, rows->length, first * each};
    if (!rows->buffer)
        cli_check(k, kiln_alloc(k, max_u64(count * each, 1), &rows->buffer));
    cli_check(k, kiln_write(k, rows->buffer, 0, rows->array.data + first * each, count * each));
    return (kiln_rows){rows->buffer, count, rows->length};
}

void rows_free(Rows *rows) {
    array_free(&rows->array);
    free(rows->exponents);
}
