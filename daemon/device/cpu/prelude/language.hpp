/*
 * CUDA C++'s keywords and built-in variables for the host compiler. The files of this folder are
 * joined and put ahead of every source. Like NVRTC they leave out the C library's headers, whose
 * names (uint64_t, index, time) kernels are free to define, and which are slow to compile.
 *
 * Their own names are reserved ones or begin with KilnCpu or KILN_CPU.
 *
 * A host thread runs one block at a time, so what belongs to a block is thread-local.
 */
#define __CUDA_RUNTIME_API_H__
#define __CUDA_RUNTIME_H__
#define __DEVICE_LAUNCH_PARAMETERS_H__
#include <bits/move.h>
#include <initializer_list>
#include <new>
#include <stddef.h>
#include <vector_types.h>

#include <vector_functions.h>

/* Makes int64_t and uint64_t NVRTC's types, should the source bring them in. */
#include <bits/types.h>
#define __int64_t long long
#define __uint64_t unsigned long long

#undef __shared__
#undef __forceinline__
#undef __launch_bounds__
#undef __maxnreg__
#undef __grid_constant__
#define __shared__ thread_local
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __grid_constant__
#define __builtin_assume(condition) ((void)0)

/* The client's directives test these in place of __CUDACC__ and __CUDACC_RTC__. */
#define __KILN_CUDACC__ 1
#define __KILN_CUDACC_RTC__ 1

/* The source is built as a whole program, which drops whatever no kernel uses, except these. */
#define __kiln_kept __attribute__((externally_visible))

static __thread uint3 threadIdx, blockIdx;
static __thread dim3 blockDim, gridDim;
constexpr int warpSize = KILN_CPU_WARP;

extern "C" {
/* Every `extern __shared__` array is made an alias of this. */
alignas(1024) __kiln_kept __thread char __kiln_dynamic_shared[KILN_CPU_SHARED_MAX];
void *__dso_handle;
}

namespace __kiln {

typedef unsigned long long u64;

static KilnCpuServices services;

static KilnCpuPlace locate() {
    return {(KilnCpuIndex *)&threadIdx, (KilnCpuIndex *)&blockIdx, (KilnCpuIndex *)&blockDim,
            (KilnCpuIndex *)&gridDim};
}

/* Keeps a parameter out of template deduction, so that arguments convert to it. */
template <class T> using Same = typename std::remove_cv<T>::type;

/* What `alignas` asks for, given types or numbers. */
template <size_t... Sizes> constexpr size_t alignment() {
    size_t most = 1;
    return ((most = Sizes > most ? Sizes : most), ..., most);
}

template <class First, class... Rest> constexpr size_t alignment() {
    return alignment<alignof(First), alignof(Rest)...>();
}

template <class To, class From> inline To bits(const From &from) {
    To to{};
    __builtin_memcpy((void *)&to, (const void *)&from,
                     sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

/* The overload with NVRTC's signature; or the only one, where a typedef differs on the host. */
template <class Signature> constexpr auto pick(Same<Signature> *kernel, int) {
    return kernel;
}

template <class Signature, class... Types> constexpr auto pick(void (*kernel)(Types...), long) {
    return kernel;
}

/* A parameter as NVRTC laid it out. */
template <unsigned Offset, unsigned Size> struct At {
    template <class T> static T &in(const char *parameters) {
        if constexpr (std::is_reference<T>::value) {
            return **(std::remove_reference_t<T> **)(parameters + Offset);
        } else {
            static_assert(sizeof(T) == Size, "a parameter has another size on the host");
            return *(T *)(parameters + Offset);
        }
    }
};

template <class... Places> struct Kernel {
    template <class... Types> static void run(void (*kernel)(Types...), const char *parameters) {
        kernel(Places::template in<Types>(parameters)...);
    }
};

} // namespace __kiln

/* NVRTC lets `alignas` follow `__shared__`, where g++ takes only its own attribute. */
#define alignas(...) __attribute__((aligned(__kiln::alignment<__VA_ARGS__>())))

extern "C" {

void *malloc(size_t) noexcept;
void free(void *) noexcept;
void *memcpy(void *, const void *, size_t) noexcept;
void *memset(void *, int, size_t) noexcept;

int printf(const char *format, ...) {
    __builtin_va_list arguments;
    __builtin_va_start(arguments, format);
    int result = __kiln::services.print(format, arguments);
    __builtin_va_end(arguments);
    return result;
}

/* What the C library's assert calls. */
__attribute__((noreturn)) inline void __assert_fail(const char *text, const char *file,
                                                    unsigned line, const char *function) noexcept {
    __kiln::services.assertion(text, file, line, function);
    __builtin_unreachable();
}

inline long clock() noexcept {
    return __kiln::services.clock();
}
}

inline long long clock64() {
    return __kiln::services.clock();
}

inline void __trap() {
    __kiln::services.trap();
}

inline void __nanosleep(unsigned nanoseconds) {
    const unsigned longest = 1000000;
    long long end = clock64() + (nanoseconds < longest ? nanoseconds : longest);
    do
        __kiln::services.yield();
    while (clock64() < end);
}
