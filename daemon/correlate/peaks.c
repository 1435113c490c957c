#include "daemon/correlate/peaks.h"

#include <inttypes.h>
#include <math.h>

enum { KEY_BYTES = 12, DIGITS = 256 };

void peaks_free(Peaks *peaks) {
    free(peaks->records);
    peaks->records = NULL;
}

bool peaks_reserve(Peaks *peaks, size_t count, Record **room, Error *error) {
    if (!peaks->records || peaks->count + count > peaks->capacity) {
        size_t capacity = max_u64(peaks->count * 2 + count, 1);
        Record *grown = reallocarray(peaks->records, capacity, sizeof *grown);
        if (!grown)
            return fail_memory(error);
        peaks->records = grown;
        peaks->capacity = capacity;
    }
    *room = peaks->records + peaks->count;
    return true;
}

/* Orders records as their heights do. */
static uint64_t record_rank(const Peaks *peaks, size_t i) {
    double height = record_height(&peaks->records[i], peaks->by_real) + 0.0;
    uint64_t bits = 0;
    memcpy(&bits, &height, sizeof bits);
    return bits >> 63 ? ~bits : bits | 1ULL << 63;
}

/* One byte of the sort key, from the least significant. */
static unsigned record_digit(const Record *record, unsigned place) {
    uint32_t word = place < 4   ? record->index
                    : place < 8 ? record->segment_index
                                : record->template_index;
    return word >> (place % 4 * 8) & (DIGITS - 1);
}

static bool record_precedes(const Record *a, const Record *b) {
    if (a->template_index != b->template_index)
        return a->template_index < b->template_index;
    return a->segment_index != b->segment_index ? a->segment_index < b->segment_index
                                                : a->index < b->index;
}

static void records_distribute(const Record *from, Record *to, size_t count, unsigned place) {
    size_t starts[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[record_digit(&from[i], place) + 1]++;
    for (unsigned digit = 0; digit < DIGITS; digit++)
        starts[digit + 1] += starts[digit];
    for (size_t i = 0; i < count; i++)
        to[starts[record_digit(&from[i], place)]++] = from[i];
}

/* A radix sort: qsort would take longer than the device took to find the records. */
bool records_sort(Record *records, size_t count, Error *error) {
    size_t sorted = 1;
    while (sorted < count && record_precedes(&records[sorted - 1], &records[sorted]))
        sorted++;
    if (sorted >= count)
        return true;
    Record varying = {0};
    for (size_t i = 1; i < count; i++) {
        varying.template_index |= records[i].template_index ^ records->template_index;
        varying.segment_index |= records[i].segment_index ^ records->segment_index;
        varying.index |= records[i].index ^ records->index;
    }
    CLEANUP(pointer_free) Record *spare = malloc(count * sizeof *spare);
    if (!spare)
        return fail_memory(error);
    Record *from = records;
    for (unsigned place = 0; place < KEY_BYTES; place++) {
        if (!record_digit(&varying, place))
            continue;
        Record *to = from == records ? spare : records;
        records_distribute(from, to, count, place);
        from = to;
    }
    if (from == spare)
        memcpy(records, spare, count * sizeof *spare);
    return true;
}

/* The rank of the quietest record to keep, and how many of exactly that rank are kept. */
static uint64_t peaks_cutoff(const Peaks *peaks, uint64_t *ties) {
    uint64_t cutoff = 0;
    *ties = peaks->limit;
    for (int shift = 56; shift >= 0; shift -= 8) {
        uint64_t counts[DIGITS] = {0};
        for (size_t i = 0; i < peaks->count; i++) {
            uint64_t high = record_rank(peaks, i) >> shift;
            counts[high % DIGITS] += high / DIGITS == cutoff;
        }
        unsigned digit = DIGITS - 1;
        for (; counts[digit] < *ties; digit--)
            *ties -= counts[digit];
        cutoff = cutoff * DIGITS + digit;
    }
    return cutoff;
}

static void peaks_cut(Peaks *peaks) {
    if (peaks->count <= peaks->limit)
        return;
    uint64_t ties = 0;
    uint64_t cutoff = peaks->limit ? peaks_cutoff(peaks, &ties) : UINT64_MAX;
    double quietest = INFINITY;
    size_t kept = 0;
    for (size_t i = 0; i < peaks->count; i++) {
        uint64_t rank = record_rank(peaks, i);
        bool tied = rank == cutoff && ties;
        ties -= tied;
        if (tied)
            quietest = record_height(&peaks->records[i], peaks->by_real);
        if (rank > cutoff || tied)
            peaks->records[kept++] = peaks->records[i];
    }
    peaks->count = kept;
    peaks->cut = true;
    peaks->height = nextafter(quietest, INFINITY);
}

bool peaks_commit(Peaks *peaks, size_t count, Error *error) {
    Record *added = peaks->records + peaks->count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (added[i].index != RECORD_VOID)
            added[kept++] = added[i];
    if (!records_sort(added, kept, error))
        return false;
    peaks->count += kept;
    if (peaks->whole && peaks->placed + peaks->count > peaks->limit)
        return fail(error, ERR_LIMIT,
                    "more than %" PRIu64
                    " records; raise the threshold, or give max_peaks to keep the loudest",
                    peaks->limit);
    peaks_cut(peaks);
    return true;
}
