/* What the kernels for knots, norms and sums share. */

#define HELPER extern "C" __global__ void __launch_bounds__(HELPER_THREADS)

constexpr double FLOAT_LEAST = 1.1754943508222875e-38, FLOAT_MOST = 3.4028234663852886e38;

INLINE double wide_power(float2 h) {
    double re = h.x, im = h.y;
    return re * re + im * im;
}
