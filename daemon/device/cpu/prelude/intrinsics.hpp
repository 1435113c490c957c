/* Intrinsics for bits and rounding, and the half functions that the toolkit has for GPUs only. */

namespace __kiln {

/* Volatile operands pin the operation between the two changes of mode. */
template <class To, class T, class Operation>
inline To rounded(KilnCpuRounding mode, Operation operation, T x, T y = 0, T z = 0) {
    if (mode == KILN_CPU_NEAREST)
        return operation(x, y, z);
    volatile T a = x, b = y, c = z;
    services.round(mode);
    volatile To result = operation(a, b, c);
    services.round(KILN_CPU_NEAREST);
    return result;
}

/* As on a GPU, conversions saturate. */
template <class To> inline To to_integer(KilnCpuRounding mode, double x) {
    x = mode == KILN_CPU_NEAREST ? rint(x)
        : mode == KILN_CPU_UP    ? ceil(x)
        : mode == KILN_CPU_DOWN  ? floor(x)
                                 : trunc(x);
    const To most = To(~0ull >> (64 - 8 * sizeof(To) + std::is_signed<To>::value)), least = ~most;
    return x >= (double)most ? most : x <= (double)least ? least : x == x ? To(x) : 0;
}

template <class T> inline T reverse(T x) {
    T result = 0;
    for (unsigned bit = 0; bit < 8 * sizeof x; bit++, x >>= 1)
        result = result << 1 | (x & 1);
    return result;
}

inline u64 join(unsigned low, unsigned high) {
    return (u64)high << 32 | low;
}

/* Applies a function of doubles to 16-bit floats, or to both halves of pairs of them. */
template <class F, class H, class... More> inline H each(F function, H first, More... more) {
    if constexpr (sizeof(H) == 2)
        return H(function(float(first), float(more)...));
    else
        return H(each(function, first.x, more.x...), each(function, first.y, more.y...));
}

} // namespace __kiln

