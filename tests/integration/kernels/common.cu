// The kernels that most tests use. There are no globals here, so a fault loses nothing of it.
typedef unsigned long long u64;

__device__ static u64 first_index() {
    return (u64)blockIdx.x * blockDim.x + threadIdx.x;
}
__device__ static u64 index_step() {
    return (u64)gridDim.x * blockDim.x;
}
__device__ static unsigned pattern_at(u64 i, unsigned seed) {
    return (unsigned)i * 2654435761u + seed;
}

// flags[0] releases it; flags[1] and flags[2] say that it has started and finished.
__device__ static void spin(volatile unsigned *flags) {
    flags[1] = 1;
    __threadfence_system();
    while (!flags[0]) {
    }
    flags[2] = 1;
}

extern "C" {
__global__ void nothing() {}
__global__ void store(unsigned *out, unsigned value) {
    *out = value;
}
__global__ void __launch_bounds__(64) narrow() {}

// The result of a series of these two depends on every argument and on their order.
__global__ void mix(u64 *state, unsigned value) {
    *state = *state * 6364136223846793005ull + value;
}
__global__ void stir(u64 value, u64 *state) {
    *state = (*state << 7 | *state >> 57) ^ value;
}

__global__ void axpy(float a, const float *x, float *y, unsigned n) {
    for (u64 i = first_index(); i < n; i += index_step())
        y[i] += a * x[i];
}

__global__ void pattern(unsigned *data, u64 n, unsigned seed) {
    for (u64 i = first_index(); i < n; i += index_step())
        data[i] = pattern_at(i, seed);
}

__global__ void count_pattern(const unsigned *data, u64 n, unsigned seed, u64 *matches) {
    u64 count = 0;
    for (u64 i = first_index(); i < n; i += index_step())
        count += data[i] == pattern_at(i, seed);
    atomicAdd(matches, count);
}

// Counts the threads in out[0], and gives the grid and the block in out[1] to out[6].
__global__ void geometry(unsigned *out) {
    if (atomicAdd(out, 1u) == 0) {
        out[1] = gridDim.x, out[2] = gridDim.y, out[3] = gridDim.z;
        out[4] = blockDim.x, out[5] = blockDim.y, out[6] = blockDim.z;
    }
}

__global__ void reverse(unsigned *data, unsigned n) {
    extern __shared__ unsigned staged[];
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x)
        staged[i] = data[i];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x)
        data[i] = staged[n - 1 - i];
}

__global__ void hold(unsigned *flags) {
    spin(flags);
}
__global__ void wild_write(u64 address) {
    *(volatile unsigned *)address = 1;
}
__global__ void failed_assert(int answer) {
    assert(answer == 42);
}
}
