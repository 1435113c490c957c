/* The operations' CUDA sources, joined into the programs that are compiled at run time. */
#pragma once

extern const char spectra_source[], real_series_source[], complex_series_source[],
    fused_stack_source[];
