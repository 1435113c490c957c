// Launches that only a GPU runs.
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

extern "C" {
// Every block sees all the others arrive.
__global__ void whole_grid(unsigned *arrived, unsigned *seen) {
    if (threadIdx.x == 0)
        atomicAdd(arrived, 1u);
    cg::this_grid().sync();
    if (threadIdx.x == 0)
        seen[blockIdx.x] = *(volatile unsigned *)arrived;
}

#if __CUDA_ARCH__ >= 900
// Every block reads the shared memory of the next one in its cluster.
__global__ void next_in_cluster(unsigned *seen) {
    __shared__ unsigned own;
    cg::cluster_group cluster = cg::this_cluster();
    own = blockIdx.x;
    cluster.sync();
    unsigned next = (cluster.block_rank() + 1) % cluster.num_blocks();
    seen[blockIdx.x] = *cluster.map_shared_rank(&own, next);
    cluster.sync();
}
#endif
}
