#include "client/cli/correlate/peaks.h"

#include <inttypes.h>
#include <math.h>

#include "client/cli/npy.h"

#define PEAK_COLUMNS \
    "('template', '<u4'), ('segment', '<u4'), ('index', '<u4'), ('re', '<f4'), ('im', '<f4')"

static void peaks_save(const kiln_peaks *all, const double *chi_squared, const char *path) {
    OutputFile output =
        npy_create(path, &(Array){.rank = 1, .shape = {all->count}},
                   chi_squared ? "[" PEAK_COLUMNS ", ('chisq', '<f8')]" : "[" PEAK_COLUMNS "]");
    for (size_t i = 0; i < all->count; i++) {
        output_write(&output, &all->records[i], sizeof(kiln_peak));
        if (chi_squared)
            output_write(&output, &chi_squared[i], sizeof *chi_squared);
    }
    output_close(&output);
}

static void pack_peaks(Pack *report, const kiln_peaks *all, const double *chi_squared) {
    pack_array(report, "peaks");
    for (size_t i = 0; i < all->count; i++) {
        const kiln_peak *peak = &all->records[i];
        pack_map(report, NULL);
        pack_u64(report, "template", peak->template_index);
        pack_u64(report, "segment", peak->segment_index);
        pack_u64(report, "index", peak->index);
        pack_f64(report, "abs", sqrt((double)peak->re * peak->re + (double)peak->im * peak->im));
        pack_f64(report, "re", peak->re);
        pack_f64(report, "im", peak->im);
        if (chi_squared)
            pack_f64(report, "chisq", chi_squared[i]);
        pack_end(report);
    }
}

void peaks_report(const kiln_peaks *all, const double *chi_squared, const char *out, bool csv) {
    const Column columns[] = {{"template"},
                              {"segment"},
                              {"index"},
                              {"abs"},
                              {"re"},
                              {"im"},
                              {chi_squared ? "chisq" : NULL},
                              {NULL}};
    if (all->total > all->count)
        cli_warn("kept the %zu loudest of %" PRIu64 " peaks; see --max-peaks", all->count,
                 all->total);
    if (all->nonfinite)
        cli_warn("skipped %" PRIu64 " pairs with a NaN or an infinity", all->nonfinite);
    CLEANUP(pack_free) Pack report = {0};
    pack_map(&report, NULL);
    pack_u64(&report, "total", all->total);
    pack_u64(&report, "nonfinite", all->nonfinite);
    if (out) {
        peaks_save(all, chi_squared, out);
        pack_text(&report, "file", out);
    } else {
        pack_peaks(&report, all, chi_squared);
    }
    CLEANUP(document_free) Document document = {0};
    Value result = report_finish(&report, &document);
    if (common.json)
        print_json(result);
    else if (!out)
        (csv ? print_csv : print_table)(map_array(result, "peaks"), columns);
}
