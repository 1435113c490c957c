/* From a pair's number to its spectra, band and window. */

#define INLINE static __device__ __forceinline__

constexpr u32 WARP = 32, ALL_LANES = 0xffffffff;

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

struct Pair {
    u32 t, s;
    u64 row;
};

struct Range {
    u32 from, to;
};

INLINE u32 each_get(const Each &each, u64 index) {
    return each.values ? each.values[index] : each.value;
}

INLINE Pair pair_of(const Pairs &pairs, u32 t, u32 s) {
    return {t, s, pairs.zip || pairs.hop ? t : (u64)t * pairs.segments.count + s};
}

/* The pair that is `number` pairs into the launch. */
INLINE Pair pair_at(const Job &job, u32 number) {
    u32 t = job.span.first_template, s = job.span.first_segment + number;
    u32 segments = job.pairs.segments.count;
    if (job.pairs.zip)
        return pair_of(job.pairs, t + number, s);
    if (segments == 1)
        return pair_of(job.pairs, t + number, 0);
    return pair_of(job.pairs, t + s / segments, s % segments);
}

INLINE const float2 *pair_template(const Pairs &pairs, Pair pair) {
    return pairs.templates.data + pair.t * pairs.templates.stride;
}

INLINE const float2 *pair_segment(const Pairs &pairs, Pair pair) {
    return pairs.segments.data + pair.s * pairs.segments.stride;
}

INLINE float pair_scale(const Pairs &pairs, Pair pair) {
    return __uint_as_float(each_get(pairs.scale, pair.row));
}

/* The bins that count. `from` may be past `to`. */
INLINE Range pair_band(const Pairs &pairs, Pair pair) {
    u32 stored = min(pairs.templates.length, pairs.segments.length);
    return {each_get(pairs.kmin, pair.t), min(each_get(pairs.kmax, pair.t), stored)};
}

INLINE Range pair_window(const Pairs &pairs, Pair pair) {
    if (pairs.hop)
        return {0, min(pairs.hop, pairs.row_length - pair.s * pairs.hop)};
    return {each_get(pairs.start, pair.s), min(each_get(pairs.stop, pair.s), pairs.n)};
}

/* A thread's points lie at first + i · step. A Mask has bit i set for some of them. */
typedef u32 Mask;

template <int POINTS> INLINE Mask mask_below(u32 first, u32 step, u32 end) {
    constexpr Mask ALL = ~(Mask)0 >> (8 * sizeof(Mask) - POINTS);
    if (end <= first)
        return 0;
    u32 last = (end - first - 1) / step;
    return last >= POINTS - 1 ? ALL : ((Mask)2 << last) - 1;
}

template <int POINTS> INLINE Mask mask_within(u32 first, u32 step, Range range) {
    return mask_below<POINTS>(first, step, range.to) & ~mask_below<POINTS>(first, step, range.from);
}
