/*
 * <cooperative_groups.h> for the host: blocks, tiles and coalesced groups, with their reductions,
 * scans and copies. A group within a warp is a set of lanes and works through the warp functions.
 * Blocks run one after another here, so a grid has its ranks but cannot synchronise.
 */
#pragma once

namespace cooperative_groups {

namespace __kiln_groups {

inline unsigned rank_in_block() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

inline unsigned block_size() {
    return blockDim.x * blockDim.y * blockDim.z;
}

inline unsigned lane() {
    return rank_in_block() % warpSize;
}

/* The `count` lanes of `lanes` that begin with the one of rank `first`. */
inline unsigned lanes_from(unsigned lanes, unsigned first, unsigned count) {
    unsigned chosen = 0;
    for (unsigned rank = 0; lanes; lanes &= lanes - 1, rank++)
        if (rank >= first && rank - first < count)
            chosen |= lanes & -lanes;
    return chosen;
}

} // namespace __kiln_groups

/* Any group but a grid: the whole block if `lanes` is 0, and otherwise those lanes of a warp. */
class thread_group {
  public:
    explicit thread_group(unsigned lanes = 0) : lanes(lanes) {
    }
    void sync() const {
        lanes ? __syncwarp(lanes) : __syncthreads();
    }
    unsigned long long num_threads() const {
        return lanes ? __builtin_popcount(lanes) : __kiln_groups::block_size();
    }
    unsigned long long size() const {
        return num_threads();
    }
    unsigned long long thread_rank() const {
        return lanes ? __builtin_popcount(lanes & ((1u << __kiln_groups::lane()) - 1))
                     : __kiln_groups::rank_in_block();
    }

    unsigned lanes;
};

class thread_block : public thread_group {
  public:
    static void sync() {
        __syncthreads();
    }
    static unsigned num_threads() {
        return __kiln_groups::block_size();
    }
    static unsigned size() {
        return num_threads();
    }
    static unsigned thread_rank() {
        return __kiln_groups::rank_in_block();
    }
    static dim3 group_index() {
        return blockIdx;
    }
    static dim3 thread_index() {
        return threadIdx;
    }
    static dim3 dim_threads() {
        return blockDim;
    }
    static dim3 group_dim() {
        return blockDim;
    }
};

template <unsigned MaxBlockSize = 1024> struct block_tile_memory {};

inline thread_block this_thread_block() {
    return {};
}

template <unsigned Size> thread_block this_thread_block(block_tile_memory<Size> &) {
    return {};
}

class grid_group {
  public:
    static bool is_valid() {
        return false;
    }
    /* As on a GPU after a launch that was not cooperative. */
    static void sync() {
        __trap();
    }
    static unsigned long long num_blocks() {
        return 1ull * gridDim.x * gridDim.y * gridDim.z;
    }
    static unsigned long long block_rank() {
        return blockIdx.x + gridDim.x * (blockIdx.y + 1ull * gridDim.y * blockIdx.z);
    }
    static unsigned long long num_threads() {
        return num_blocks() * thread_block::size();
    }
    static unsigned long long size() {
        return num_threads();
    }
    static unsigned long long thread_rank() {
        return block_rank() * thread_block::size() + thread_block::thread_rank();
    }
    static dim3 dim_blocks() {
        return gridDim;
    }
    static dim3 group_dim() {
        return gridDim;
    }
    static dim3 block_index() {
        return blockIdx;
    }
};

inline grid_group this_grid() {
    return {};
}

class coalesced_group : public thread_group {
  public:
    explicit coalesced_group(unsigned lanes, unsigned meta_rank = 0, unsigned meta_size = 1)
        : thread_group(lanes), meta_rank(meta_rank), meta_size(meta_size) {
    }
    unsigned num_threads() const {
        return thread_group::num_threads();
    }
    unsigned size() const {
        return num_threads();
    }
    unsigned thread_rank() const {
        return thread_group::thread_rank();
    }
    unsigned meta_group_rank() const {
        return meta_rank;
    }
    unsigned meta_group_size() const {
        return meta_size;
    }

