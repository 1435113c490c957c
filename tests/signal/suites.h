/* The tests of test-correlate, which share one daemon so that each kernel is compiled once. */
#pragma once

#include "tests/signal/search.h"

enum { LOG_MAX = 22 };

/*
 * One stage, several, and two passes; tiles that the pairs or the columns do not fill; every way to
 * split a radix; every narrow prime, and wide ones in each pass.
 */
static const uint32_t MIXED_LENGTHS[] = {1001,  30375, 444,    3,      31,      6,      100,
                                         486,   12192, 3072,   7429,   20000,   44100,  74000,
                                         98304, 36408, 392863, 823543, 1000000, 3000000};

/*
 * For Bluestein's method: in one block, in two, and in two passes; each share of the convolution
 * that the samples can take. One-sided, 43, 683 and 43691 fill theirs exactly, and 1366 needs one
 * point more.
 */
static const uint32_t CHIRP_LENGTHS[] = {683,  1366, 20011, 43691, 43,     131,    508,
                                         1517, 4099, 10007, 65537, 250007, 2000003};

// clang-format off
#define SIGNAL_TESTS(X) \
    X(test_fused_lengths) X(test_mixed_lengths) X(test_large_batches) X(test_long_chains) \
    X(test_chirp_lengths) X(test_every_field) \
    X(test_values_from_buffers) X(test_dense_outputs) X(test_half_rounds_to_nearest) \
    X(test_band_edges) X(test_negative_chirp) X(test_nonfinite_pairs) X(test_empty_requests) \
    X(test_window_edges) X(test_cluster_rule) X(test_ties_go_to_the_earliest) \
    X(test_loudest_are_kept) X(test_more_peaks_than_a_list) X(test_more_pairs_than_a_slice) \
    X(test_records_in_a_buffer) X(test_long_list_of_maxima) \
    X(test_band_sums) X(test_band_sums_late_index) X(test_band_sums_from_buffers) X(test_gw150914) \
    X(test_time_domain) X(test_time_domain_many_templates) \
    X(test_bank_in_host_memory) X(test_knots_and_norms) X(test_stacked_channels) \
    X(test_refusals) X(test_other_refusals) X(test_no_stale_state) X(test_two_clients) \
    X(test_warm_requests_build_nothing) X(test_search_ends_with_its_client) \
    X(test_search_through_the_library_ends_with_its_client)
// clang-format on

#define SIGNAL_TEST(name) void name(void **state __attribute__((unused)))
#define SIGNAL_TEST_PROTOTYPE(name) SIGNAL_TEST(name);
SIGNAL_TESTS(SIGNAL_TEST_PROTOTYPE)
