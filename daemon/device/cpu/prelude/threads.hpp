/* What threads do together: barriers, warp functions, fences, atomics and cache hints. */

inline void __syncthreads() {
    __kiln::services.barrier(0);
}

inline int __syncthreads_count(int vote) {
    return __kiln::services.barrier(vote).votes;
}

inline int __syncthreads_or(int vote) {
    return __syncthreads_count(vote) != 0;
}

inline int __syncthreads_and(int vote) {
    KilnCpuVote result = __kiln::services.barrier(vote);
    return result.votes == result.threads;
}

inline void __syncwarp(unsigned mask = ~0u) {
    __kiln::services.meet(mask, 0);
}

namespace __kiln {

template <class T, class Pick> inline T shuffle(unsigned mask, T value, int width, Pick pick) {
    KilnCpuMeeting met = services.meet(mask, bits<u64>(value));
    unsigned within = met.lane & (width - 1), first = met.lane - within;
    unsigned from = pick(first, within);
    return from < first + width && (met.present >> from & 1) ? bits<T>(met.values[from]) : value;
}

inline unsigned lanes_with(KilnCpuMeeting met, u64 value) {
    unsigned lanes = 0;
    for (int lane = 0; lane < warpSize; lane++)
        lanes |= unsigned(met.values[lane] == value) << lane;
    return lanes & met.present;
}

template <class T, class Fold> inline T reduce(unsigned mask, T value, Fold fold) {
    KilnCpuMeeting met = services.meet(mask, bits<u64>(value));
    for (unsigned lane = 0; lane < warpSize; lane++)
        if (lane != met.lane && (met.present >> lane & 1))
            value = fold(value, bits<T>(met.values[lane]));
    return value;
}

template <class T> inline bool exchange_if(T *address, T &expected, T value) {
    using std::conditional_t;
    using Word = conditional_t<sizeof(T) == 2, short, conditional_t<sizeof(T) == 4, int, u64>>;
    static_assert(sizeof(Word) == sizeof(T), "atomics take 2, 4 or 8 bytes on the host");
    return __atomic_compare_exchange_n((Word *)address, (Word *)&expected, bits<Word>(value), false,
                                       __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

template <class T, class Change> inline T update(T *address, Change change) {
    T old = *address;
    while (!exchange_if<T>(address, old, change(old))) {
    }
    return old;
}

} // namespace __kiln

#define __KILN_SHUFFLE(name, from)                                                          \
    template <class T> inline T name(unsigned mask, T value, unsigned by, int width = 32) { \
        return __kiln::shuffle(mask, value, width,                                          \
                               [=](unsigned first, unsigned within) { return from; });      \
    }
__KILN_SHUFFLE(__shfl_sync, first + (by & (width - 1)))
__KILN_SHUFFLE(__shfl_up_sync, within >= (by & 31) ? first + within - (by & 31) : ~0u)
__KILN_SHUFFLE(__shfl_down_sync, first + within + (by & 31))
__KILN_SHUFFLE(__shfl_xor_sync, (first + within) ^ (by & 31))

inline unsigned __ballot_sync(unsigned mask, int vote) {
    return __kiln::lanes_with(__kiln::services.meet(mask, vote != 0), 1);
}

inline int __any_sync(unsigned mask, int vote) {
    return __ballot_sync(mask, vote) != 0;
}

inline int __all_sync(unsigned mask, int vote) {
    return !__any_sync(mask, !vote);
}

/* Lanes count as converged if they ask from the same line. */
inline unsigned __activemask(int line = __builtin_LINE()) {
    return __kiln::lanes_with(__kiln::services.meet(0, line), line);
}

template <class T> inline unsigned __match_any_sync(unsigned mask, T value) {
    __kiln::u64 word = __kiln::bits<__kiln::u64>(value);
    return __kiln::lanes_with(__kiln::services.meet(mask, word), word);
}

template <class T> inline unsigned __match_all_sync(unsigned mask, T value, int *same) {
    __kiln::u64 word = __kiln::bits<__kiln::u64>(value);
    KilnCpuMeeting met = __kiln::services.meet(mask, word);
    *same = __kiln::lanes_with(met, word) == met.present;
    return *same ? mask : 0;
}

inline int __uni_sync(unsigned mask, int vote) {
    int same;
    __match_all_sync(mask, vote != 0, &same);
    return same;
}

#define __KILN_REDUCE(name, result)                                                 \
    template <class T> inline auto name(unsigned mask, T value) {                   \
        return __kiln::reduce(mask, +value, [](auto a, auto b) { return result; }); \
    }
__KILN_REDUCE(__reduce_add_sync, a + b)
__KILN_REDUCE(__reduce_min_sync, a < b ? a : b)
__KILN_REDUCE(__reduce_max_sync, a > b ? a : b)
__KILN_REDUCE(__reduce_and_sync, (a & b))
__KILN_REDUCE(__reduce_or_sync, a | b)
__KILN_REDUCE(__reduce_xor_sync, a ^ b)

#define __KILN_FENCE(name)                       \
    inline void name() {                         \
        __atomic_thread_fence(__ATOMIC_SEQ_CST); \
    }
__KILN_FENCE(__threadfence)
__KILN_FENCE(__threadfence_block)
__KILN_FENCE(__threadfence_system)

#define __KILN_ATOMIC_IN(name, result)                                      \
    template <class T> inline T name(T *address, __kiln::Same<T> value) {   \
        return __kiln::update(address, [&](T old) -> T { return result; }); \
    }
#define __KILN_ATOMIC(name, result) \
    __KILN_ATOMIC_IN(name, result)  \
    __KILN_ATOMIC_IN(name##_block, result) __KILN_ATOMIC_IN(name##_system, result)
__KILN_ATOMIC(atomicAdd, old + value)
__KILN_ATOMIC(atomicSub, old - value)
__KILN_ATOMIC(atomicExch, value)
__KILN_ATOMIC(atomicMin, old < value ? old : value)
__KILN_ATOMIC(atomicMax, old > value ? old : value)
__KILN_ATOMIC(atomicAnd, (old & value))
__KILN_ATOMIC(atomicOr, old | value)
__KILN_ATOMIC(atomicXor, old ^ value)
__KILN_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
__KILN_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

inline float2 atomicAdd(float2 *address, float2 value) {
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};
}

inline float4 atomicAdd(float4 *address, float4 value) {
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y),
            atomicAdd(&address->z, value.z), atomicAdd(&address->w, value.w)};
}