    /* A value of any size crosses eight bytes at a time. A rank that is absent gives one's own. */
    template <class T> T shfl(T value, unsigned rank) const {
        unsigned source = __kiln_groups::lanes_from(lanes, rank, 1);
        __kiln::u64 words[(sizeof(T) + 7) / 8] = {};
        __builtin_memcpy(words, (const void *)&value, sizeof value);
        for (__kiln::u64 &word : words)
            word = __shfl_sync(lanes, word, source ? __builtin_ctz(source) : __kiln_groups::lane());
        __builtin_memcpy((void *)&value, words, sizeof value);
        return value;
    }
    template <class T> T shfl_up(T value, unsigned by) const {
        return shfl(value, thread_rank() - by);
    }
    template <class T> T shfl_down(T value, unsigned by) const {
        return shfl(value, thread_rank() + by);
    }
    int any(int vote) const {
        return __any_sync(lanes, vote);
    }
    int all(int vote) const {
        return __all_sync(lanes, vote);
    }
    unsigned ballot(int vote) const {
        return ranks_of(__ballot_sync(lanes, vote));
    }
    template <class T> unsigned match_any(T value) const {
        return ranks_of(__match_any_sync(lanes, value));
    }
    template <class T> unsigned match_all(T value, int &same) const {
        return ranks_of(__match_all_sync(lanes, value, &same));
    }

  private:
    /* A bit for each rank, from a bit for each lane. */
    unsigned ranks_of(unsigned chosen) const {
        unsigned ranks = 0;
        for (unsigned rest = lanes, rank = 0; rest; rest &= rest - 1, rank++)
            ranks |= unsigned((chosen & rest & -rest) != 0) << rank;
        return ranks;
    }

