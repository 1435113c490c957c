/* Moves rows between a client's buffer and the packed scratch rows that cuFFT works on. */

extern "C" __global__ void __launch_bounds__(HELPER_THREADS) copy_rows(const CopyParams params) {
    u32 number = blockIdx.x * HELPER_THREADS + threadIdx.x;
    u32 row = number / params.length, i = number % params.length;
    if (row < params.count)
        params.to[row * params.to_stride + i] = params.from[row * params.from_stride + i];
}
