/*
 * What a user of NVIDIA's cuFFTDx would write: product, inverse FFT and maximum in one kernel, with
 * every size known at compile time. The benchmark takes the best number of points for each thread.
 */
#include <cufftdx.hpp>

template <unsigned N, unsigned POINTS>
constexpr unsigned TRANSFORMS = N / POINTS < 128 ? 128 * POINTS / N : 1;

template <unsigned N, unsigned POINTS>
using Fft =
    decltype(cufftdx::Block() + cufftdx::Size<N>() + cufftdx::Type<cufftdx::fft_type::c2c>() +
             cufftdx::Direction<cufftdx::fft_direction::inverse>() + cufftdx::Precision<float>() +
             cufftdx::ElementsPerThread<POINTS>() + cufftdx::FFTsPerBlock<TRANSFORMS<N, POINTS>>() +
             cufftdx::SM<TARGET_SM>());

/* A pair's key has its largest power above the complement of that sample's index. */
template <unsigned N, unsigned POINTS>
__device__ void loudest(const float2 *templates, const float2 *segments, unsigned long long *keys,
                        unsigned segment_count, unsigned pairs) {
    using F = Fft<N, POINTS>;
    constexpr unsigned LENGTH = N / 2 + 1, LANES = N / POINTS < 32 ? N / POINTS : 32;
    extern __shared__ __align__(16) unsigned char shared[];
    unsigned pair = min(blockIdx.x * F::ffts_per_block + threadIdx.y, pairs - 1);
    const float2 *h = templates + (size_t)(pair / segment_count) * LENGTH + threadIdx.x;
    const float2 *s = segments + (size_t)(pair % segment_count) * LENGTH + threadIdx.x;
    typename F::value_type z[F::storage_size];
#pragma unroll
    for (unsigned i = 0; i < POINTS; i++) {
        float2 a = make_float2(0, 0), b = a;
        if (i < POINTS / 2 || (i == POINTS / 2 && threadIdx.x == 0)) {
            a = __ldg(h + i * F::stride);
            b = __ldg(s + i * F::stride);
        }
        z[i].x = a.x * b.x + a.y * b.y;
        z[i].y = a.x * b.y - a.y * b.x;
    }
    F().execute(z, shared);
    float power = -1;
    unsigned index = 0;
#pragma unroll
    for (unsigned i = 0; i < POINTS; i++) {
        float mine = z[i].x * z[i].x + z[i].y * z[i].y;
        index = mine > power ? i : index;
        power = fmaxf(mine, power);
    }
    unsigned long long key =
        (unsigned long long)__float_as_uint(power) << 32 | ~(threadIdx.x + index * F::stride);
    for (unsigned distance = LANES / 2; distance; distance /= 2)
        key = max(key, __shfl_xor_sync(~0u, key, distance));
    if (threadIdx.x % LANES == 0)
        atomicMax(keys + pair, key);
}

/* The kernel, and its shape: threads for a transform, transforms in a block, and shared bytes. */
#define KERNEL(N, POINTS)                                                                          \
    extern "C" __device__ const unsigned shape_##N##_##POINTS[] = {                                \
        N / POINTS, TRANSFORMS<N, POINTS>, Fft<N, POINTS>::shared_memory_size};                    \
    extern "C" __global__ void __launch_bounds__(Fft<N, POINTS>::max_threads_per_block)            \
        loudest_##N##_##POINTS(const float2 *templates, const float2 *segments,                    \
                               unsigned long long *keys, unsigned segment_count, unsigned pairs) { \
        loudest<N, POINTS>(templates, segments, keys, segment_count, pairs);                       \
    }

// clang-format off
KERNEL(128, 8) KERNEL(128, 16)
KERNEL(256, 8) KERNEL(256, 16)
KERNEL(1024, 16) KERNEL(1024, 32)
KERNEL(4096, 8) KERNEL(4096, 16) KERNEL(4096, 32)
KERNEL(16384, 16) KERNEL(16384, 32)
