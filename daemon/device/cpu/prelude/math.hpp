/*
 * The math library. Functions have C linkage and float overloads are templates, so that neither
 * clashes with <math.h> where a toolkit header brings that in.
 */

namespace __kiln {

template <class T> using Float = std::enable_if_t<std::is_same<T, float>::value, float>;

constexpr double pi = 3.14159265358979323846;

/* sin(pi x + quarters pi / 2), reduced exactly so that zeros are zeros. */
inline double sine_of_turns(double x, int quarters) {
    if (!__builtin_isfinite(x))
        return x - x;
    x = __builtin_fmod(x, 2);
    double nearest = __builtin_rint(2 * x), angle = pi * (x - nearest / 2);
    quarters += (int)nearest;
    double value = quarters & 1 ? __builtin_cos(angle) : __builtin_sin(angle);
    return quarters & 2 ? 0 - value : value;
}

} // namespace __kiln

#define __KILN_OVERLOAD1(name)                             \
    template <class T> inline __kiln::Float<T> name(T x) { \
        return name##f(x);                                 \
    }
#define __KILN_LIBM1(name)                    \
    extern "C" double name(double) noexcept;  \
    extern "C" float name##f(float) noexcept; \
    __KILN_OVERLOAD1(name)
#define __KILN_LIBM2(name)                                      \
    extern "C" double name(double, double) noexcept;            \
    extern "C" float name##f(float, float) noexcept;            \
    template <class T> inline __kiln::Float<T> name(T x, T y) { \
        return name##f(x, y);                                   \
    }
