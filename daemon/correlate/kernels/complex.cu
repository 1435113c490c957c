/* What every kernel needs: complex arithmetic, and a few facts about the device. */

#define INLINE static __device__ __forceinline__

constexpr u32 WARP = 32, ALL_LANES = 0xffffffff;

extern __shared__ __align__(16) float2 exchange[];

/* cuda_fp16.h would slow every compile for a GPU. */
#ifdef __CUDA_ARCH__
INLINE u32 pack_halves(float2 z) {
    unsigned short re, im;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(re) : "f"(z.x));
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(im) : "f"(z.y));
    return re | (u32)im << 16;
}
#else
#include <cuda_fp16.h>

INLINE u32 pack_halves(float2 z) {
    return __half_as_ushort(__float2half_rn(z.x)) | (u32)__half_as_ushort(__float2half_rn(z.y))
                                                        << 16;
}
#endif

/* Keeps the compiler from working an address out anew for each guarded access near it. */
template <typename T> INLINE T *settled(T *pointer) {
#ifdef __CUDA_ARCH__
    asm("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
#endif
    return pointer;
}

INLINE float not_a_number() {
    return __uint_as_float(0x7fffffff);
}

INLINE float2 plus(float2 a, float2 b) {
    return make_float2(a.x + b.x, a.y + b.y);
}

INLINE float2 minus(float2 a, float2 b) {
    return make_float2(a.x - b.x, a.y - b.y);
}

INLINE float2 times_i(float2 z) {
    return make_float2(-z.y, z.x);
}

INLINE float2 times(float2 a, float2 b) {
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

/* conj(h) · s */
INLINE float2 conjugate_times(float2 h, float2 s) {
    return make_float2(h.x * s.x + h.y * s.y, h.x * s.y - h.y * s.x);
}

INLINE float2 scaled(float2 z, float scale) {
    return make_float2(z.x * scale, z.y * scale);
}

/* exp(iπ · turn · multiple), to 4e-7 within half a circle and to 1e-6 within a whole one. */
INLINE float2 unit(float turn, int multiple = 1) {
    float angle = turn * (multiple * 3.14159265358979323846f);
    float2 w;
#ifdef __CUDA_ARCH__
    __sincosf(angle, &w.y, &w.x);
#else
    sincosf(angle, &w.y, &w.x);
#endif
    return w;
}