    unsigned meta_rank, meta_size;
};

inline coalesced_group coalesced_threads(int line = __builtin_LINE()) {
    return coalesced_group(__activemask(line));
}

inline coalesced_group tiled_partition(const thread_group &parent, unsigned size) {
    if (size == 0 || size > warpSize || (size & (size - 1)))
        __trap();
    unsigned rank = parent.thread_rank();
    unsigned first = (parent.lanes ? rank : rank % warpSize) / size * size;
    return coalesced_group(__kiln_groups::lanes_from(parent.lanes ? parent.lanes : ~0u, first, size),
                           rank / size, (parent.size() + size - 1) / size);
}

template <class Label> coalesced_group labeled_partition(const coalesced_group &parent, Label label) {
    return coalesced_group(__match_any_sync(parent.lanes, label));
}

inline coalesced_group binary_partition(const coalesced_group &parent, bool side) {
    return coalesced_group(__match_any_sync(parent.lanes, side), side, 2);
}

namespace __kiln_groups {

template <unsigned Size> class warp_tile : public coalesced_group {
  public:
    template <class Parent>
    explicit warp_tile(const Parent &parent)
        : coalesced_group(lanes_from(~0u, lane() / Size * Size, Size), parent.thread_rank() / Size,
                          (parent.size() + Size - 1) / Size) {
    }
    static constexpr unsigned num_threads() {
        return Size;
    }
    static constexpr unsigned size() {
        return Size;
    }
    static unsigned thread_rank() {
        return rank_in_block() % Size;
    }
    template <class T> T shfl(T value, int rank) const {
        return coalesced_group::shfl(value, rank & (Size - 1));
    }
    template <class T> T shfl_xor(T value, unsigned by) const {
        return coalesced_group::shfl(value, thread_rank() ^ by);
    }
};

/*
 * A tile of several warps. Its barrier counts arrivals, and a thread that waits gives way to the
 * others. The count is a multiple of Size whenever no thread waits, so it needs no reset.
 */
template <unsigned Size> class wide_tile {
  public:
    template <class Parent>
    explicit wide_tile(const Parent &parent)
        : meta_rank(parent.thread_rank() / Size), meta_size((parent.size() + Size - 1) / Size) {
    }
    static constexpr unsigned num_threads() {
        return Size;
    }
    static constexpr unsigned size() {
        return Size;
    }
    static unsigned thread_rank() {
        return rank_in_block() % Size;
    }
    unsigned meta_group_rank() const {
        return meta_rank;
    }
    unsigned meta_group_size() const {
        return meta_size;
    }
    static void sync() {
        static __thread volatile __kiln::u64 arrivals[1024 / Size];
        volatile __kiln::u64 &count = arrivals[rank_in_block() / Size];
        __kiln::u64 goal = count / Size * Size + Size;
        for (count = count + 1; count < goal;)
            __kiln::services.yield();
    }
    template <class T> T shfl(T value, int rank) const {
        static __thread char slots[1024][sizeof(T)];
        __builtin_memcpy(slots[rank_in_block()], (const void *)&value, sizeof value);
        sync();
        __builtin_memcpy((void *)&value, slots[rank_in_block() - thread_rank() + (rank & (Size - 1))],
                         sizeof value);
        sync();
        return value;
    }
    int any(int vote) const {
        for (unsigned by = 1; by < Size; by *= 2)
            vote |= shfl(vote, thread_rank() ^ by);
        return vote != 0;
    }
    int all(int vote) const {
        return !any(!vote);
    }

  private:
    unsigned meta_rank, meta_size;
};

template <unsigned Size>
using tile = std::conditional_t<(Size > warpSize), wide_tile<Size>, warp_tile<Size>>;

} // namespace __kiln_groups

template <unsigned Size, class Parent = void>
class thread_block_tile : public __kiln_groups::tile<Size> {
  public:
    explicit thread_block_tile(const __kiln_groups::tile<Size> &tile)
        : __kiln_groups::tile<Size>(tile) {
    }
    template <class Other>
    thread_block_tile(const thread_block_tile<Size, Other> &tile) : __kiln_groups::tile<Size>(static_cast<const __kiln_groups::tile<Size> &>(tile)) {
    }
};

template <unsigned Size, class Parent>
thread_block_tile<Size, Parent> tiled_partition(const Parent &parent) {
    return thread_block_tile<Size, Parent>(__kiln_groups::tile<Size>(parent));
}

inline thread_block_tile<1> this_thread() {
    return tiled_partition<1>(this_thread_block());
}

template <class Group> void sync(const Group &group) {
    group.sync();
}

template <class Group> auto thread_rank(const Group &group) {
    return group.thread_rank();
}

template <class Group> auto group_size(const Group &group) {
    return group.size();
}

#define __KILN_OPERATION(name, result)                \
    template <class T> struct name {                  \
        T operator()(const T &a, const T &b) const { \
            return result;                            \
        }                                             \
    };
__KILN_OPERATION(plus, a + b)
__KILN_OPERATION(less, b < a ? b : a)
__KILN_OPERATION(greater, a < b ? b : a)
__KILN_OPERATION(bit_and, (a & b))
__KILN_OPERATION(bit_or, a | b)
__KILN_OPERATION(bit_xor, a ^ b)

template <class Group, class T, class Operation = plus<T>>
T inclusive_scan(const Group &group, T value, Operation operation = {}) {
    const unsigned rank = group.thread_rank();
    for (unsigned by = 1; by < group.size(); by *= 2) {
        T earlier = group.shfl(value, rank >= by ? rank - by : rank);
        if (rank >= by)
            value = operation(earlier, value);
    }
    return value;
}

template <class Group, class T, class Operation = plus<T>>
T exclusive_scan(const Group &group, T value, Operation operation = {}) {
    const unsigned rank = group.thread_rank();
    T earlier = group.shfl(inclusive_scan(group, value, operation), rank ? rank - 1 : 0);
    return rank ? earlier : T{};
}

template <class Group, class T, class Operation>
T reduce(const Group &group, T value, Operation operation) {
    return group.shfl(inclusive_scan(group, value, operation), group.size() - 1);
}

template <class Group, class Function, class... Arguments>
void invoke_one(const Group &group, Function &&function, Arguments &&...arguments) {
    if (group.thread_rank() == 0)
        function(static_cast<Arguments &&>(arguments)...);
}

template <class Group, class Function, class... Arguments>
auto invoke_one_broadcast(const Group &group, Function &&function, Arguments &&...arguments) {
    using Result = decltype(function(static_cast<Arguments &&>(arguments)...));
    return group.shfl(
        group.thread_rank() == 0 ? function(static_cast<Arguments &&>(arguments)...) : Result{}, 0);
}

/* Each thread copies its share at once, so waiting for a copy is only a barrier. */
template <class Group> void memcpy_async(const Group &group, void *to, const void *from, size_t size) {
    for (size_t at = group.thread_rank(); at < size; at += group.size())
        ((char *)to)[at] = ((const char *)from)[at];
}

template <class Group, class T>
void memcpy_async(const Group &group, T *to, size_t to_count, const T *from, size_t from_count) {
    memcpy_async(group, to, from, sizeof(T) * (to_count < from_count ? to_count : from_count));
}

template <class Group> void wait(const Group &group) {
    group.sync();
}

template <unsigned Stages, class Group> void wait_prior(const Group &group) {
    group.sync();
}

} // namespace cooperative_groups
