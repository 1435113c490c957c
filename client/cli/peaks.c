#include "client/cli/peaks.h"

#include <inttypes.h>
#include <math.h>

#include "client/cli/npy.h"

static float peak_magnitude(const kiln_peak *peak) {
    return hypotf(peak->re, peak->im);
}

static int position_compare(const void *a, const void *b) {
    const kiln_peak *left = a;
    const kiln_peak *right = b;
    if (left->template_index != right->template_index)
        return left->template_index < right->template_index ? -1 : 1;
    if (left->segment_index != right->segment_index)
        return left->segment_index < right->segment_index ? -1 : 1;
    return (left->index > right->index) - (left->index < right->index);
}

static int loudness_compare(const void *a, const void *b) {
    float left = peak_magnitude(a);
    float right = peak_magnitude(b);
    return left != right ? (left < right) - (left > right) : position_compare(a, b);
}

void peaks_add(kiln_peaks *all, const kiln_peaks *batch, uint32_t first_template,
               uint32_t first_segment, size_t most) {
    all->total += batch->total;
    all->nonfinite += batch->nonfinite;
    all->records = cli_resize(all->records, all->count + batch->count, sizeof(kiln_peak));
    for (size_t i = 0; i < batch->count; i++) {
        kiln_peak peak = batch->records[i];
        peak.template_index += first_template;
        peak.segment_index += first_segment;
        all->records[all->count++] = peak;
    }
    if (all->count > most) {
        qsort(all->records, all->count, sizeof(kiln_peak), loudness_compare);
        all->count = most;
    }
}

static void peaks_save(const kiln_peaks *all, const char *path) {
    OutputFile output = npy_create(path, &(Array){.rank = 1, .shape = {all->count}},
                                   "[('template', '<u4'), ('segment', '<u4'), ('index', '<u4'), "
                                   "('re', '<f4'), ('im', '<f4')]");
    output_write(&output, all->records, all->count * sizeof(kiln_peak));
    output_close(&output);
}

static void pack_peaks(Pack *report, const kiln_peaks *all) {
    pack_array(report, "peaks");
    for (size_t i = 0; i < all->count; i++) {
        const kiln_peak *peak = &all->records[i];
        pack_map(report, NULL);
        pack_u64(report, "template", peak->template_index);
        pack_u64(report, "segment", peak->segment_index);
        pack_u64(report, "index", peak->index);
        pack_f64(report, "abs", peak_magnitude(peak));
        pack_f64(report, "re", peak->re);
        pack_f64(report, "im", peak->im);
        pack_end(report);
    }
}

void peaks_report(kiln_peaks *all, const char *out, bool csv) {
    static const Column columns[] = {{"template"}, {"segment"}, {"index"}, {"abs"},
                                     {"re"},       {"im"},      {NULL}};
    if (all->count)
        qsort(all->records, all->count, sizeof(kiln_peak), position_compare);
    if (all->total > all->count)
        cli_warn("kept the %zu loudest of %" PRIu64 " peaks; see --max-peaks", all->count,
                 all->total);
    if (all->nonfinite)
        cli_warn("a NaN or infinity spoilt %" PRIu64 " of the pairs, which give no peaks",
                 all->nonfinite);
    CLEANUP(pack_free) Pack report = {0};
    pack_map(&report, NULL);
    pack_u64(&report, "total", all->total);
    pack_u64(&report, "nonfinite", all->nonfinite);
    if (out) {
        peaks_save(all, out);
        pack_text(&report, "file", out);
    } else {
        pack_peaks(&report, all);
    }
    CLEANUP(document_free) Document document = {0};
    Value result = report_finish(&report, &document);
    if (common.json)
        print_json(result);
    else if (!out)
        (csv ? print_csv : print_table)(map_array(result, "peaks"), columns);
}
