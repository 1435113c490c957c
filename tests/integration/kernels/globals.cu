// A module with state of its own, and one that prints.
static __device__ bool was_run;
__device__ unsigned counter = 7;
__constant__ unsigned weights[4] = {1, 2, 3, 4};
namespace search {
__device__ unsigned threshold = 5;
}

extern "C" {
__global__ void mark() {
    was_run = true;
}
__global__ void count(unsigned *out) {
    counter += weights[0] + weights[1] + weights[2] + weights[3];
    out[0] = counter, out[1] = search::threshold, out[2] = was_run;
}
__global__ void say(unsigned word) {
    printf("kernel says %u\n", word);
}
}
