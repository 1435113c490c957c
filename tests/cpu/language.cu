// Kernels for the language tests. What they must give is the same on a GPU and on the CPU device.
#include <cuComplex.h>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
constexpr unsigned ALL = 0xffffffff;

KERNEL indices(unsigned *out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    __syncthreads();
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] =
        threadIdx.x | threadIdx.y << 4 | threadIdx.z << 8 | blockIdx.x << 12 | blockIdx.y << 16 |
        blockIdx.z << 20;
}

// Reverses each block's values through static shared memory, then sums them in dynamic.
template <class T> __device__ __forceinline__ T *dynamic_as() {
    extern __shared__ __align__(16) unsigned char bytes[];
    return reinterpret_cast<T *>(bytes);
}

KERNEL __launch_bounds__(256, 2) shared(const int *__restrict__ in, int *out, int *sums, int skip) {
    __shared__ int tile[256];
    extern __shared__ int alias[];
    unsigned t = threadIdx.x, at = blockIdx.x * blockDim.x + t;
    tile[t] = dynamic_as<int>()[skip + t] = __ldg(in + at);
    __syncthreads();
    __stcs(out + at, tile[blockDim.x - 1 - t]);
    for (unsigned half = blockDim.x / 2; half; half /= 2) {
        if (t < half)
            alias[skip + t] += alias[skip + t + half];
        __syncthreads();
    }
    if (t == 0)
        sums[blockIdx.x] = alias[skip];
}

KERNEL warps(const int *in, int *out) {
    int t = threadIdx.x, v = in[t];
    out += 16 * t;
    *out++ = __shfl_sync(ALL, v, 5);
    *out++ = __shfl_up_sync(ALL, v, 3, 8);
    *out++ = __shfl_down_sync(ALL, v, 3, 16);
    *out++ = (int)__shfl_xor_sync(ALL, (double)v, 9);
    *out++ = __ballot_sync(ALL, v & 1);
    *out++ = __any_sync(ALL, t == 40) + 2 * __all_sync(ALL, t != 40);
    *out++ = __match_any_sync(ALL, v & 3);
    *out++ = __reduce_add_sync(ALL, v);
    *out++ = __reduce_max_sync(ALL, v);
    if (t & 1)
        *out++ = __reduce_min_sync(0xaaaaaaaa, v);
    else
        *out++ = __shfl_sync(0x55555555, v, 2);
    __syncwarp();
    *out++ = __syncthreads_count(v & 1);
    *out++ =
        !!__syncthreads_or(t == 40) + 2 * !!__syncthreads_and(t != 40) + 4 * !!__syncthreads_and(1);
}

struct Totals {
    unsigned long long wide;
    double real;
    float single;
    int low, high;
    unsigned bits, ring, lock, guarded;
};

KERNEL atomics(const int *in, Totals *totals) {
    int v = in[blockIdx.x * blockDim.x + threadIdx.x];
    atomicAdd(&totals->wide, (unsigned long long)v << 24);
    atomicAdd(&totals->real, v / 4.0);
    atomicAdd(&totals->single, v & 7);
    atomicMin(&totals->low, v);
    atomicMax(&totals->high, v);
    atomicXor(&totals->bits, v);
    atomicInc(&totals->ring, 99);
    // The holder sleeps, so the others of its block must wait without starving it.
    while (atomicCAS(&totals->lock, 0, 1))
        continue;
    unsigned seen = *(volatile unsigned *)&totals->guarded;
    __nanosleep(20);
    *(volatile unsigned *)&totals->guarded = seen + 1;
    __threadfence();
    atomicExch(&totals->lock, 0);
}

// Each block waits for the one before.
KERNEL chain(volatile unsigned *turn) {
    while (*turn != blockIdx.x)
        continue;
    *turn = blockIdx.x + 1;
}

KERNEL math(const float *in, float *out) {
    float x = in[threadIdx.x], s, c;
    out += 16 * threadIdx.x;
    sincospif(x, &s, &c);
    cuFloatComplex square = cuCmulf(make_cuFloatComplex(x, 1), make_cuFloatComplex(x, 1));
    for (float value :
         {s, c, sinf(x), exp(x), (float)log(fabs((double)x) + 1), rsqrtf(x * x + 1), atan2f(x, 2),
          powf(2, x), erff(x), __expf(x), fmaf(x, x, 1), max(x, 0.5f), square.y,
          __half2float(__float2half(x)),
          __high2float(__hfma2(__floats2half2_rn(0, x), __float2half2_rn(2), __float2half2_rn(0)))})
        *out++ = value;
}

// Lists the lines whose fact does not hold. `one` keeps the compilers from folding them.
#define FACT(...)       \
    if (!(__VA_ARGS__)) \
    lines[++lines[0]] = __LINE__
