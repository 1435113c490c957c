#include "daemon/correlate/operations/sources.h"

#include "daemon/correlate/embed.h"

#define SERIES_PARTS(complex)                                                  \
    ".ascii \"#define COMPLEX " #complex "\\n\"\n" BASE_PARTS PART("series.h") \
        PART("series_samples.cu") PART("series_prepare.cu") PART("series_stack.cu")
#define SPECTRA_PARTS BASE_PARTS PART("spectra.h") PART("spectra_common.cu")

SOURCE(knots_source, SPECTRA_PARTS PART("spectra_knots.cu"));
SOURCE(norms_source, SPECTRA_PARTS PART("spectra_norms.cu"));
SOURCE(sums_source, SPECTRA_PARTS PART("spectra_sums.cu"));
SOURCE(real_series_source, SERIES_PARTS(0));
SOURCE(complex_series_source, SERIES_PARTS(1));
SOURCE(fused_stack_source,
       BASE_PARTS PART("transform.cu") PART("series.h") PART("series_fused.cu"));
