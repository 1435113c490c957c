// Each kernel echoes its parameters. parameters_test.c declares the same types for the host.
#include <cuda_fp16.h>

enum class Mode : short { slow = -3, fast = 300 };
typedef struct Opaque *Handle;
struct Padded {
    char tag;
    double weight;
    short count;
    const unsigned *source;
};
struct alignas(16) Aligned {
    unsigned words[4];
};
struct Largest {
    unsigned char bytes[32764 - 8];
};

template <typename T> __device__ void put(unsigned char *out, int slot, const T &value) {
    memcpy(out + 32 * slot, &value, sizeof value);
}

extern "C" {
__global__ void scalars(unsigned char *out, bool a, char b, wchar_t c, signed char d,
                        unsigned char e, short f, unsigned short g, int h, unsigned i, long j,
                        unsigned long k, long long l, unsigned long long m, size_t n, __half o,
                        float p, double q) {
    put(out, 0, a), put(out, 1, b), put(out, 2, c), put(out, 3, d), put(out, 4, e), put(out, 5, f);
    put(out, 6, g), put(out, 7, h), put(out, 8, i), put(out, 9, j), put(out, 10, k);
    put(out, 11, l), put(out, 12, m), put(out, 13, n), put(out, 14, o), put(out, 15, p);
    put(out, 16, q);
}

__global__ void compounds(unsigned char *out, Mode mode, dim3 shape, char3 small, float4 vector,
                          Handle handle, Aligned aligned, Padded padded) {
    put(out, 0, mode), put(out, 1, shape), put(out, 2, small), put(out, 3, vector);
    put(out, 4, handle), put(out, 5, aligned), put(out, 6, padded.tag), put(out, 7, padded.weight);
    put(out, 8, padded.count), put(out, 9, *padded.source);
}

__global__ void largest(unsigned char *out, Largest all) {
    for (unsigned i = 0; i < sizeof all.bytes; i++)
        out[i] = all.bytes[i];
}
}

template <typename T> __global__ void twice(T *out, T value) {
    *out = value + value;
}
template <typename T> __global__ void take(T *out, T value) {
    *out = value;
}
__global__ void overloaded(int *out) {
    *out = 1;
}
__global__ void overloaded(float *out) {
    *out = 2;
}
namespace search {
__global__ void unique(int *out) {
    *out = 3;
}
} // namespace search
