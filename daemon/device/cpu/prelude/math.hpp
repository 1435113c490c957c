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

#define KILN_OVERLOAD1(name)                               \
    template <class T> inline __kiln::Float<T> name(T x) { \
        return name##f(x);                                 \
    }
#define KILN_LIBM1(name)                      \
    extern "C" double name(double) noexcept;  \
    extern "C" float name##f(float) noexcept; \
    KILN_OVERLOAD1(name)
#define KILN_LIBM2(name)                                        \
    extern "C" double name(double, double) noexcept;            \
    extern "C" float name##f(float, float) noexcept;            \
    template <class T> inline __kiln::Float<T> name(T x, T y) { \
        return name##f(x, y);                                   \
    }
/* A function whose other parameters or result are not of its own precision. */
#define KILN_LIBM(Double, Float, name, ...)                 \
    extern "C" Double name(double, ##__VA_ARGS__) noexcept; \
    extern "C" Float name##f(float, ##__VA_ARGS__) noexcept;
#define KILN_C(Result, name, parameters, ...)           \
    extern "C" inline Result name parameters noexcept { \
        return __VA_ARGS__;                             \
    }
#define KILN_EXTRA1(name, result)                      \
    KILN_C(double, name, (double x), result)           \
    KILN_C(float, name##f, (float x), name((double)x)) \
    KILN_OVERLOAD1(name)
#define KILN_EXTRA(name, result, ...)           \
    KILN_C(double, name, (__VA_ARGS__), result) \
    KILN_C(float, name##f, (__VA_ARGS__), result)

// clang-format off
KILN_LIBM1(sin) KILN_LIBM1(cos) KILN_LIBM1(tan) KILN_LIBM1(asin) KILN_LIBM1(acos) KILN_LIBM1(atan)
KILN_LIBM1(sinh) KILN_LIBM1(cosh) KILN_LIBM1(tanh) KILN_LIBM1(asinh) KILN_LIBM1(acosh)
KILN_LIBM1(atanh) KILN_LIBM1(exp) KILN_LIBM1(exp2) KILN_LIBM1(exp10) KILN_LIBM1(expm1)
KILN_LIBM1(log) KILN_LIBM1(log2) KILN_LIBM1(log10) KILN_LIBM1(log1p) KILN_LIBM1(logb)
KILN_LIBM1(sqrt) KILN_LIBM1(cbrt) KILN_LIBM1(fabs) KILN_LIBM1(floor) KILN_LIBM1(ceil)
KILN_LIBM1(trunc) KILN_LIBM1(round) KILN_LIBM1(rint) KILN_LIBM1(nearbyint) KILN_LIBM1(erf)
KILN_LIBM1(erfc) KILN_LIBM1(lgamma) KILN_LIBM1(tgamma) KILN_LIBM1(j0) KILN_LIBM1(j1) KILN_LIBM1(y0)
KILN_LIBM1(y1)
KILN_LIBM2(pow) KILN_LIBM2(atan2) KILN_LIBM2(hypot) KILN_LIBM2(fmod) KILN_LIBM2(remainder)
KILN_LIBM2(fmin) KILN_LIBM2(fmax) KILN_LIBM2(fdim) KILN_LIBM2(copysign) KILN_LIBM2(nextafter)
KILN_LIBM(long, long, lrint) KILN_LIBM(long, long, lround) KILN_LIBM(int, int, ilogb)
KILN_LIBM(long long, long long, llrint) KILN_LIBM(long long, long long, llround)
KILN_LIBM(double, float, ldexp, int) KILN_LIBM(double, float, scalbn, int)
KILN_LIBM(double, float, frexp, int *)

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

KILN_EXTRA1(sinpi, __kiln::sine_of_turns(x, 0))
KILN_EXTRA1(cospi, __kiln::sine_of_turns(x, 1))
KILN_EXTRA1(rsqrt, 1 / sqrt(x))
KILN_EXTRA1(rcbrt, 1 / cbrt(x))
KILN_EXTRA1(normcdf, erfc(-x * sqrt(0.5)) / 2)
KILN_EXTRA(rhypot, 1 / hypot(x, y), double x, double y)
KILN_EXTRA(norm3d, hypot(hypot(x, y), z), double x, double y, double z)
KILN_EXTRA(rnorm3d, 1 / norm3d(x, y, z), double x, double y, double z)
KILN_EXTRA(norm4d, hypot(norm3d(x, y, z), w), double x, double y, double z, double w)
KILN_EXTRA(rnorm4d, 1 / norm4d(x, y, z, w), double x, double y, double z, double w)
KILN_C(void, sincospi, (double x, double *s, double *c), void((*s = sinpi(x), *c = cospi(x))))
KILN_C(void, sincospif, (float x, float *s, float *c), void((*s = sinpif(x), *c = cospif(x))))
KILN_C(float, fdividef, (float x, float y), x / y)

KILN_C(float, __sinf, (float x), sinf(x))       KILN_C(float, __cosf, (float x), cosf(x))
KILN_C(float, __tanf, (float x), tanf(x))       KILN_C(float, __tanhf, (float x), tanhf(x))
KILN_C(float, __expf, (float x), expf(x))       KILN_C(float, __exp10f, (float x), exp10f(x))
KILN_C(float, __logf, (float x), logf(x))       KILN_C(float, __log2f, (float x), log2f(x))
KILN_C(float, __log10f, (float x), log10f(x))   KILN_C(float, __frsqrt_rn, (float x), rsqrtf(x))
KILN_C(float, __powf, (float x, float y), powf(x, y))
KILN_C(float, __fdividef, (float x, float y), x / y)
KILN_C(float, __saturatef, (float x), x > 0 ? x < 1 ? x : 1 : 0)
KILN_C(void, __sincosf, (float x, float *s, float *c), sincosf(x, s, c))

template <class T> inline __kiln::Float<T> fma(T x, T y, T z) { return fmaf(x, y, z); }
template <class T> inline __kiln::Float<T> pow(T x, int y) { return pow((double)x, (double)y); }
template <class T> inline __kiln::Float<T> ldexp(T x, int y) { return ldexpf(x, y); }
template <class T> inline __kiln::Float<T> frexp(T x, int *y) { return frexpf(x, y); }
template <class T> inline __kiln::Float<T> modf(T x, T *y) { return modff(x, y); }
template <class = void> inline void sincos(float x, float *s, float *c) { sincosf(x, s, c); }
template <class = void> inline void sincospi(float x, float *s, float *c) { sincospif(x, s, c); }

#define KILN_ABS(T, result) template <class = void> inline T abs(T x) { return result; }
KILN_ABS(long, labs(x)) KILN_ABS(long long, llabs(x)) KILN_ABS(float, fabsf(x))
KILN_ABS(double, fabs(x))

#define KILN_TEST(name) \
    template <class = void> inline bool name(float x) { return __builtin_##name(x); } \
    template <class = void> inline bool name(double x) { return __builtin_##name(x); }
KILN_TEST(isnan) KILN_TEST(isinf) KILN_TEST(isfinite) KILN_TEST(signbit)

#define KILN_ORDER(T, A, B, low, high) \
    inline T low(A a, B b) { return (T)a < (T)b ? a : b; } \
    inline T high(A a, B b) { return (T)a > (T)b ? a : b; }
#define KILN_ORDERS(T) \
    KILN_ORDER(T, T, T, min, max) KILN_ORDER(unsigned T, unsigned T, unsigned T, min, max) \
    KILN_ORDER(unsigned T, T, unsigned T, min, max) KILN_ORDER(unsigned T, unsigned T, T, min, max)
KILN_ORDERS(int) KILN_ORDERS(long) KILN_ORDERS(long long)
KILN_ORDER(unsigned, unsigned, unsigned, umin, umax)
KILN_ORDER(long long, long long, long long, llmin, llmax)
KILN_ORDER(__kiln::u64, __kiln::u64, __kiln::u64, ullmin, ullmax)

#define KILN_REAL_ORDER(T, A, B) \
    inline T min(A a, B b) { return a < b || b != b ? a : b; } \
    inline T max(A a, B b) { return a > b || b != b ? a : b; }
KILN_REAL_ORDER(float, float, float) KILN_REAL_ORDER(double, double, double)
KILN_REAL_ORDER(double, float, double) KILN_REAL_ORDER(double, double, float)
    // clang-format on
