/*
 * Opens a client's callback source. With KILN_LTO it becomes a fragment that cuFFT links into its
 * own kernels. Without, it becomes a module that owns the block and applies the callback itself.
 */

#include <cuda_fp16.h>
#include <cufftXt.h>

#ifndef KILN_LTO
__device__ KilnBlock kiln_block;
#define KILN_BLOCK (&kiln_block)
#endif

/* In a fragment KILN_BLOCK is that module's address, since cuFFT's own globals are out of reach. */
#define KILN_PARAMS ((void *)((KilnBlock *)KILN_BLOCK)->params)
