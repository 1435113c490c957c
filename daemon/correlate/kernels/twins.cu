/*
 * Arithmetic on twins: two pairs that go through one transform side by side, in half precision.
 *
 * A point keeps the type float2, so that the transform moves it as it does any other. The bits of
 * its x are the two real parts as float16, and those of its y the two imaginary parts.
 */
#define TWINS

/* Two float16 numbers, the first twin's in the low bits. */
typedef u32 Halves;

#ifdef __CUDA_ARCH__
INLINE Halves halves_of(float low, float high) {
    Halves result;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
    return result;
}

INLINE Halves halves_negated(Halves a) {
    asm("neg.f16x2 %0, %0;" : "+r"(a));
    return a;
}

INLINE Halves halves_plus(Halves a, Halves b) {
    asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

INLINE Halves halves_times(Halves a, Halves b) {
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

INLINE Halves halves_fma(Halves a, Halves b, Halves c) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}

/* For numbers that are not negative. A NaN is larger than any. */
INLINE Halves halves_max(Halves a, Halves b) {
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}
#else
INLINE Halves halves_of(float low, float high) {
    return pack_halves(make_float2(low, high));
}

INLINE float half_at(Halves halves, int twin) {
    return __half2float(__ushort_as_half(halves >> 16 * twin));
}

INLINE Halves halves_negated(Halves a) {
    return a ^ 0x80008000;
}

INLINE Halves halves_fma(Halves a, Halves b, Halves c) {
    return halves_of(half_at(a, 0) * half_at(b, 0) + half_at(c, 0),
                     half_at(a, 1) * half_at(b, 1) + half_at(c, 1));
}

INLINE Halves halves_plus(Halves a, Halves b) {
    return halves_fma(a, 0x3c003c00, b);
}

INLINE Halves halves_times(Halves a, Halves b) {
    return halves_fma(a, b, 0);
}

INLINE Halves halves_max(Halves a, Halves b) {
    return max(a & 0xffff, b & 0xffff) | max(a >> 16, b >> 16) << 16;
}
#endif

INLINE float2 twins_point(Halves re, Halves im) {
    return make_float2(__uint_as_float(re), __uint_as_float(im));
}

INLINE float2 twins_of(float2 first, float2 second) {
    return twins_point(halves_of(first.x, second.x), halves_of(first.y, second.y));
}

INLINE Halves twins_power(float2 z) {
    Halves re = __float_as_uint(z.x), im = __float_as_uint(z.y);
    return halves_fma(re, re, halves_times(im, im));
}

/* As in transform.cu. The factor w is an ordinary float2, and is rounded once. */
INLINE void butterfly(float2 a, float2 b, float2 w, bool turned, bool plain, float2 &sum,
                      float2 &difference) {
    constexpr Halves TWOS = 0x40004000;
    Halves a_re = __float_as_uint(a.x), a_im = __float_as_uint(a.y);
    Halves b_re = turned ? halves_negated(__float_as_uint(b.y)) : __float_as_uint(b.x);
    Halves b_im = __float_as_uint(turned ? b.x : b.y);
    if (plain) {
        sum = twins_point(halves_plus(a_re, b_re), halves_plus(a_im, b_im));
        difference = twins_point(halves_plus(a_re, halves_negated(b_re)),
                                 halves_plus(a_im, halves_negated(b_im)));
        return;
    }
    Halves w_re = halves_of(w.x, w.x), w_im = halves_of(w.y, w.y);
    Halves re = halves_fma(halves_negated(b_im), w_im, halves_fma(b_re, w_re, a_re));
    Halves im = halves_fma(b_re, w_im, halves_fma(b_im, w_re, a_im));
    sum = twins_point(re, im);
    difference = twins_point(halves_fma(a_re, TWOS, halves_negated(re)),
                             halves_fma(a_im, TWOS, halves_negated(im)));
}
