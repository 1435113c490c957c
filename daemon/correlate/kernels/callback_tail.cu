/* Calls the client's KILN_FUNCTION on samples of type KILN_SAMPLE, with its own pointer and
 * offsets. */

#define KILN_FIELD(name) __ldg(&((const KilnBlock *)block)->name)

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
