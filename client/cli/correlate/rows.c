#include "client/cli/correlate/rows.h"

#include <inttypes.h>
#include <math.h>

#include "proto/requests_signal.h"

enum { OCTAVES = 124 }; /* float32 keeps all its digits within this many on either side of 1 */

/* A product of bins within these shares of their rows' largest outweighs all that is lost. */
#define LOUD 0x1p-100
#define AUDIBLE 0x1p-90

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

/* A bin's larger part, or zero where it is not finite or not stored. */
static double bin_size(const Rows *rows, uint64_t row, uint64_t k) {
    if (k >= rows->length)
        return 0;
    uint64_t at = row * rows->length + k;
    double size =
        fmax(fabs(array_value(&rows->array, at, 0)), fabs(array_value(&rows->array, at, 1)));
    return isfinite(size) ? size : 0;
}

/* The largest size, and in `*least` the smallest above zero. */
static double row_span(const Rows *rows, uint64_t row, Bins bins, double *least) {
    double most = 0;
    *least = INFINITY;
    for (uint64_t k = bins.from; k < min_u64(bins.to, rows->length); k++) {
        double size = bin_size(rows, row, k);
        most = size > most ? size : most;
        *least = size > 0 && size < *least ? size : *least;
    }
    return most;
}

static double *rows_largest(const Rows *rows, Bins bins) {
    double *largest = cli_alloc(rows->count, sizeof *largest);
    for (uint32_t row = 0; row < rows->count; row++)
        largest[row] = row_span(rows, row, bins, &(double){0});
    return largest;
}

/* Whether every row of the partner is audible at some bin where this row is at least `loud`. */
static bool loss_is_harmless(const Rows *rows, uint32_t row, double loud, Bins bins,
                             const Rows *partner, const double *largest) {
    uint64_t end = min_u64(bins.to, rows->length);
    uint64_t first = bins.from;
    while (first < end && bin_size(rows, row, first) < loud)
        first++;
    bool heard = first < end;
    for (uint32_t other = 0; heard && other < partner->count; other++) {
        heard = false;
        for (uint64_t k = first; !heard && k < end; k++)
            heard = bin_size(rows, row, k) >= loud &&
                    bin_size(partner, other, k) >= AUDIBLE * largest[other];
    }
    return heard;
}

void rows_measure(Rows *rows, const Rows *partner, Bins any, Bins every) {
    const DataType *type = rows->array.type;
    bool wide = type == type_find(str_from("f64")) || type == type_find(str_from("c128"));
    CLEANUP(pointer_free) double *largest = NULL;
    for (uint32_t row = 0; wide && row < rows->count; row++) {
        double least = 0;
        double most = row_span(rows, row, any, &least);
        if (most == 0 || (ilogb(least) >= -OCTAVES && ilogb(most) < OCTAVES))
            continue;
        if (!rows->exponents)
            rows->exponents = cli_alloc(rows->count, sizeof *rows->exponents);
        int middle = (ilogb(least) + ilogb(most)) / 2;
        rows->exponents[row] = middle > ilogb(most) - OCTAVES ? middle : ilogb(most) - OCTAVES;
        if (ilogb(most) - ilogb(least) <= 2 * OCTAVES)
            continue;
        if (partner && !largest)
            largest = rows_largest(partner, any);
        if (!partner || !loss_is_harmless(rows, row, LOUD * most, every, partner, largest))
            cli_die(EXIT_USAGE,
                    "the bins of row %u of %s span more than float32's range, and the faintest may "
                    "matter; set those that do not to zero",
                    row, rows->label);
    }
}

void rows_to_spectra(Rows *rows) {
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
