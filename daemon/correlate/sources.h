/* The CUDA sources in kernels/, joined into the programs that are compiled at run time. */
#pragma once

extern const char helpers_source[];
/* These go before and after a client's callback. */
extern const char callback_head_source[], callback_tail_source[];
