/* The operations' CUDA sources, joined into the programs that are compiled at run time. */
#pragma once

extern const char knots_source[], norms_source[], sums_source[], real_series_source[],
    complex_series_source[], fused_stack_source[];
