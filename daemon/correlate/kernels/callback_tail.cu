/* Calls the client's KILN_FUNCTION on samples of type KILN_SAMPLE, with its own pointer and
 * offsets. */

/* Unlike __ldg, this lets the compiler load a field once for all of a thread's samples. */
static __device__ __forceinline__ unsigned long long
kiln_constant(const unsigned long long *field) {
#ifdef __CUDA_ARCH__
    unsigned long long value;
    asm("ld.global.nc.u64 %0, [%1];" : "=l"(value) : "l"(field));
    return value;
#else
    return *field;
#endif
}

#define KILN_FIELD(name) kiln_constant(&((const KilnBlock *)block)->name)

#ifdef KILN_IS_STORE
__device__ void kiln_store(void *, unsigned long long offset, KILN_SAMPLE sample, void *block,
                           void *shared) {
    if (offset < KILN_FIELD(samples))
        KILN_FUNCTION((void *)KILN_FIELD(data), KILN_FIELD(first) + offset, sample,
                      (void *)((KilnBlock *)block)->params, shared);
}
#else
__device__ KILN_SAMPLE kiln_load(void *, unsigned long long offset, void *block, void *shared) {
    if (offset >= KILN_FIELD(samples))
        return KILN_SAMPLE();
    return KILN_FUNCTION((void *)KILN_FIELD(data), KILN_FIELD(first) + offset,
                         (void *)((KilnBlock *)block)->params, shared);
}
#endif

#ifndef KILN_LTO
extern "C" __global__ void kiln_apply(KILN_SAMPLE *rows) {
    unsigned offset = blockIdx.x * blockDim.x + threadIdx.x;
    if (offset >= kiln_block.samples)
        return;
#ifdef KILN_IS_STORE
    kiln_store(nullptr, offset, rows[offset], KILN_BLOCK, nullptr);
#else
    rows[offset] = kiln_load(nullptr, offset, KILN_BLOCK, nullptr);
#endif
}
#endif
