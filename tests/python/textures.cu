// Kernels for test_textures.py. Each thread serves one point of four floats.
#include <cuda.h>
#include <cuda/ptx>

#define SAMPLE(name, Result, fetch)                                                         \
    extern "C" __global__ void name(cudaTextureObject_t t, const float4 *at, Result *out) { \
        float4 p = at[threadIdx.x];                                                         \
        out[threadIdx.x] = fetch;                                                           \
    }

SAMPLE(fetch, float, tex1Dfetch<float>(t, (int)p.x))
SAMPLE(sample_1, float, tex1D<float>(t, p.x))
SAMPLE(sample_2, float, tex2D<float>(t, p.x, p.y))
SAMPLE(sample_3, float, tex3D<float>(t, p.x, p.y, p.z))
SAMPLE(sample_int, int, tex2D<int>(t, p.x, p.y))
SAMPLE(sample_rgba, float4, tex2D<float4>(t, p.x, p.y))
SAMPLE(sample_layer_1, float, tex1DLayered<float>(t, p.x, (int)p.y))
SAMPLE(sample_layer_2, float, tex2DLayered<float>(t, p.x, p.y, (int)p.z))
SAMPLE(sample_cube, float, texCubemap<float>(t, p.x, p.y, p.z))
SAMPLE(sample_level, float, tex2DLod<float>(t, p.x, p.y, p.z))
SAMPLE(gather, float4, tex2Dgather<float4>(t, p.x, p.y, 0))

extern "C" __global__ void twice(cudaSurfaceObject_t surface) {
    int x = threadIdx.x * sizeof(float);
    surf2Dwrite(2 * surf2Dread<float>(surface, x, blockIdx.x), surface, x, blockIdx.x);
}

extern "C" __global__ void crash(int *nowhere) {
    *nowhere = 1;
}

// Copies the tile of 8 rows and 32 columns whose corner is at (x, y).
extern "C" __global__ void tile(const __grid_constant__ CUtensorMap map, int x, int y, float *out) {
    namespace ptx = cuda::ptx;
    __shared__ alignas(128) float block[8 * 32];
    __shared__ cuda::std::uint64_t arrived;
    if (threadIdx.x == 0) {
        ptx::mbarrier_init(&arrived, 1);
        ptx::fence_proxy_async();
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                       &arrived, sizeof block);
        const int corner[] = {x, y};
        ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, block, &map, corner,
                                  &arrived);
    }
    __syncthreads();
    while (!ptx::mbarrier_try_wait_parity(&arrived, 0)) {
    }
    out[threadIdx.x] = block[threadIdx.x];
}
