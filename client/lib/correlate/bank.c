/*
 * kiln_correlate, and the two cases in which it moves bulk data through a hidden pinned buffer.
 *
 * A long list of maxima is written there by the device, in parts, and threads copy one part out
 * while the next is searched. A bank in host memory goes the other way with three batches under way
 * at once: threads fill one slot, a stream of its own copies the other to the device, and the batch
 * before that is searched.
 */
#include <inttypes.h>

#include "client/lib/correlate/copier.h"
#include "client/lib/correlate/request.h"
#include "client/lib/state.h"

enum {
    BIN_SIZE = 2 * sizeof(float),
    SLOT_SIZE = 32 << 20,
    MAPPED_RECORDS_MIN = 1 << 12, /* a shorter list comes sooner in the reply */
    PART_RECORDS = 1 << 18,
};

/* A shortage is no failure: it leaves `*memory` NULL. */
static kiln_code pinned_take(kiln *k, uint64_t size, char **memory) {
    const kiln_extent *extent = kiln_buffer_info(k, k->records);
    void *mapped = NULL;
    kiln_code code = KILN_OK;
    if (extent && extent->size >= size) {
        code = kiln_map(k, k->records, &mapped);
    } else {
        /* This also collects an earlier refusal, which would otherwise pass for a shortage. */
        if ((code = kiln_ping(k)) || (code = kiln_free(k, k->records)))
            return code;
        k->records = 0;
        code = kiln_alloc_host(k, size, &k->records, &mapped);
    }
    *memory = mapped;
    return code_is_shortage(code) ? KILN_OK : code;
}

static kiln_code maxima_fetch(kiln *k, const kiln_correlate_options *options, const char *pinned,
                              kiln_peaks **peaks) {
    uint32_t templates = options->templates.count;
    uint64_t each = template_rows(options);
    CLEANUP(pointer_free)
    kiln_peaks *all = malloc(sizeof *all + templates * each * sizeof(kiln_peak));
    if (!all)
        return report_no_memory(k);
    *all = (kiln_peaks){(kiln_peak *)(all + 1)};
    CLEANUP(copier_finish) Copier copier = {0};
    size_t most = templates * each * sizeof(kiln_peak);
    copier_start(&copier, (Copy){(char *)all->records, pinned, 1, most, most});
    uint64_t step = options->load ? templates : max_u64(PART_RECORDS / each, 1);
    for (uint64_t first = 0; first < templates; first += step) {
        kiln_correlate_options part =
            batch_options(options, (uint32_t)first, (uint32_t)min_u64(step, templates - first));
        part.out = (kiln_strided){k->records, all->count * sizeof(kiln_peak)};
        CLEANUP(pointer_free) kiln_peaks *found = NULL;
        kiln_code code = correlate_request(k, &part, true, &found);
        if (code)
            return code;
        all->count += min_u64(found->count, part.templates.count * each);
        copier_allow(&copier, all->count * sizeof(kiln_peak), first + step >= templates);
        all->total += found->total;
        all->nonfinite += found->nonfinite;
    }
    *peaks = all;
    all = NULL;
    return KILN_OK;
}

static kiln_code resident_search(kiln *k, const kiln_correlate_options *options,
                                 kiln_peaks **peaks) {
    uint64_t rows = options->templates.count * template_rows(options);
    char *pinned = NULL;
    kiln_code code = KILN_OK;
    if (peaks && options->output == KILN_OUTPUT_MAX && !options->out.buffer &&
        !options->max_peaks && rows >= MAPPED_RECORDS_MIN && rows <= BATCH_PAIRS &&
        !batch_misfit(options))
        code = pinned_take(k, rows * sizeof(kiln_peak), &pinned);
    if (code)
        return code;
    return pinned ? maxima_fetch(k, options, pinned, peaks)
                  : correlate_request(k, options, false, peaks);
}

