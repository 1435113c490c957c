/* <cmath> for the host. The system's may lack std::sqrtf and the other names that end in f. */
#include_next <cmath>

// clang-format off
namespace std {
using ::acosf, ::acoshf, ::asinf, ::asinhf, ::atanf, ::atan2f, ::atanhf, ::cbrtf, ::ceilf,
    ::copysignf, ::cosf, ::coshf, ::erff, ::erfcf, ::expf, ::exp2f, ::expm1f, ::fabsf, ::fdimf,
    ::floorf, ::fmaf, ::fmaxf, ::fminf, ::fmodf, ::frexpf, ::hypotf, ::ilogbf, ::ldexpf, ::lgammaf,
    ::llrintf, ::llroundf, ::logf, ::log10f, ::log1pf, ::log2f, ::logbf, ::lrintf, ::lroundf,
    ::modff, ::nearbyintf, ::nextafterf, ::powf, ::remainderf, ::remquof, ::rintf, ::roundf,
    ::scalbnf, ::sinf, ::sinhf, ::sqrtf, ::tanf, ::tanhf, ::tgammaf, ::truncf;
}
// clang-format on
