// The Python tests' kernels, in one source so that they cost one compile.
#include <assert.h>
#include <cuda_fp16.h>

struct Scalars {
    bool flag;
    signed char i8;
    unsigned short u16;
    int i32;
    long long i64;
    unsigned long long u64;
    float f32;
    double f64;
};

struct Job {
    char tag;
    double gain;
    int *target;
};

enum Colour { RED, GREEN = 7 };

__device__ int counter = 5;
__constant__ float weights[3];

__global__ void scalars(Scalars *out, bool flag, signed char i8, unsigned short u16, int i32,
                        long long i64, unsigned long long u64, float f32, double f64) {
    *out = {flag, i8, u16, i32, i64, u64, f32, f64};
}

__global__ void job(Job job) {
    *job.target = job.tag * job.gain;
}

__global__ void others(float *out, Colour colour, __half half, float2 pair, void *null) {
    out[0] = colour;
    out[1] = __half2float(half);
    out[2] = pair.x;
    out[3] = pair.y;
    out[4] = null == nullptr;
}

__global__ void add(int *data, int amount) {
    data[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x] += amount;
}

__global__ void reverse(int *data) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

__global__ void count() {
    counter += weights[2];
}

__global__ void greet(int number) {
    printf("hello %d\n", number);
}

// Sets flags[0] and runs until the host sets flags[1].
__global__ void hold(volatile int *flags) {
    flags[0] = 1;
    __threadfence_system();
    while (!flags[1]) {
    }
}

__global__ void insist(int value) {
    assert(value > 0);
}

template <typename T> __global__ void store(T *out) {
    *out = FACTOR * sizeof(T);
}
