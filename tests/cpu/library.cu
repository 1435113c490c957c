// Kernels for test_library.c, which use the standard library and cooperative groups.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

struct Weighted {
    float weight;
    std::complex<float> z;
};
static_assert(sizeof(Weighted) == 16 && alignof(std::complex<double>) == 16, "as on a GPU");

__global__ void standard(std::complex<float> *z, float *x) {
    z[1] = std::exp(z[0]) * std::conj(z[0]) + std::pow(z[0], 2.0f) + std::sqrt(z[0]);
    std::array<float, 3> parts = {x[0], x[1], x[2]};
    std::reverse(parts.begin(), parts.end());
    x[0] = parts[0];
    x[1] = std::clamp(*std::max_element(parts.begin(), parts.end()), 0.0f, 100.0f);
    x[2] = std::sqrtf(std::abs(z[0])) + std::sqrt(std::min(parts[0], parts[1]));
}

struct alignas(16) Quad {
    int values[4];
};

extern "C" __global__ void aligned(unsigned long long *remainders) {
    __shared__ char odd[3];
    __shared__ alignas(16) float plain[5];
    __shared__ alignas(Quad) char typed[7];
    alignas(64) __shared__ char before[3];
    extern __shared__ __align__(16) unsigned char dynamic[];
    volatile unsigned long long addresses[] = {
        (unsigned long long)odd, (unsigned long long)plain, (unsigned long long)typed,
        (unsigned long long)before, (unsigned long long)dynamic};
    remainders[0] = addresses[1] % 16 + addresses[2] % 16 + addresses[3] % 64 + addresses[4] % 16;
    remainders[1] = alignof(Quad);
}

__device__ int sum_through_memory(cg::thread_group group, int *memory, int value) {
    int rank = group.thread_rank();
    for (int half = group.size() / 2; half; half /= 2) {
        memory[rank] = value;
        group.sync();
        if (rank < half)
            value += memory[rank + half];
        group.sync();
    }
    return rank == 0 ? value : 0;
}

struct Wide {
    long long a, b, c;
};

// Each of 128 threads writes a row of 16 results. test_library.c says what they must be.
extern "C" __global__ void groups(const int *in, int *out) {
    __shared__ int memory[128], copied[128];
    cg::thread_block block = cg::this_thread_block();
    int rank = block.thread_rank();
    int *row = out + 16 * cg::this_grid().thread_rank();
    cg::memcpy_async(block, copied, in, sizeof copied);
    cg::wait(block);
    int value = copied[rank];

    row[0] = sum_through_memory(block, memory, value);
    cg::thread_group sixteen = cg::tiled_partition(block, 16);
    row[1] = sum_through_memory(sixteen, memory + rank / 16 * 16, value);
    cg::sync(block);

    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
    auto eight = cg::tiled_partition<8>(warp);
    row[2] = cg::reduce(warp, value, cg::plus<int>());
    row[3] = cg::reduce(eight, value, cg::greater<int>());
    row[4] = cg::inclusive_scan(eight, value);
    row[5] = cg::exclusive_scan(warp, value);
    row[6] = eight.shfl_down(value, 3);
    row[7] = eight.shfl_xor(value, 5);
    row[8] = eight.shfl(Wide{1, 2, value}, 2).c;
    row[9] = eight.ballot(value & 1);
    row[10] = 100 * warp.meta_group_rank() + 10 * eight.meta_group_rank() + eight.meta_group_size();

    auto side = cg::binary_partition(warp, value & 1);
    row[11] = cg::reduce(side, value, cg::plus<int>());
    row[12] = side.thread_rank();
    if (rank % 4 == 1) {
        cg::coalesced_group active = cg::coalesced_threads();
        row[13] = active.shfl(rank, active.thread_rank());
    }

    __shared__ cg::block_tile_memory<128> scratch;
    auto half = cg::tiled_partition<64>(cg::this_thread_block(scratch));
    row[14] = cg::reduce(half, value, cg::plus<int>());
    row[15] = cg::reduce(cg::tiled_partition<4>(half), value, cg::less<int>());
}
