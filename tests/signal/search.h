/* A correlate request together with its inputs on the host, so that it can be checked. */
#pragma once

#include "tests/signal/reference.h"

typedef struct {
    kiln *k;
    kiln_correlate_options options;
    Complex *templates, *segments;
    char what[64]; /* for messages */
} Search;

/* Random rows. Fill in the rest of `options`; "one per" values must have their `values`. */
Search search_new(kiln *k, uint32_t n, uint32_t templates, uint32_t segments, uint32_t length,
                  kiln_path path);
/* Sends the rows again after a change. */
void search_upload(const Search *search);
/* Makes one template such that z is `series` for segment 0, whose rows must have n bins. */
void search_plant(const Search *search, uint32_t template_index, const Wide *series);

size_t search_pairs(const Search *search);
/* The pair's indices and window. */
Row search_row(const Search *search, size_t pair);
/* The pair's scaled product, zero outside the band: n bins in test_memory. */
Wide *search_product(const Search *search, size_t pair);

/* The rows of a dense output, whose samples have `size` bytes, over POISON. */
void *search_dense(const Search *search, kiln_output_kind output, size_t size);
kiln_peaks *search_records(const Search *search, kiln_output_kind output, double threshold,
                           uint32_t cluster);

/* Checks `complex` against float64 and returns it. Outside the windows it must be untouched. */
Complex *search_check_complex(const Search *search);
/* Checks records against the rows that the same path gave. Returns how many there were. */
size_t search_check_records(const Search *search, const Complex *z, kiln_output_kind output,
                            double threshold, uint32_t cluster);
/* All of the above, with a threshold that one sample in a few dozen passes. */
void search_check(const Search *search);
/* The same on fresh rows, one-sided and two-sided, which take different branches of a kernel. */
void search_check_length(kiln *k, uint32_t n, kiln_path path);

/* A length and a path for each kind of kernel; fewer and shorter ones on the CPU device. */
typedef struct {
    uint32_t n;
    kiln_path path;
    bool by_chirp;
} Route;

/* Ends with n = 0. */
const Route *routes(void);

/* How many plans, module loads and compiles its user has needed. */
uint64_t daemon_builds(Daemon *daemon);
