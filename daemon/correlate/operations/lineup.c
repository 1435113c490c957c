#include "daemon/correlate/operations/lineup.h"

#include <limits.h>
#include <math.h>

#include "daemon/correlate/operations/sources.h"
#include "daemon/correlate/operations/stack.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/transform.h"

enum {
    BLOCK_MIN = HELPER_THREADS * SLIDE_POINTS,
    BLOCK_MAX = 2 * SERIES_TEMPLATE_MAX,
    OCTAVE_LEAST = -1000, /* the inverse of a smaller power of two is no finite double */
};

/* What is worked out on the host. */
typedef struct {
    const OverlapSave *overlap;
    Channel *channels;
    Trace *traces;
    Survey *surveys; /* the channels', then the traces' */
    Numbers scales, exponents;
} Draft;

static void draft_free(Draft *draft) {
    free(draft->channels);
    free(draft->traces);
    free(draft->surveys);
    numbers_free(&draft->scales);
    numbers_free(&draft->exponents);
}

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

/* The least and the greatest shift among the traces of a channel that have a weight. */
static Delays shifts_bound(const OverlapSave *overlap, uint32_t channel) {
    Delays shifts = {INT32_MAX, INT32_MIN};
    for (uint32_t row = channel; row < overlap->templates.count; row += overlap->signal.count) {
        int64_t shift = (int64_t)numbers_at(&overlap->shifts, row);
        if (numbers_at(&overlap->weights, row) == 0)
            continue;
        shifts.least = shift < shifts.least ? shift : shifts.least;
        shifts.most = shift > shifts.most ? shift : shifts.most;
    }
    return shifts.least > shifts.most ? (Delays){0} : shifts;
}

/* At four to eight templates' length, a block wastes under a quarter of its samples. */
static uint32_t block_length(uint64_t taps, uint64_t lags) {
    uint64_t block = power_of_two_above(min_u64(4 * taps, lags + taps - 1));
    return (uint32_t)min_u64(max_u64(block, BLOCK_MIN), BLOCK_MAX);
}

static void blocks_plan(Lineup *lineup, Draft *draft, Path path, const Device *gpu) {
    const OverlapSave *overlap = draft->overlap;
    SeriesParams *params = &lineup->params;
    int64_t taps = overlap->templates.length;
    uint64_t spread = 0;
    for (uint32_t c = 0; c < overlap->signal.count; c++) {
        Delays shifts = lineup->delays[c] = shifts_bound(overlap, c);
        spread = max_u64(spread, (uint64_t)(shifts.most - shifts.least));
    }
    uint32_t fused = stack_fused_length(overlap, spread, path, gpu);
    uint64_t longest = 1;
    for (uint32_t c = 0; c < overlap->signal.count; c++) {
        Delays *delays = &lineup->delays[c];
        Channel *channel = &draft->channels[c];
        int64_t first = clamp(overlap->start + delays->least, 0, params->lags);
        int64_t end = clamp(overlap->stop + delays->most, 0, params->lags);
        longest = max_u64(longest, (uint64_t)(end - first));
        channel->origin = fused ? overlap->start + delays->least : first;
        channel->from = (u32)clamp(params->lead + first, 0, overlap->signal.length);
        channel->to = (u32)clamp(params->lead + end + taps - 1, 0, overlap->signal.length);
        int64_t ahead = overlap->start - channel->origin;
        for (uint32_t row = c; row < overlap->templates.count; row += overlap->signal.count)
            draft->traces[row].delay = ahead + clamp((int64_t)numbers_at(&overlap->shifts, row),
                                                     delays->least, delays->most);
        *delays = (Delays){ahead + delays->least, ahead + delays->most};
    }
    params->fused = fused != 0;
    params->n = fused ? fused : block_length((uint64_t)taps, longest);
    params->hop = (u32)(params->n - (uint64_t)taps + 1 - (fused ? spread : 0));
    params->blocks = (u32)divide_up(fused ? params->window : longest, params->hop);
}

static bool survey_queue(const char *source, SurveyParams params, Stream *stream, Error *error) {
    uint64_t threads = divide_up(params.rows.length, SURVEY_POINTS);
    params.lanes = stream_device(stream)->cpu ? 1 : (u32)min_u64(power_of_two_above(threads), WARP);
    params.pieces = (u32)divide_up(threads, params.lanes);
    return program_run(source, "series_survey",
                       (uint64_t)params.rows.count * params.pieces * params.lanes, &params, stream,
                       error);
}

