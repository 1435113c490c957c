/*
 * Integer types and limits come from libcu++, so that source may include both. Functions such as
 * printf, memcpy and sinf are built into NVRTC, so their headers only need to exist.
 */
#include "daemon/compiler/source/headers.h"

#define ONCE "#pragma once\n"
#define INCLUDE(name) "#include <" name ">\n"
#define DEFINE(name, value) "#ifndef " name "\n#define " name " " value "\n#endif\n"
#define FROM_LIBCUXX(name) ONCE INCLUDE("cuda/std/" name) IN_STD("using namespace ::cuda::std;")
#define USING(name) "using ::" #name ";"
#define IN_STD(declarations) "namespace std {" declarations "}\n"
#define USING_WIDTHS(name) USING(name##8_t) USING(name##16_t) USING(name##32_t) USING(name##64_t)
#define FORMATS(letter)                         \
    DEFINE("PRI" letter "8", "\"" letter "\"")  \
    DEFINE("PRI" letter "16", "\"" letter "\"") \
    DEFINE("PRI" letter "32", "\"" letter "\"") DEFINE("PRI" letter "64", "\"ll" letter "\"")

// clang-format off
static const char math_header[] = ONCE
    DEFINE("INFINITY", "__builtin_bit_cast(float, 0x7f800000)")
    DEFINE("NAN", "__builtin_bit_cast(float, 0x7fc00000)")
    DEFINE("HUGE_VALF", "INFINITY") DEFINE("HUGE_VAL", "((double)INFINITY)")
    DEFINE("M_E", "2.71828182845904523536") DEFINE("M_LOG2E", "1.44269504088896340736")
    DEFINE("M_LOG10E", "0.434294481903251827651") DEFINE("M_LN2", "0.693147180559945309417")
    DEFINE("M_LN10", "2.30258509299404568402") DEFINE("M_PI", "3.14159265358979323846")
    DEFINE("M_PI_2", "1.57079632679489661923") DEFINE("M_PI_4", "0.785398163397448309616")
    DEFINE("M_1_PI", "0.318309886183790671538") DEFINE("M_2_PI", "0.636619772367581343076")
    DEFINE("M_2_SQRTPI", "1.12837916709551257390") DEFINE("M_SQRT2", "1.41421356237309504880")
    DEFINE("M_SQRT1_2", "0.707106781186547524401");

static const char cmath_header[] = ONCE INCLUDE("math.h") IN_STD(
    USING(abs) USING(acos) USING(acosh) USING(asin) USING(asinh) USING(atan) USING(atan2)
    USING(atanh) USING(cbrt) USING(ceil) USING(copysign) USING(cos) USING(cosh) USING(erf)
    USING(erfc) USING(exp) USING(exp2) USING(expm1) USING(fabs) USING(fdim) USING(floor)
    USING(fma) USING(fmax) USING(fmin) USING(fmod) USING(frexp) USING(hypot) USING(ilogb)
    USING(isfinite) USING(isinf) USING(isnan) USING(ldexp) USING(lgamma) USING(llrint)
    USING(llround) USING(log) USING(log10) USING(log1p) USING(log2) USING(logb) USING(lrint)
    USING(lround) USING(modf) USING(nearbyint) USING(nextafter) USING(pow) USING(remainder)
    USING(remquo) USING(rint) USING(round) USING(scalbn) USING(signbit) USING(sin) USING(sinh)
    USING(sqrt) USING(tan) USING(tanh) USING(tgamma) USING(trunc));

static const char cstdint_header[] = ONCE INCLUDE("stdint.h") IN_STD(
    USING_WIDTHS(int) USING_WIDTHS(int_fast) USING_WIDTHS(int_least) USING(intptr_t) USING(intmax_t)
    USING_WIDTHS(uint) USING_WIDTHS(uint_fast) USING_WIDTHS(uint_least) USING(uintptr_t)
    USING(uintmax_t) USING(size_t));

static const char float_header[] = ONCE DEFINE("FLT_RADIX", "2")
    DEFINE("FLT_MANT_DIG", "24") DEFINE("DBL_MANT_DIG", "53")
    DEFINE("FLT_DIG", "6") DEFINE("DBL_DIG", "15")
    DEFINE("FLT_MIN_EXP", "(-125)") DEFINE("DBL_MIN_EXP", "(-1021)")
    DEFINE("FLT_MAX_EXP", "128") DEFINE("DBL_MAX_EXP", "1024")
    DEFINE("FLT_MIN_10_EXP", "(-37)") DEFINE("DBL_MIN_10_EXP", "(-307)")
    DEFINE("FLT_MAX_10_EXP", "38") DEFINE("DBL_MAX_10_EXP", "308")
    DEFINE("FLT_EPSILON", "1.19209290e-7F") DEFINE("DBL_EPSILON", "2.2204460492503131e-16")
    DEFINE("FLT_MIN", "1.17549435e-38F") DEFINE("DBL_MIN", "2.2250738585072014e-308")
    DEFINE("FLT_MAX", "3.40282347e+38F") DEFINE("DBL_MAX", "1.7976931348623157e+308");

