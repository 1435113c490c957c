/* Bad requests are refused by the field's name, and the connection goes on working. */
#include "tests/signal/suites.h"

typedef struct {
    const char *fields;
    ErrorCode code;
    const char *words;
} Refusal;

/* In `fields`, A stands for a buffer of 4,096 bytes and B for another. */
static void refusals_check(const Daemon *daemon, const char *method, const Refusal *refusals) {
    Raw *raw = test_raw(daemon);
    unsigned long long a = map_u64(raw_ok(raw, "alloc", "{size: 4096}"), "buffer");
    unsigned long long b = map_u64(raw_ok(raw, "alloc", "{size: 4096}"), "buffer");
    for (const Refusal *refusal = refusals; refusal->fields; refusal++) {
        char fields[1024] = "{";
        size_t used = 1;
        for (const char *c = refusal->fields; *c; c++)
            used += *c == 'A' || *c == 'B'
                        ? (size_t)sprintf(fields + used, "%llu", *c == 'A' ? a : b)
                        : (size_t)sprintf(fields + used, "%c", *c);
        sprintf(fields + used, "}");
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
        bool succeeded = raw_call(raw, method, fields, 0);
        check_error_at(__FILE__, __LINE__, fields, succeeded, &raw->error, refusal->code,
                       WORDS(refusal->words));
    }
    raw_ok(raw, "sync", "{}");
}

#define TEMPLATES "templates: {buffer: A, count: 2, length: 64}, "
#define SEGMENTS "segments: {buffer: A, offset: 1024, count: 3, length: 64}, "
#define PAIRS "n: 64, " TEMPLATES SEGMENTS
#define BAD ERR_BAD_ARGUMENT

SIGNAL_TEST(test_refusals) {
    static const Refusal REFUSALS[] = {
        {"n: 0, " TEMPLATES SEGMENTS "output: 'max'", BAD, "'n'"},
        {"n: 134217729, " TEMPLATES SEGMENTS "output: 'max'", ERR_LIMIT, "'n'"},
        {"n: 63, " TEMPLATES SEGMENTS "output: 'max'", BAD, "'templates': length 64"},
        {"n: 64, templates: {buffer: A, count: 9, length: 64}, " SEGMENTS "output: 'max'", BAD,
         "'templates': the buffer is too small"},
        {"n: 64, " TEMPLATES
         "segments: {buffer: A, count: 2, length: 8, stride: 2305843009213693952}, output: 'max'",
         BAD, "'segments': the buffer is too small"},
        {"n: 64, " TEMPLATES "segments: {buffer: A, offset: 4, count: 1, length: 8}, output: 'max'",
         BAD, "'segments': offset 4"},
        {"n: 64, " TEMPLATES "segments: {buffer: 999999, count: 1, length: 8}, output: 'max'",
         ERR_BAD_HANDLE, "'segments'"},
        {PAIRS "output: 'max', pairing: 'zip'", BAD, "zip"},
        {PAIRS "output: 'max', kmin: 9, kmax: 8", BAD, "kmin 9 is greater than kmax 8"},
        {PAIRS "output: 'max', kmin: [1, 9], kmax: 8", BAD, "for template 1"},
        {PAIRS "output: 'max', kmax: 65", BAD, "'kmax': 65 is past n"},
        {PAIRS "output: 'max', kmin: [1, 2, 3]", BAD, "'kmin': expected 2 values"},
        {PAIRS "output: 'max', stop: [64, 64, 65]", BAD, "'stop': value 2: 65 is past n"},
        {PAIRS "output: 'max', start: 5, stop: 4", BAD, "start 5 is greater than stop 4"},
        {PAIRS "output: 'max', scale: 'five'", BAD, "'scale': 4 bytes"},
        {PAIRS "output: 'max', by: 'phase'", BAD, "by 'phase'"},
        {PAIRS "output: 'max', stack: 'power', start: [0, 1, 2]", BAD, "one window"},
        {PAIRS "output: 'real', crop: true, stop: {buffer: B}", BAD, "'crop'"},
        {PAIRS "output: 'max', out: {buffer: B, count: 5}", ERR_LIMIT, "6 records do not fit"},
        {PAIRS "output: 'max', scale: {buffer: B, offset: 4076}", BAD,
         "'scale': the buffer is too small"},
        {PAIRS "output: 'loudest'", BAD, "output 'loudest'"},
        {PAIRS "output: 'peaks'", BAD, "'threshold'"},
        {PAIRS "output: 'peaks', threshold: 1, cluster: 0", BAD, "'cluster'"},
        {PAIRS "output: 'max', cluster: 4", BAD, "'cluster'"},
        {PAIRS "output: 'max', max_peaks: 3000001", ERR_LIMIT, "'max_peaks'"},
        {PAIRS "output: 'max', max_peaks: 205, out: {buffer: B}", BAD,
         "'out': the buffer is too small"},
        {PAIRS "output: 'complex'", BAD, "'out' is missing"},
        {PAIRS "output: 'complex', out: {buffer: B, offset: 1032}", BAD,
         "'out': the buffer is too small"},
        {PAIRS "output: 'power', out: {buffer: B, stride: 63}", BAD, "'out': stride"},
        {PAIRS "output: 'power', out: {buffer: A, offset: 2556}", BAD, "'out' overlaps 'segments'"},
        {PAIRS "output: 'half', kmin: {buffer: B}, out: {buffer: B}", BAD, "'out' overlaps 'kmin'"},
        {PAIRS "output: 'none', out: {buffer: B}", BAD, "'out'"},
        {PAIRS "output: 'max', store: {source: '', name: 'f'}", BAD, "'store'"},
        {"n: 4194301, " TEMPLATES SEGMENTS "output: 'max', path: 'fused'", ERR_UNSUPPORTED,
         "prime factor"},
        {0},
    };
    refusals_check(*state, "correlate", REFUSALS);
}