static bool surveys_take(const Lineup *lineup, Draft *draft, Stream *stream, Error *error) {
    const OverlapSave *overlap = draft->overlap;
    size_t channels = overlap->signal.count;
    size_t size = (channels + overlap->templates.count) * sizeof(Survey);
    CLEANUP(scratch_release) Scratch scratch = {0};
    if (!scratch_acquire(&scratch, size + channels * sizeof(Channel), stream, error))
        return false;
    SurveyParams signal = {overlap->signal, scratch.address + size, scratch.address};
    SurveyParams templates = {overlap->templates, 0, scratch.address + channels * sizeof(Survey)};
    return stream_fill(stream, scratch.address, size, (Str){"", 1}, error) &&
           stream_upload(stream, signal.channels, draft->channels, channels * sizeof(Channel),
                         error) &&
           survey_queue(lineup->source, signal, stream, error) &&
           survey_queue(lineup->source, templates, stream, error) &&
           stream_download(stream, draft->surveys, scratch.address, size, error);
}

static double extreme_value(uint64_t ordered) {
    uint64_t bits = !ordered || ordered >> 63 ? ordered & INT64_MAX : ~ordered;
    double value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/*
 * A part loses its offset if all its samples lie within a third of it, where the subtraction is
 * exact. Gives the size of what is left.
 */
static double part_level(const u64 *extremes, bool centre, double *offset) {
    double most = extreme_value(extremes[0]);
    double least = -extreme_value(extremes[1]);
    double middle = most == least ? most : most / 2 + least / 2;
    *offset = centre && most / 2 - least / 2 <= fabs(middle) / 3 ? middle : 0;
    return fmax(most - *offset, *offset - least);
}

static bool level_has_offset(const Level *level) {
    return level->offset_re != 0 || level->offset_im != 0;
}

/* The unit is zero for a row of zeros, and with `normalize` for any flat row. */
static Level level_of(const Survey *survey, bool centre, bool normalize) {
    Level level = {0};
    double size = fmax(part_level(survey->extremes, centre, &level.offset_re),
                       part_level(survey->extremes + 2, centre, &level.offset_im));
    /* An offset that is added back must stay within float32's range. */
    if (!normalize)
        size = fmax(size, ldexp(fmax(fabs(level.offset_re), fabs(level.offset_im)), -60));
    if (size > 0)
        level.unit = ldexp(1, -(int)clamp(ilogb(size), OCTAVE_LEAST, INT_MAX) - 1);
    return level;
}

/* How many octaves a trace's correlations lie above what the kernels compute; INT_MIN if silent. */
static int trace_octaves(const Draft *draft, uint32_t row) {
    const OverlapSave *overlap = draft->overlap;
    double unit = draft->traces[row].level.unit;
    double channel_unit = draft->channels[row % overlap->signal.count].level.unit;
    if (unit == 0 || channel_unit == 0 || numbers_at(&overlap->weights, row) == 0)
        return INT_MIN;
    return overlap->normalize ? 0 : -ilogb(unit) - ilogb(channel_unit);
}

/* The loudest trace of a template gets a gain near 1, and the template's exponent takes the rest.
 */
static void template_weigh(Draft *draft, uint32_t t) {
    const OverlapSave *overlap = draft->overlap;
    uint32_t first = t * overlap->signal.count;
    int loudest = INT_MIN;
    for (uint32_t row = first; row < first + overlap->signal.count; row++) {
        int octaves = trace_octaves(draft, row);
        if (octaves != INT_MIN)
            octaves += ilogb(numbers_at(&overlap->weights, row));
        loudest = octaves > loudest ? octaves : loudest;
    }
    if (loudest == INT_MIN)
        return;
    for (uint32_t row = first; row < first + overlap->signal.count; row++) {
        int octaves = trace_octaves(draft, row);
        if (octaves != INT_MIN)
            draft->traces[row].gain =
                (float)ldexp(numbers_at(&overlap->weights, row), octaves - loudest);
    }
    draft->scales.values[t] = numbers_at(&overlap->scale, t);
    draft->exponents.values[t] = loudest;
}

static bool trace_refuse(const OverlapSave *overlap, uint32_t t, uint32_t channel, Error *error) {
    if (overlap->stacked)
        return fail(error, ERR_BAD_ARGUMENT,
                    "template %u has a NaN, an infinity or a masked sample on channel %u; a weight "
                    "of 0 or nonfinite 'skip' leaves that channel out",
                    t, channel);
    return fail(error, ERR_BAD_ARGUMENT,
                "template %u has a NaN, an infinity or a masked sample; nonfinite 'skip' leaves it "
                "out",
                t);
}

static bool levels_set(Lineup *lineup, Draft *draft, const Correlation *correlation, Error *error) {
    const OverlapSave *overlap = draft->overlap;
    const Survey *surveys = draft->surveys + overlap->signal.count;
    for (uint32_t c = 0; c < overlap->signal.count; c++) {
        /* Next to the zeros that pad it, a flat channel varies too. */
        bool pearson = overlap->normalize && !overlap->full;
        draft->channels[c].level = level_of(&draft->surveys[c], true, pearson);
    }
    for (uint32_t t = 0, row = 0; t < overlap_templates(overlap); t++) {
        for (uint32_t c = 0; c < overlap->signal.count; c++, row++) {
            if (!surveys[row].gaps)
                draft->traces[row].level =
                    level_of(&surveys[row], overlap->normalize, overlap->normalize);
            else if (numbers_at(&overlap->weights, row) != 0)
                lineup->skipped++;
            if (lineup->skipped && !correlation->skip_nonfinite)
                return trace_refuse(overlap, correlation->first_template + t, c, error);
        }
        template_weigh(draft, t);
        if (!overlap->stacked && surveys[t].gaps)
            draft->scales.values[t] = NAN;
    }
    lineup->plain = !overlap->stacked && !overlap->normalize && !draft->surveys->gaps &&
                    !level_has_offset(&draft->channels->level);
    return true;
}

static bool draft_send(Lineup *lineup, const Draft *draft, Stream *stream, Error *error) {
    const OverlapSave *overlap = draft->overlap;
    Staged *staged = &lineup->staged;
    return staged_copy(staged, draft->channels, overlap->signal.count * sizeof(Channel),
                       &lineup->params.channels, error) &&
           staged_copy(staged, draft->traces, overlap->templates.count * sizeof(Trace),
                       &lineup->params.traces, error) &&
           scales_stage(staged, &draft->scales, &draft->exponents, overlap_templates(overlap),
                        &lineup->pairs, error) &&
           staged_send(staged, stream, error);
}

/* The sample at which a template begins at lag 0. */
static int64_t overlap_lead(const OverlapSave *overlap) {
    int64_t shorter = (int64_t)min_u64(overlap->signal.length, overlap->templates.length);
    return (overlap->full ? 1 : shorter) - overlap->templates.length;
}

bool lineup_open(Lineup *lineup, const OverlapSave *overlap, const Correlation *correlation,
                 Stream *stream, Error *error) {
    size_t channels = overlap->signal.count;
    size_t traces = overlap->templates.count;
    uint32_t templates = overlap_templates(overlap);
    lineup->params = (SeriesParams){.signal = overlap->signal,
                                    .templates = overlap->templates,
                                    .lead = overlap_lead(overlap),
                                    .lags = overlap_lags(overlap),
                                    .normalize = overlap->normalize,
                                    .stacked = overlap->stacked,
                                    .window = overlap->stop - overlap->start};
    lineup->source = overlap_is_complex(overlap) ? complex_series_source : real_series_source;
    lineup->pairs = (Pairs){.templates.count = templates, .row_length = lineup->params.window};
    lineup->delays = calloc(channels, sizeof(Delays));
    CLEANUP(draft_free)
    Draft draft = {overlap, calloc(channels, sizeof(Channel)), calloc(traces, sizeof(Trace)),
                   calloc(channels + traces, sizeof(Survey))};
    if (!lineup->delays || !draft.channels || !draft.traces || !draft.surveys)
        return fail_memory(error);
    blocks_plan(lineup, &draft, correlation->path, stream_device(stream));
    return numbers_alloc(&draft.scales, templates, error) &&
           numbers_alloc(&draft.exponents, templates, error) &&
           surveys_take(lineup, &draft, stream, error) &&
           levels_set(lineup, &draft, correlation, error) &&
           draft_send(lineup, &draft, stream, error);
}

void lineup_close(Lineup *lineup) {
    free(lineup->delays);
    staged_free(&lineup->staged);
}

bool lineup_templates(const Lineup *lineup, const SeriesParams *params, Stream *stream,
                      Error *error) {
    return program_run(lineup->source, "series_templates", (uint64_t)params->count * params->n,
                       params, stream, error) &&
           transform_rows(params->padded, params->n, params->count, stream, error);
}