static const char stddef_header[] = ONCE
    "#undef offsetof\n" /* libcu++'s is no constant expression */
    "#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))\n";

/* The toolkit's own declares host functions. Callbacks need only the types. */
static const char cufft_header[] = ONCE INCLUDE("cuComplex.h")
    "typedef float cufftReal;\n"
    "typedef double cufftDoubleReal;\n"
    "typedef cuComplex cufftComplex;\n"
    "typedef cuDoubleComplex cufftDoubleComplex;\n"
    DEFINE("CUFFT_FORWARD", "-1") DEFINE("CUFFT_INVERSE", "1");

#define CALLBACKS(letter, type) \
    "typedef " type " (*cufftCallbackLoad" letter ")(void *, size_t, void *, void *);\n" \
    "typedef void (*cufftCallbackStore" letter ")(void *, size_t, " type ", void *, void *);\n"

static const char cufftxt_header[] = ONCE INCLUDE("cufft.h")
    CALLBACKS("C", "cufftComplex") CALLBACKS("Z", "cufftDoubleComplex")
    CALLBACKS("R", "cufftReal") CALLBACKS("D", "cufftDoubleReal");

/* The toolkit's own includes the device-wide algorithms, which are host code. */
static const char cub_header[] = ONCE
    INCLUDE("cub/block/block_adjacent_difference.cuh") INCLUDE("cub/block/block_discontinuity.cuh")
    INCLUDE("cub/block/block_exchange.cuh") INCLUDE("cub/block/block_histogram.cuh")
    INCLUDE("cub/block/block_load.cuh") INCLUDE("cub/block/block_merge_sort.cuh")
    INCLUDE("cub/block/block_radix_rank.cuh") INCLUDE("cub/block/block_radix_sort.cuh")
    INCLUDE("cub/block/block_reduce.cuh") INCLUDE("cub/block/block_scan.cuh")
    INCLUDE("cub/block/block_shuffle.cuh") INCLUDE("cub/block/block_store.cuh")
    INCLUDE("cub/warp/warp_exchange.cuh") INCLUDE("cub/warp/warp_load.cuh")
    INCLUDE("cub/warp/warp_merge_sort.cuh") INCLUDE("cub/warp/warp_reduce.cuh")
    INCLUDE("cub/warp/warp_scan.cuh") INCLUDE("cub/warp/warp_store.cuh");

const BuiltinHeader builtin_headers[] = {
    {"assert.h", ""},
    {"float.h", float_header},
    {"inttypes.h", ONCE INCLUDE("stdint.h") FORMATS("d") FORMATS("i") FORMATS("u") FORMATS("x")},
    {"limits.h", ONCE INCLUDE("cuda/std/climits")},
    {"math.h", math_header},
    {"stdarg.h", ""},
    {"stdbool.h", ""},
    {"stddef.h", stddef_header},
    {"stdint.h", ONCE INCLUDE("cuda/std/cstdint")},
    {"stdio.h", ONCE INCLUDE("stddef.h")},
    {"stdlib.h", ONCE INCLUDE("stddef.h")},
    {"string.h", ONCE INCLUDE("stddef.h")},
    {"time.h", ""},
    {"cassert", ""},
    {"cfloat", ONCE INCLUDE("float.h")},
    {"cinttypes", ONCE INCLUDE("inttypes.h") INCLUDE("cstdint")},
    {"climits", ONCE INCLUDE("limits.h")},
    {"cmath", cmath_header},
    {"cstddef", ONCE INCLUDE("stddef.h") IN_STD(USING(size_t) USING(ptrdiff_t))},
    {"cstdint", cstdint_header},
    {"cstdio", ONCE INCLUDE("cstddef") IN_STD(USING(printf))},
    {"cstdlib", ONCE INCLUDE("cstddef") IN_STD(USING(abs) USING(malloc) USING(free))},
    {"cstring", ONCE INCLUDE("cstddef") IN_STD(USING(memcpy) USING(memset))},
    {"limits", FROM_LIBCUXX("limits")},
    {"type_traits", FROM_LIBCUXX("type_traits")},
    {"utility", FROM_LIBCUXX("utility")},
    {"cufft.h", cufft_header},
    {"cufftXt.h", cufftxt_header},
    {"cub/cub.cuh", cub_header},
    {NULL, NULL},
};
// clang-format on
