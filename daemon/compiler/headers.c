/*
 * Types and limits come from libcu++, so that source may include both. Functions such as printf,
 * memcpy and sinf are built into NVRTC, so their headers only need to exist.
 */
#include "daemon/compiler/headers.h"

#define ONCE "#pragma once\n"
#define INCLUDE(name) "#include <" name ">\n"
#define DEFINE(name, value) "#ifndef " name "\n#define " name " " value "\n#endif\n"
#define FROM_LIBCUXX(name) \
    ONCE INCLUDE("cuda/std/" name) "namespace std { using namespace ::cuda::std; }\n"
#define FORMATS(letter)                                                                     \
    DEFINE("PRI" letter "8", "\"" letter "\"")                                              \
    DEFINE("PRI" letter "16", "\"" letter "\"") DEFINE("PRI" letter "32", "\"" letter "\"") \
        DEFINE("PRI" letter "64", "\"ll" letter "\"")

// clang-format off
static const char math_header[] = ONCE
    DEFINE("INFINITY", "(__builtin_huge_valf())") DEFINE("NAN", "(__builtin_nanf(\"\"))")
    DEFINE("HUGE_VALF", "(__builtin_huge_valf())") DEFINE("HUGE_VAL", "(__builtin_huge_val())")
    DEFINE("M_E", "2.71828182845904523536") DEFINE("M_LOG2E", "1.44269504088896340736")
    DEFINE("M_LOG10E", "0.434294481903251827651") DEFINE("M_LN2", "0.693147180559945309417")
    DEFINE("M_LN10", "2.30258509299404568402") DEFINE("M_PI", "3.14159265358979323846")
    DEFINE("M_PI_2", "1.57079632679489661923") DEFINE("M_PI_4", "0.785398163397448309616")
    DEFINE("M_1_PI", "0.318309886183790671538") DEFINE("M_2_PI", "0.636619772367581343076")
    DEFINE("M_2_SQRTPI", "1.12837916709551257390") DEFINE("M_SQRT2", "1.41421356237309504880")
    DEFINE("M_SQRT1_2", "0.707106781186547524401");

static const char stddef_header[] = ONCE
    "#ifndef offsetof\n"
    "#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))\n"
    "#endif\n";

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
    {"float.h", ONCE INCLUDE("cuda/std/cfloat")},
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
    {"cmath", FROM_LIBCUXX("cmath") INCLUDE("math.h")},
    {"cstddef", FROM_LIBCUXX("cstddef") INCLUDE("stddef.h")},
    {"cstdint", FROM_LIBCUXX("cstdint")},
    {"cstdio", ONCE INCLUDE("stdio.h") "namespace std { using ::printf; }\n"},
    {"cstdlib", FROM_LIBCUXX("cstdlib") INCLUDE("stdlib.h")},
    {"cstring", ONCE INCLUDE("string.h") "namespace std { using ::memcpy; using ::memset; }\n"},
    {"limits", FROM_LIBCUXX("limits")},
    {"type_traits", FROM_LIBCUXX("type_traits")},
    {"utility", FROM_LIBCUXX("utility")},
    {"cufft.h", cufft_header},
    {"cufftXt.h", cufftxt_header},
    {"cub/cub.cuh", cub_header},
    {NULL, NULL},
};
// clang-format on
