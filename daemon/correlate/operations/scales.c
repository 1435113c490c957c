#include "daemon/correlate/operations/scales.h"

#include <limits.h>
#include <math.h>

#include "daemon/correlate/correlate.h"

/* The engines are fastest with one exponent for all rows, and scales within this many octaves of 1.
 */
enum { SCALE_OCTAVES = 88 };

bool numbers_alloc(Numbers *numbers, uint64_t count, Error *error) {
    numbers->values = calloc(max_u64(count, 1), sizeof *numbers->values);
    return numbers->values || fail_memory(error);
}

void numbers_free(Numbers *numbers) {
    free(numbers->values);
    numbers->values = NULL;
}

static bool scale_has_size(const Numbers *scales, uint64_t row) {
    return !scales || (isfinite(numbers_at(scales, row)) && numbers_at(scales, row) != 0);
}

static int row_octave(const Numbers *scales, const Numbers *exponents, uint64_t row) {
    int own = scales && scale_has_size(scales, row) ? ilogb(numbers_at(scales, row)) : 0;
    return own + (int)numbers_at(exponents, row);
}

/* Whether one exponent serves all the rows. */
static bool exponent_share(const Numbers *scales, const Numbers *exponents, uint64_t count,
                           int *exponent) {
    int least = INT_MAX;
    int most = INT_MIN;
    for (uint64_t row = 0; row < count; row++) {
        if (!scale_has_size(scales, row))
            continue;
        int octave = row_octave(scales, exponents, row);
        least = octave < least ? octave : least;
        most = octave > most ? octave : most;
    }
    int slack = scales ? SCALE_OCTAVES : 0;
    *exponent = least >= -slack && most <= slack ? 0 : (least + most) / 2;
    return least > most || most - least <= 2 * slack;
}

bool scales_stage(Staged *staged, const Numbers *scales, const Numbers *exponents, uint64_t rows,
                  Pairs *pairs, Error *error) {
    uint64_t count = (scales && scales->values) || exponents->values ? rows : 1;
    int common = 0;
    bool shared = exponent_share(scales, exponents, count, &common);
    void *room = NULL;
    pairs->exponent = (Each){.value = shared ? (u32)common : 0};
    if (!shared && !staged_add(staged, count * sizeof(int), &pairs->exponent.values, &room, error))
        return false;
    for (uint64_t row = 0; !shared && row < count; row++)
        ((int *)room)[row] = row_octave(scales, exponents, row);
    if (!scales)
        return true;
    pairs->scale = (Each){0};
    room = &pairs->scale.value;
    if (count > 1 && !staged_add(staged, count * sizeof(u32), &pairs->scale.values, &room, error))
        return false;
    for (uint64_t row = 0; row < count; row++) {
        int taken = shared ? common : row_octave(scales, exponents, row);
        double rest = ldexp(numbers_at(scales, row), (int)numbers_at(exponents, row) - taken);
        ((u32 *)room)[row] = each_float((float)rest).value;
    }
    return true;
}