/* A thread that loses gives way, since the holder of a lock may be in its own block. */
#define __KILN_COMPARE_AND_SWAP(name)                                                          \
    template <class T> inline T name(T *address, __kiln::Same<T> old, __kiln::Same<T> value) { \
        if (!__kiln::exchange_if(address, old, value))                                         \
            __kiln::services.yield();                                                          \
        return old;                                                                            \
    }
__KILN_COMPARE_AND_SWAP(atomicCAS)
__KILN_COMPARE_AND_SWAP(atomicCAS_block)
__KILN_COMPARE_AND_SWAP(atomicCAS_system)

template <class T> inline T __ldg(const T *address) {
    return *address;
}

/* These loads are never hoisted out of a loop that polls. */
#define __KILN_LOAD(name)                                \
    template <class T> inline T name(const T *address) { \
        __atomic_signal_fence(__ATOMIC_SEQ_CST);         \
        return *address;                                 \
    }
__KILN_LOAD(__ldca)
__KILN_LOAD(__ldcg)
__KILN_LOAD(__ldcs)
__KILN_LOAD(__ldlu)
__KILN_LOAD(__ldcv)

#define __KILN_STORE(name)                                                   \
    template <class T> inline void name(T *address, __kiln::Same<T> value) { \
        *address = value;                                                    \
    }
__KILN_STORE(__stwb)
__KILN_STORE(__stcg)
__KILN_STORE(__stcs)
__KILN_STORE(__stwt)
