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
#define WITH_F(name) USING(name) USING(name##f)
#define IN_STD(declarations) "namespace std {" declarations "}\n"
#define USING_WIDTHS(name) USING(name##8_t) USING(name##16_t) USING(name##32_t) USING(name##64_t)
#define FORMATS(letter)                         \
    DEFINE("PRI" letter "8", "\"" letter "\"")  \
    DEFINE("PRI" letter "16", "\"" letter "\"") \
    DEFINE("PRI" letter "32", "\"" letter "\"") DEFINE("PRI" letter "64", "\"ll" letter "\"")

// clang-format off
#define NOT_FINITE \
    DEFINE("INFINITY", "__builtin_bit_cast(float, 0x7f800000)") \
    DEFINE("NAN", "__builtin_bit_cast(float, 0x7fc00000)")

static const char math_header[] = ONCE NOT_FINITE
    DEFINE("HUGE_VALF", "INFINITY") DEFINE("HUGE_VAL", "((double)INFINITY)")
    DEFINE("M_E", "2.71828182845904523536") DEFINE("M_LOG2E", "1.44269504088896340736")
    DEFINE("M_LOG10E", "0.434294481903251827651") DEFINE("M_LN2", "0.693147180559945309417")
    DEFINE("M_LN10", "2.30258509299404568402") DEFINE("M_PI", "3.14159265358979323846")
    DEFINE("M_PI_2", "1.57079632679489661923") DEFINE("M_PI_4", "0.785398163397448309616")
    DEFINE("M_1_PI", "0.318309886183790671538") DEFINE("M_2_PI", "0.636619772367581343076")
    DEFINE("M_2_SQRTPI", "1.12837916709551257390") DEFINE("M_SQRT2", "1.41421356237309504880")
    DEFINE("M_SQRT1_2", "0.707106781186547524401");

static const char cmath_header[] = ONCE INCLUDE("math.h") IN_STD(
    USING(abs) WITH_F(acos) WITH_F(acosh) WITH_F(asin) WITH_F(asinh) WITH_F(atan) WITH_F(atan2)
    WITH_F(atanh) WITH_F(cbrt) WITH_F(ceil) WITH_F(copysign) WITH_F(cos) WITH_F(cosh) WITH_F(erf)
    WITH_F(erfc) WITH_F(exp) WITH_F(exp2) WITH_F(expm1) WITH_F(fabs) WITH_F(fdim) WITH_F(floor)
    WITH_F(fma) WITH_F(fmax) WITH_F(fmin) WITH_F(fmod) WITH_F(frexp) WITH_F(hypot) WITH_F(ilogb)
    USING(isfinite) USING(isinf) USING(isnan) WITH_F(ldexp) WITH_F(lgamma) WITH_F(llrint)
    WITH_F(llround) WITH_F(log) WITH_F(log10) WITH_F(log1p) WITH_F(log2) WITH_F(logb) WITH_F(lrint)
    WITH_F(lround) WITH_F(modf) WITH_F(nearbyint) WITH_F(nextafter) WITH_F(pow) WITH_F(remainder)
    WITH_F(remquo) WITH_F(rint) WITH_F(round) WITH_F(scalbn) USING(signbit) WITH_F(sin) WITH_F(sinh)
    WITH_F(sqrt) WITH_F(tan) WITH_F(tanh) WITH_F(tgamma) WITH_F(trunc));

/*
 * The next three headers take libcu++'s names one by one. Taking its whole namespace would bring in
 * its `sqrt` and the like, which `using namespace std` would make ambiguous with NVRTC's own.
 */
#define TAKE(name) "using ::cuda::std::" #name ";"