KERNEL facts(int *lines, int one) {
    const float f = one, tiny = f / (1 << 30);
    FACT(__popc(0xf0f1 * one) == 9 && __popcll(-one) == 64);
    FACT(__brev(6 * one) == 0x60000000 && __brevll(one) == 1ull << 63);
    FACT(__clz(one) == 31 && __clz(one - 1) == 32 && __ffs(8 * one) == 4);
    FACT(__umulhi(0x80000000u, 6 * one) == 3 && __mul64hi(-one, 5) == -1);
    FACT(__funnelshift_l(0x80000000u, one, 1) == 3 && __funnelshift_r(2, one, 1) == 0x80000001u);
    FACT(__byte_perm(0x33221100, 0x77665544, 0x7140 * one) == 0x77114400);
    FACT(__float_as_uint(f) == 0x3f800000 && __longlong_as_double(1ll * one << 62) == 2);
    FACT(__fadd_rn(f, tiny) == 1 && __fadd_ru(f, tiny) > 1 && __fsub_rz(f, tiny) < 1);
    FACT(__fmul_rn(f, 3) == 3 && __fdiv_rd(f, 3) < __fdiv_ru(f, 3) && __fmaf_rn(f, 2, 3) == 5);
    FACT(__float2int_rn(2.5f * f) == 2 && __float2int_rd(-tiny) == -1);
    FACT(__float2int_rz(1e20f * f) == 0x7fffffff && __float2uint_rn(-f) == 0);
    FACT(__int2float_rz(0x7fffffff * one) < __int2float_ru(0x7fffffff * one));
    FACT(sinpif(f) == 0 && cospif(f / 2) == 0 && cospi(1001.0 * one) == -1);
    FACT(isnan(sqrtf(-f)) && isinf(f / (f - 1)) && fminf(sqrtf(-f), 2) == 2);
    FACT(sizeof(sqrt(f)) == 4 && sizeof(abs(f)) == 4 && abs(-1.5f * f) == 1.5f);
    FACT(min(-one, 2) == -1 && min(-one, 2u) == 2 && __saturatef(2 * f) == 1);
    FACT(alignof(float4) == 16 && sizeof(float3) == 12 && make_int3(1, 2, one).z == 1);
    FACT(__half_as_ushort(__float2half(f)) == 0x3c00 && float(hsqrt(__half(9 * f))) == 3);
    FACT(float(__half(f) + __half(2048.0f)) == 2048 && __half2int_rn(__half(3.5f * f)) == 4);
    FACT(__activemask() == 1 && warpSize == 32 && __ldcg(lines) == __ldcs(lines));
    long long start = clock64();
    while (clock64() - start < 1000)
        continue;
    lines[63] = one;
}

__device__ int counter = 5;
__constant__ float weights[3] = {1, 2, 3};
namespace space {
static __device__ int hidden = 100;
}

// No kernel uses these, but NVRTC gives each of them storage.
__device__ float idle = -1.5f;
__device__ short idle_pair[2] = {-2, 300};
class Constants {
    static const int undefined = 4;
    static constexpr long long negative = -5;
};
#ifdef __CUDA_ARCH__
constexpr double device_only = 0.1;
#endif

static __device__ int ticket() {
    static int next = 1000;
    return next++;
}

KERNEL globals(int *out, int which) {
    *out = counter++ + (int)weights[which] + space::hidden++ + ticket();
}

struct Mixed {
    char tag;
    double scale;
    short3 offsets;
};

KERNEL parameters(double *out, bool flag, const __grid_constant__ Mixed mixed, signed char small,
                  float4 vector, __half half, long long large) {
    *out =
        flag + mixed.tag * mixed.scale + mixed.offsets.z + small + vector.w + float(half) + large;
}

enum class Mode { plain, twice };
template <class T, int N, Mode mode> __global__ void generic(T *out) {
    *out = T(mode == Mode::twice ? 2 * N : N);
}
template __global__ void generic<int, -3, Mode::twice>(int *);

__global__ void overloaded(int *out) {
    *out = 1;
}

__global__ void overloaded(int *out, Mixed *) {
    *out = 2;
}

namespace space {
__global__ void inner(int *out) {
    *out = 3;
}
namespace {
__global__ void unnamed(int *out) {
    *out = 4;
}
} // namespace
} // namespace space

static __global__ void internal(int *out) {
    *out = 5;
}

// Also the name of a function of the C library.
KERNEL write(int *out) {
    *out = 6;
}

KERNEL greet(float x) {
    printf("thread %d has %.2f and %s\n", threadIdx.x, x, "text");
}

KERNEL insist(int limit) {
    assert(threadIdx.x < limit);
}

KERNEL store(int *where) {
    *where = 1;
}

KERNEL give_up() {
    __trap();
}

KERNEL endless() {
    for (;;)
        continue;
}
