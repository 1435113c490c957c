/* The engines' CUDA sources, joined into the programs that are compiled at run time. */
#pragma once

/* The small kernels that do not depend on the length. They take no macros. */
extern const char engine_rows_source[], engine_confirm_source[];
extern const char engine_one_pass_source[], engine_two_pass_source[], engine_mixed_source[];
extern const char engine_one_pass_screen_source[], engine_two_pass_screen_source[];
extern const char engine_tensor_source[];
