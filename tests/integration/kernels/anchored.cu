// A module that stores the address of one of its globals, which no other context could honour.
__device__ unsigned target = 11;
__device__ unsigned *pointer;

extern "C" {
__global__ void aim() {
    pointer = &target;
}
__global__ void follow(unsigned *out) {
    *out = ++*pointer;
}
}
