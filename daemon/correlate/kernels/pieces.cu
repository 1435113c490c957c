/* How the small kernels, which all have blocks of HELPER_THREADS, share out their work. */

#define HELPER extern "C" __global__ void __launch_bounds__(HELPER_THREADS)

/* A helper's threads work in groups of `lanes`, each group on one piece. */
struct Piece {
    u32 number, lane;
};

INLINE Piece piece_of(u32 lanes) {
    u32 thread = blockIdx.x * HELPER_THREADS + threadIdx.x;
    return {thread >> __popc(lanes - 1), thread & (lanes - 1)};
}