/* A search of a bank in host memory. */
typedef struct {
    kiln *k;
    const kiln_correlate_options *options;
    uint32_t step; /* templates in a batch */
    size_t row_size;
    kiln_buffer resident; /* two slots, as `pinned` has, or one if that is NULL */
    char *pinned;
    kiln_stream side;
    Copier copier;
    kiln_peaks *found;
} Bank;

static uint32_t batch_count(const Bank *bank, uint64_t batch) {
    uint64_t total = bank->options->templates.count;
    return (uint32_t)min_u64(bank->step, total - min_u64(batch * bank->step, total));
}

static uint64_t slot_offset(const Bank *bank, uint64_t batch) {
    return bank->pinned ? batch % 2 * bank->step * bank->row_size : 0;
}

static Copy batch_source(const Bank *bank, uint64_t batch) {
    const kiln_rows *rows = &bank->options->templates;
    size_t stride = rows->stride ? rows->stride * BIN_SIZE : bank->row_size;
    const char *first = (const char *)bank->options->host_templates + rows->offset;
    return (Copy){NULL, first + batch * bank->step * stride, batch_count(bank, batch),
                  bank->row_size, stride};
}

static kiln_code batch_search(Bank *bank, uint64_t batch) {
    kiln *k = bank->k;
    const kiln_correlate_options *options = bank->options;
    uint32_t first = (uint32_t)batch * bank->step;
    kiln_correlate_options part = batch_options(options, first, batch_count(bank, batch));
    part.templates = (kiln_rows){bank->resident, part.templates.count, part.templates.length,
                                 slot_offset(bank, batch)};
    CLEANUP(pointer_free) kiln_peaks *found = NULL;
    if (output_has_records(options->output)) {
        part.out = (kiln_strided){0};
        kiln_code code = correlate_request(k, &part, false, &found);
        if (!code && !peaks_append(&bank->found, found, options->max_peaks, options->by))
            return report_no_memory(k);
        return code;
    }
    if (options->output != KILN_OUTPUT_NONE) {
        part.out.stride = part.out.stride ? part.out.stride : dense_length(options);
        part.out.offset += first * template_rows(options) * part.out.stride *
                           (options->output == KILN_OUTPUT_COMPLEX ? BIN_SIZE : sizeof(float));
    }
    /* A later batch takes the place of these templates. */
    kiln_code code = correlate_request(k, &part, false, NULL);
    return code ? code : kiln_sync_stream(k, options->stream, options->timeout_ms);
}

static void batch_fill(Bank *bank, uint64_t batch) {
    Copy copy = batch_source(bank, batch);
    copy.to = bank->pinned + slot_offset(bank, batch);
    copier_start(&bank->copier, copy);
    copier_allow(&bank->copier, copy.rows * copy.row_size, true);
}

static kiln_code batches_overlap(Bank *bank) {
    kiln *k = bank->k;
    kiln_code code = kiln_create_stream(k, 0, &bank->side);
    if (!code)
        batch_fill(bank, 0);
    for (uint64_t batch = 0; !code && (!batch || batch_count(bank, batch - 1)); batch++) {
        uint64_t offset = slot_offset(bank, batch);
        uint64_t size = batch_count(bank, batch) * bank->row_size;
        copier_finish(&bank->copier);
        code = kiln_sync_stream(k, bank->side, bank->options->timeout_ms);
        if (!code && size)
            code = kiln_copy(k, bank->resident, offset, k->records, offset, size, bank->side);
        if (!code && batch_count(bank, batch + 1))
            batch_fill(bank, batch + 1);
        if (!code && batch)
            code = batch_search(bank, batch - 1);
    }
    copier_finish(&bank->copier);
    return code;
}

