/* An input of `kiln correlate`: rows from a file, or from a named buffer. */
#pragma once

#include "client/cli/npy.h"

typedef struct {
    const char *label;
    const char *named; /* the buffer's name, or NULL for a file */
    Array array;       /* a named buffer has only its type */
    uint32_t count, length;
    int32_t *exponents; /* the power of two that each row was divided by, or NULL */
    kiln_buffer buffer;
} Rows;

/* Reads a file of at most `rank` dimensions, or notes the name of @NAME. */
void rows_read(Rows *rows, const char *word, unsigned rank);
/* Opens a named buffer as rows of `length` samples, or with `count` as so many rows. */
void rows_open(kiln *k, Rows *rows, uint64_t length, uint64_t count);

/* The bins from `from` up to `to`. */
typedef struct {
    uint32_t from, to;
} Bins;

/*
 * Finds the exponents that bring all of a float64 file's bins within `any` band into float32's
 * range. A row that spans more loses its faintest bins. It is refused if they may matter: if a row
 * of `partner` is silent wherever this one is loud within `every` band, or if there is no `partner`
 * on the host to tell.
 */
void rows_measure(Rows *rows, const Rows *partner, Bins any, Bins every);
/* Converts a file to complex64, divided by its exponents. */
void rows_to_spectra(Rows *rows);
/* Converts a file to the smallest type that the daemon reads and that loses none of its digits. */
void rows_to_series(Rows *rows);
kiln_sample_type rows_sample_type(const Rows *rows);
/* Gives `count` rows from `first` on in a buffer. A file's rows share one, sized by the first call.
 */
kiln_rows rows_upload(kiln *k, Rows *rows, uint32_t first, uint32_t count);
void rows_free(Rows *rows);