/* CUDA 13.0's libcu++ has most of the algorithms, but not yet under their standard header. */
static const char algorithm_header[] = ONCE
    "#if __has_include(<cuda/std/algorithm>)\n" INCLUDE("cuda/std/algorithm")
    "#else\n" INCLUDE("cuda/std/__algorithm_") "#endif\n"
    IN_STD(
    TAKE(adjacent_find) TAKE(all_of) TAKE(any_of) TAKE(binary_search) TAKE(clamp) TAKE(copy)
    TAKE(copy_backward) TAKE(copy_if) TAKE(copy_n) TAKE(count) TAKE(count_if) TAKE(equal)
    TAKE(equal_range) TAKE(fill) TAKE(fill_n) TAKE(find) TAKE(find_end) TAKE(find_first_of)
    TAKE(find_if) TAKE(find_if_not) TAKE(for_each) TAKE(for_each_n) TAKE(generate)
    TAKE(generate_n) TAKE(includes) TAKE(is_heap) TAKE(is_heap_until) TAKE(is_partitioned)
    TAKE(is_permutation) TAKE(is_sorted) TAKE(is_sorted_until) TAKE(iter_swap)
    TAKE(lexicographical_compare) TAKE(lower_bound) TAKE(make_heap) TAKE(max) TAKE(max_element)
    TAKE(merge) TAKE(min) TAKE(min_element) TAKE(minmax) TAKE(minmax_element) TAKE(mismatch)
    TAKE(move) TAKE(move_backward) TAKE(next_permutation) TAKE(none_of) TAKE(partial_sort)
    TAKE(partial_sort_copy) TAKE(partition) TAKE(partition_copy) TAKE(partition_point)
    TAKE(pop_heap) TAKE(prev_permutation) TAKE(push_heap) TAKE(remove) TAKE(remove_copy)
    TAKE(remove_copy_if) TAKE(remove_if) TAKE(replace) TAKE(replace_copy) TAKE(replace_copy_if)
    TAKE(replace_if) TAKE(reverse) TAKE(reverse_copy) TAKE(rotate) TAKE(rotate_copy) TAKE(search)
    TAKE(search_n) TAKE(set_difference) TAKE(set_intersection) TAKE(set_symmetric_difference)
    TAKE(set_union) TAKE(shift_left) TAKE(shift_right) TAKE(sort_heap) TAKE(swap_ranges)
    TAKE(transform) TAKE(unique) TAKE(unique_copy) TAKE(upper_bound) TAKE(swap));

static const char array_header[] = ONCE INCLUDE("cuda/std/array") INCLUDE("cstddef") IN_STD(
    TAKE(array) TAKE(begin) TAKE(end) TAKE(get) TAKE(size) TAKE(swap) TAKE(to_array)
   );

/*
 * These add only the complex overloads to <cmath>'s functions. They are less specialised than
 * libcu++'s own, so a call that finds both is not ambiguous.
 */
#define FOR_COMPLEX(name) \
    "template <class Z, class = typename Z::value_type> __device__ auto " #name "(const Z &z)" \
    " -> decltype(::cuda::std::" #name "(z)) { return ::cuda::std::" #name "(z); }\n"

static const char complex_header[] = ONCE
    "#undef INFINITY\n#undef NAN\n" /* libcu++ may define these without asking */
    INCLUDE("cuda/std/complex") NOT_FINITE INCLUDE("cmath") IN_STD(
    TAKE(arg) TAKE(complex) TAKE(conj) TAKE(imag) TAKE(norm) TAKE(polar) TAKE(proj) TAKE(real)
    FOR_COMPLEX(abs) FOR_COMPLEX(acos) FOR_COMPLEX(acosh) FOR_COMPLEX(asin) FOR_COMPLEX(asinh)
    FOR_COMPLEX(atan) FOR_COMPLEX(atanh) FOR_COMPLEX(cos) FOR_COMPLEX(cosh) FOR_COMPLEX(exp)
    FOR_COMPLEX(log) FOR_COMPLEX(log10) FOR_COMPLEX(sin) FOR_COMPLEX(sinh) FOR_COMPLEX(sqrt)
    FOR_COMPLEX(tan) FOR_COMPLEX(tanh)
    "template <class A, class B, class = ::cuda::std::enable_if_t<__is_class(A) || __is_class(B)>>\n"
    "__device__ auto pow(const A &a, const B &b) -> decltype(::cuda::std::pow(a, b))"
    " { return ::cuda::std::pow(a, b); }\n");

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
    {"algorithm", algorithm_header},
    {"array", array_header},
    {"complex", complex_header},
    {"limits", FROM_LIBCUXX("limits")},
    {"type_traits", FROM_LIBCUXX("type_traits")},
    {"utility", FROM_LIBCUXX("utility")},
    {"cufft.h", cufft_header},
    {"cufftXt.h", cufftxt_header},
    {"cub/cub.cuh", cub_header},
    {NULL, NULL},
};
// clang-format on