// clang-format off
#define __KILN_MODES(define, name, ...) \
    define(name##_rn, KILN_CPU_NEAREST, __VA_ARGS__) \
    define(name##_rz, KILN_CPU_TO_ZERO, __VA_ARGS__) \
    define(name##_ru, KILN_CPU_UP, __VA_ARGS__) define(name##_rd, KILN_CPU_DOWN, __VA_ARGS__)
#define __KILN_ROUNDED(name, mode, To, T, result) \
    template <class... A> inline To name(A... a) { \
        return __kiln::rounded<To, T>(mode, [](T x, T y, T z) -> To { return result; }, a...); \
    }
#define __KILN_ARITHMETIC(name, result) \
    __KILN_MODES(__KILN_ROUNDED, __f##name, float, float, result) \
    __KILN_MODES(__KILN_ROUNDED, __d##name, double, double, result)
__KILN_ARITHMETIC(add, x + y) __KILN_ARITHMETIC(sub, x - y) __KILN_ARITHMETIC(mul, x * y)
__KILN_ARITHMETIC(div, x / y) __KILN_ARITHMETIC(rcp, 1 / x) __KILN_ARITHMETIC(sqrt, sqrt(x))
__KILN_MODES(__KILN_ROUNDED, __fmaf, float, float, fmaf(x, y, z))
__KILN_MODES(__KILN_ROUNDED, __fma, double, double, fma(x, y, z))
__KILN_MODES(__KILN_ROUNDED, __double2float, float, double, x)

#define __KILN_TO_INTEGER(name, mode, To) \
    inline To name(double x) { return __kiln::to_integer<To>(mode, x); }
#define __KILN_CONVERSIONS(name, T) \
    __KILN_MODES(__KILN_TO_INTEGER, __float2##name, T) \
    __KILN_MODES(__KILN_TO_INTEGER, __double2##name, T) \
    __KILN_MODES(__KILN_ROUNDED, __##name##2float, float, T, x) \
    __KILN_MODES(__KILN_ROUNDED, __##name##2double, double, T, x)
__KILN_CONVERSIONS(int, int) __KILN_CONVERSIONS(uint, unsigned) __KILN_CONVERSIONS(ll, long long)
__KILN_CONVERSIONS(ull, __kiln::u64)

#define __KILN_CAST(name, To, From) inline To name(From x) { return __builtin_bit_cast(To, x); }
__KILN_CAST(__float_as_int, int, float)               __KILN_CAST(__int_as_float, float, int)
__KILN_CAST(__float_as_uint, unsigned, float)         __KILN_CAST(__uint_as_float, float, unsigned)
__KILN_CAST(__double_as_longlong, long long, double)
__KILN_CAST(__longlong_as_double, double, long long)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int hi, int lo) {
    return __longlong_as_double(__kiln::join(lo, hi));
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(__kiln::u64 x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) { return __kiln::reverse(x); }
inline __kiln::u64 __brevll(__kiln::u64 x) { return __kiln::reverse(x); }
inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (__kiln::u64)x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }
inline __kiln::u64 __umul64hi(__kiln::u64 x, __kiln::u64 y) { return (__uint128_t)x * y >> 64; }
inline int __mul24(int x, int y) { return (x << 8 >> 8) * (y << 8 >> 8); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline unsigned __sad(int x, int y, unsigned z) { return z + (x > y ? x - y : y - x); }
inline unsigned __usad(unsigned x, unsigned y, unsigned z) { return z + (x > y ? x - y : y - x); }

#define __KILN_FUNNEL(name, result) \
    inline unsigned name(unsigned low, unsigned high, unsigned by) { \
        return __kiln::join(low, high) result; \
    }
__KILN_FUNNEL(__funnelshift_l, << (by & 31) >> 32) __KILN_FUNNEL(__funnelshift_r, >> (by & 31))
__KILN_FUNNEL(__funnelshift_lc, << min(by, 32u) >> 32)
__KILN_FUNNEL(__funnelshift_rc, >> min(by, 32u))

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
    unsigned result = 0;
    for (int byte = 0; byte < 4; byte++)
        result |= (__kiln::join(x, y) >> 8 * (selector >> 4 * byte & 7) & 0xff) << 8 * byte;
    return result;
}

#define __KILN_HALF_AS(name, result) \
    template <class H> inline H name(H h) { \
        return __kiln::each([](double x) { return result; }, h); \
    }
#define __KILN_HALF(name, result) __KILN_HALF_AS(h##name, result) __KILN_HALF_AS(h2##name, result)
__KILN_HALF(sqrt, sqrt(x)) __KILN_HALF(rsqrt, rsqrt(x)) __KILN_HALF(rcp, 1 / x)
__KILN_HALF(sin, sin(x)) __KILN_HALF(cos, cos(x)) __KILN_HALF(tanh, tanh(x))
__KILN_HALF(exp, exp(x)) __KILN_HALF(exp2, exp2(x)) __KILN_HALF(exp10, exp10(x))
__KILN_HALF(log, log(x)) __KILN_HALF(log2, log2(x)) __KILN_HALF(log10, log10(x))
__KILN_HALF(floor, floor(x)) __KILN_HALF(ceil, ceil(x)) __KILN_HALF(trunc, trunc(x))
__KILN_HALF(rint, rint(x))

#define __KILN_HALF_FMA(name, result) \
    template <class H> inline H name(H a, __kiln::Same<H> b, __kiln::Same<H> c) { \
        return __kiln::each([](double x, double y, double z) { return result; }, a, b, c); \
    }
#define __KILN_HALF_FMAS(suffix, result) \
    __KILN_HALF_FMA(__hfma##suffix, result) __KILN_HALF_FMA(__hfma2##suffix, result)
__KILN_HALF_FMAS(, x * y + z)
__KILN_HALF_FMAS(_sat, min(max(x * y + z, 0.0), 1.0))
__KILN_HALF_FMAS(_relu, x * y + z < 0 ? 0 : x * y + z)

#define __KILN_HALF_TO_INTEGER(name, mode, To) \
    template <class H> inline To name(H h) { return __kiln::to_integer<To>(mode, float(h)); }
__KILN_MODES(__KILN_HALF_TO_INTEGER, __half2int, int)
__KILN_MODES(__KILN_HALF_TO_INTEGER, __half2uint, unsigned)
__KILN_MODES(__KILN_HALF_TO_INTEGER, __half2short, short)
__KILN_MODES(__KILN_HALF_TO_INTEGER, __half2ushort, unsigned short)
    // clang-format on