#define PEAK "peaks: {buffer: B, count: 1}, "
#define SIGNAL "signal: {buffer: B, length: 100}, "

SIGNAL_TEST(test_other_refusals) {
    static const Refusal SUMS[] = {
        {PAIRS PEAK "edges: [4]", BAD, "bands"},
        {PAIRS PEAK "edges: [4, 9, 8]", BAD, "'edges': value 2"},
        {PAIRS PEAK "edges: [4, 65]", BAD, "65 is past n"},
        {PAIRS PEAK "edges: [1, 2, 3, 4, 5], edges_per: 'template'", BAD, "'edges': expected 4"},
        {PAIRS PEAK "edges: {buffer: B}", BAD, "bands"},
        {PAIRS PEAK "edges: [1, 2], out: {buffer: B, offset: 16}", BAD, "overlaps 'peaks'"},
        {PAIRS "peaks: 'short', edges: [1, 2]", BAD, "whole records"},
        {PAIRS "peaks: 'twenty bytes of text', edges: [1, 2]", BAD, "not a pair"},
        {0},
    };
    static const Refusal TIME[] = {
        {SIGNAL TEMPLATES "output: 'max', mode: 'same'", BAD, "mode 'same'"},
        {"signal: {buffer: B, length: 0}, " TEMPLATES "output: 'max'", BAD, "'signal'"},
        {"signal: {buffer: B, length: 513}, " TEMPLATES "output: 'max'", BAD,
         "'signal': the buffer"},
        {SIGNAL "templates: {buffer: A, count: 1, length: 0}, output: 'max'", BAD, "'templates'"},
        {SIGNAL TEMPLATES "output: 'real', out: {buffer: B}", BAD, "overlaps 'signal'"},
        {0},
    };
    static const Refusal FFT[] = {
        {"shape: [], input: {buffer: A}, out: {buffer: B}", BAD, "'shape'"},
        {"shape: [4, 0], input: {buffer: A}, out: {buffer: B}", BAD, "'shape'"},
        {"shape: [65536, 65536], input: {buffer: A}, out: {buffer: B}", ERR_LIMIT, "'shape'"},
        {"shape: 8, batch: 65, input: {buffer: A}, out: {buffer: B}", BAD, "'input': the buffer"},
        {"shape: 8, input: {buffer: A}", BAD, "'out' is missing"},
        {"shape: 8, input: {buffer: A, stride: 7}, out: {buffer: B}", BAD, "'input': stride"},
        {"shape: 8, input: {buffer: A}, out: {buffer: A, offset: 8}", BAD, "overlaps 'input'"},
        {"shape: 8, type: 'r2c', input: {buffer: A}, out: {buffer: A}", BAD, "overlaps 'input'"},
        {"shape: 8, type: 'r2c', inverse: true, input: {buffer: A}, out: {buffer: B}", BAD,
         "'inverse'"},
        {"shape: 8, precision: 'double', input: {buffer: A, offset: 8}, out: {buffer: B}", BAD,
         "offset 8"},
        {"shape: 8, out: {buffer: B}, load: {source: '', name: 'f()'}", BAD, "'load': name"},
        {"shape: 8, out: {buffer: B}, load: {source: '// p', name: 'f', params_global: 'p'}", BAD,
         "params_global 'p'"},
        {"shape: 8, out: {buffer: B}, load: {source: '', name: 'f', params: [5]}", BAD, "'params'"},
        {0},
    };
    refusals_check(*state, "band_sums", SUMS);
    refusals_check(*state, "correlate_time", TIME);
    refusals_check(*state, "fft", FFT);
}