/* A function whose other parameters or result are not of its own precision. */
#define __KILN_LIBM(Double, Float, name, ...)               \
    extern "C" Double name(double, ##__VA_ARGS__) noexcept; \
    extern "C" Float name##f(float, ##__VA_ARGS__) noexcept;
#define __KILN_C(Result, name, parameters, ...)         \
    extern "C" inline Result name parameters noexcept { \
        return __VA_ARGS__;                             \
    }
#define __KILN_EXTRA1(name, result)                      \
    __KILN_C(double, name, (double x), result)           \
    __KILN_C(float, name##f, (float x), name((double)x)) \
    __KILN_OVERLOAD1(name)
#define __KILN_EXTRA(name, result, ...)           \
    __KILN_C(double, name, (__VA_ARGS__), result) \
    __KILN_C(float, name##f, (__VA_ARGS__), result)

// clang-format off
__KILN_LIBM1(sin) __KILN_LIBM1(cos) __KILN_LIBM1(tan) __KILN_LIBM1(asin) __KILN_LIBM1(acos)
__KILN_LIBM1(atan) __KILN_LIBM1(sinh) __KILN_LIBM1(cosh) __KILN_LIBM1(tanh) __KILN_LIBM1(asinh)
__KILN_LIBM1(acosh) __KILN_LIBM1(atanh) __KILN_LIBM1(exp) __KILN_LIBM1(exp2) __KILN_LIBM1(exp10)
__KILN_LIBM1(expm1) __KILN_LIBM1(log) __KILN_LIBM1(log2) __KILN_LIBM1(log10) __KILN_LIBM1(log1p)
__KILN_LIBM1(logb) __KILN_LIBM1(sqrt) __KILN_LIBM1(cbrt) __KILN_LIBM1(fabs) __KILN_LIBM1(floor)
__KILN_LIBM1(ceil) __KILN_LIBM1(trunc) __KILN_LIBM1(round) __KILN_LIBM1(rint)
__KILN_LIBM1(nearbyint) __KILN_LIBM1(erf) __KILN_LIBM1(erfc) __KILN_LIBM1(lgamma)
__KILN_LIBM1(tgamma) __KILN_LIBM1(j0) __KILN_LIBM1(j1) __KILN_LIBM1(y0) __KILN_LIBM1(y1)
__KILN_LIBM2(pow) __KILN_LIBM2(atan2) __KILN_LIBM2(hypot) __KILN_LIBM2(fmod) __KILN_LIBM2(remainder)
__KILN_LIBM2(fmin) __KILN_LIBM2(fmax) __KILN_LIBM2(fdim) __KILN_LIBM2(copysign)
__KILN_LIBM2(nextafter)
__KILN_LIBM(long, long, lrint) __KILN_LIBM(long, long, lround) __KILN_LIBM(int, int, ilogb)
__KILN_LIBM(long long, long long, llrint) __KILN_LIBM(long long, long long, llround)
__KILN_LIBM(double, float, ldexp, int) __KILN_LIBM(double, float, scalbn, int)
__KILN_LIBM(double, float, frexp, int *)

extern "C" {
double fma(double, double, double) noexcept;    float fmaf(float, float, float) noexcept;
double modf(double, double *) noexcept;         float modff(float, float *) noexcept;
double remquo(double, double, int *) noexcept;  float remquof(float, float, int *) noexcept;
double nan(const char *) noexcept;              float nanf(const char *) noexcept;
double jn(int, double) noexcept;                float jnf(int, float) noexcept;
double yn(int, double) noexcept;                float ynf(int, float) noexcept;
void sincos(double, double *, double *) noexcept;
void sincosf(float, float *, float *) noexcept;
int abs(int) noexcept; long labs(long) noexcept; long long llabs(long long) noexcept;
}

__KILN_EXTRA1(sinpi, __kiln::sine_of_turns(x, 0))
__KILN_EXTRA1(cospi, __kiln::sine_of_turns(x, 1))
__KILN_EXTRA1(rsqrt, 1 / sqrt(x))
__KILN_EXTRA1(rcbrt, 1 / cbrt(x))
__KILN_EXTRA1(normcdf, erfc(-x * sqrt(0.5)) / 2)
__KILN_EXTRA(rhypot, 1 / hypot(x, y), double x, double y)
__KILN_EXTRA(norm3d, hypot(hypot(x, y), z), double x, double y, double z)
__KILN_EXTRA(rnorm3d, 1 / norm3d(x, y, z), double x, double y, double z)
__KILN_EXTRA(norm4d, hypot(norm3d(x, y, z), w), double x, double y, double z, double w)
__KILN_EXTRA(rnorm4d, 1 / norm4d(x, y, z, w), double x, double y, double z, double w)
__KILN_C(void, sincospi, (double x, double *s, double *c), void((*s = sinpi(x), *c = cospi(x))))
__KILN_C(void, sincospif, (float x, float *s, float *c), void((*s = sinpif(x), *c = cospif(x))))
__KILN_C(float, fdividef, (float x, float y), x / y)

__KILN_C(float, __sinf, (float x), sinf(x))       __KILN_C(float, __cosf, (float x), cosf(x))
__KILN_C(float, __tanf, (float x), tanf(x))       __KILN_C(float, __tanhf, (float x), tanhf(x))
__KILN_C(float, __expf, (float x), expf(x))       __KILN_C(float, __exp10f, (float x), exp10f(x))
__KILN_C(float, __logf, (float x), logf(x))       __KILN_C(float, __log2f, (float x), log2f(x))
__KILN_C(float, __log10f, (float x), log10f(x))   __KILN_C(float, __frsqrt_rn, (float x), rsqrtf(x))
__KILN_C(float, __powf, (float x, float y), powf(x, y))
__KILN_C(float, __fdividef, (float x, float y), x / y)
__KILN_C(float, __saturatef, (float x), x > 0 ? x < 1 ? x : 1 : 0)
__KILN_C(void, __sincosf, (float x, float *s, float *c), sincosf(x, s, c))

template <class T> inline __kiln::Float<T> fma(T x, T y, T z) { return fmaf(x, y, z); }
template <class T> inline __kiln::Float<T> pow(T x, int y) { return pow((double)x, (double)y); }
template <class T> inline __kiln::Float<T> ldexp(T x, int y) { return ldexpf(x, y); }
template <class T> inline __kiln::Float<T> frexp(T x, int *y) { return frexpf(x, y); }
template <class T> inline __kiln::Float<T> modf(T x, T *y) { return modff(x, y); }
template <class = void> inline void sincos(float x, float *s, float *c) { sincosf(x, s, c); }
template <class = void> inline void sincospi(float x, float *s, float *c) { sincospif(x, s, c); }

#define __KILN_ABS(T, result) template <class = void> inline T abs(T x) { return result; }
__KILN_ABS(long, labs(x)) __KILN_ABS(long long, llabs(x)) __KILN_ABS(float, fabsf(x))
__KILN_ABS(double, fabs(x))

#define __KILN_TEST(name) \
    template <class = void> inline bool name(float x) { return __builtin_##name(x); } \
    template <class = void> inline bool name(double x) { return __builtin_##name(x); }
__KILN_TEST(isnan) __KILN_TEST(isinf) __KILN_TEST(isfinite) __KILN_TEST(signbit)

#define __KILN_ORDER(T, A, B, low, high) \
    inline T low(A a, B b) { return (T)a < (T)b ? a : b; } \
    inline T high(A a, B b) { return (T)a > (T)b ? a : b; }
#define __KILN_ORDERS(T) \
    __KILN_ORDER(T, T, T, min, max) __KILN_ORDER(unsigned T, unsigned T, unsigned T, min, max) \
    __KILN_ORDER(unsigned T, T, unsigned T, min, max) \
    __KILN_ORDER(unsigned T, unsigned T, T, min, max)
__KILN_ORDERS(int) __KILN_ORDERS(long) __KILN_ORDERS(long long)
__KILN_ORDER(unsigned, unsigned, unsigned, umin, umax)
__KILN_ORDER(long long, long long, long long, llmin, llmax)
__KILN_ORDER(__kiln::u64, __kiln::u64, __kiln::u64, ullmin, ullmax)

#define __KILN_REAL_ORDER(T, A, B) \
    inline T min(A a, B b) { return a < b || b != b ? a : b; } \
    inline T max(A a, B b) { return a > b || b != b ? a : b; }
__KILN_REAL_ORDER(float, float, float) __KILN_REAL_ORDER(double, double, double)
__KILN_REAL_ORDER(double, float, double) __KILN_REAL_ORDER(double, double, float)
    // clang-format on