/* For a bank that is one batch, or where no pinned memory is to be had. */
static kiln_code batches_alternate(Bank *bank) {
    const kiln_correlate_options *options = bank->options;
    kiln_code code = KILN_OK;
    for (uint64_t batch = 0; !code && (!batch || batch_count(bank, batch)); batch++) {
        Copy copy = batch_source(bank, batch);
        if (copy.stride == copy.row_size)
            copy = (Copy){NULL, copy.from, 1, copy.rows * copy.row_size};
        for (size_t row = 0; !code && copy.row_size && row < copy.rows; row++)
            code = kiln_write_on(bank->k, bank->resident, row * copy.row_size,
                                 copy.from + row * copy.stride, copy.row_size, options->stream,
                                 options->timeout_ms);
        if (!code)
            code = batch_search(bank, batch);
    }
    return code;
}

static kiln_code records_store(kiln *k, const kiln_correlate_options *options, kiln_peaks *found) {
    const kiln_extent *extent = kiln_buffer_info(k, options->out.buffer);
    uint64_t size = found->count * sizeof(kiln_peak);
    if (extent && size > extent->size - min_u64(options->out.offset, extent->size))
        return connection_fail(k, KILN_LIMIT,
                               "%zu records do not fit `out`; give max_peaks to keep the loudest",
                               found->count);
    const kiln_peak *records = found->records;
    found->records = NULL;
    kiln_code code = kiln_write_on(k, options->out.buffer, options->out.offset, records, size,
                                   options->stream, options->timeout_ms);
    return code ? code : kiln_sync_stream(k, options->stream, options->timeout_ms);
}

static kiln_code bank_run(Bank *bank) {
    kiln *k = bank->k;
    const kiln_correlate_options *options = bank->options;
    uint64_t total = options->templates.count;
    uint64_t step = min_u64(SLOT_SIZE / max_u64(bank->row_size, 1),
                            BATCH_PAIRS / max_u64(template_pairs(options), 1));
    /* A callback's offsets run on through the whole request. */
    step = options->load || options->store ? total : min_u64(step, total);
    bank->step = (uint32_t)max_u64(step, 1);
    uint64_t slot_size = max_u64(bank->step * bank->row_size, 1);
    kiln_code code = KILN_OK;
    if (bank->step < total && total * bank->row_size > SLOT_SIZE)
        code = pinned_take(k, 2 * max_u64(slot_size, SLOT_SIZE), &bank->pinned);
    if (code || (code = kiln_alloc(k, slot_size * (bank->pinned ? 2 : 1), &bank->resident)))
        return code;
    code = bank->pinned ? batches_overlap(bank) : batches_alternate(bank);
    if (!code && bank->found && options->out.buffer)
        code = records_store(k, options, bank->found);
    return code;
}

static kiln_code bank_search(kiln *k, const kiln_correlate_options *options, kiln_peaks **peaks) {
    const char *misfit = batch_misfit(options);
    if (misfit)
        return connection_fail(k, KILN_BAD_ARGUMENT,
                               "`%s` has a count that does not suit %" PRIu32
                               " templates and %" PRIu32 " segments",
                               misfit, options->templates.count, options->segments.count);
    if (options->templates.buffer)
        return connection_fail(k, KILN_BAD_ARGUMENT,
                               "the templates lie either in a buffer or at `host_templates`");
    if (output_has_records(options->output) && LACKS(k, peaks))
        return KILN_BAD_ARGUMENT;
    Bank bank = {k, options, .row_size = (size_t)options->templates.length * BIN_SIZE};
    kiln_code code = bank_run(&bank);
    const kiln_handle handles[] = {bank.side, bank.resident};
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        kiln_code freed = kiln_free(k, handles[i]);
        code = freed ? freed : code;
    }
    if (code || !peaks)
        free(bank.found);
    else
        *peaks = bank.found;
    return code;
}

kiln_code kiln_correlate(kiln *k, const kiln_correlate_options *options, kiln_peaks **peaks) {
    if (peaks)
        *peaks = NULL;
    kiln_correlate_options copy;
    kiln_code code = options_copy(k, &copy, sizeof copy, options);
    if (code)
        return code;
    return copy.host_templates ? bank_search(k, &copy, peaks) : resident_search(k, &copy, peaks);
}
