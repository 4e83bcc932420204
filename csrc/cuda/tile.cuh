// Moves a block's systems between their tensors and shared memory, so that every access of global memory is coalesced.
#pragma once

#include "../core/places.h"

namespace {

// One warp per block spreads a few thousand systems over all multiprocessors.
constexpr int kBlock = 32;
// A row of shared memory holds a step of each thread. Its spare column avoids bank conflicts.
constexpr int kPitch = kBlock + 1;
// A thread asks for this many values before it waits for the first.
constexpr int kInFlight = 16;

#ifdef __CUDACC__
__device__ __forceinline__ double* dynamic_shared_memory() {
  extern __shared__ double memory[];
  return memory;
}
#endif

// One thread's values, among those of its block.
template <int kStride>
struct Column {
  double* data;
  HPF_INLINE double& operator[](int64_t at) const { return data[at * kStride]; }
  HPF_INLINE Column operator+(int64_t count) const { return {data + count * kStride}; }
};

enum class Access {
  kOwn,     // neighbouring threads have neighbouring addresses, so each moves its own system
  kAlong,   // the block moves one system after another, and each thread takes a step
  kCommon,  // all threads want the same values, and each loads a step for all
};

// Each thread's first address, for the others to see.
template <class T>
__device__ T* const* share_starts(T* start) {
  __shared__ T* starts[kBlock];
  starts[threadIdx.x] = start;
  __syncthreads();
  return starts;
}

// Loads up to kBlock steps from each thread's `start` into shared memory, from its value `first` on.
template <class T>
__device__ __noinline__ void load_steps(const T* start, int64_t step, int count, Access access, int first) {
  double* const rows = dynamic_shared_memory() + first;
  const int me = threadIdx.x;
  T values[kInFlight];
  if (access == Access::kOwn) {
    HPF_ROLLED
    for (int from = 0; from < count; from += kInFlight) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) values[i] = from + i < count ? start[(from + i) * step] : 0;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        if (from + i < count) rows[(from + i) * kPitch + me] = values[i];
    }
    return;
  }
  const T* const* starts = share_starts(start);
  if (me < count && access == Access::kCommon) {
    const double value = start[me * step];
    for (int other = 0; other < kBlock; ++other) rows[me * kPitch + other] = value;
  } else if (me < count) {
    HPF_ROLLED
    for (int from = 0; from < kBlock; from += kInFlight) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) values[i] = starts[from + i][me * step];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) rows[me * kPitch + from + i] = values[i];
    }
  }
  __syncthreads();
}

// The reverse, for the first `active` threads.
template <class T>
__device__ __noinline__ void store_steps(T* start, int64_t step, int count, Access access, int first, int active) {
  const double* const rows = dynamic_shared_memory() + first;
  const int me = threadIdx.x;
  if (access == Access::kOwn) {
    for (int t = 0; me < active && t < count; ++t) start[t * step] = static_cast<T>(rows[t * kPitch + me]);
    return;
  }
  T* const* starts = share_starts(start);
  for (int other = 0; me < count && other < active; ++other)
    starts[other][me * step] = static_cast<T>(rows[me * kPitch + other]);
  __syncthreads();
}

// Other blocks run while this one waits for memory, so nothing is fetched ahead.
struct NoLookahead {
  __device__ void fetch(int64_t) const {}
};

// A tile that works in shared memory. Spare threads of the last block repeat its last system.
struct SharedTile {
  using Value = double;
  using Buffer = Column<kPitch>;
  static constexpr int kLanes = 1;

  const HpfProblem& problem;
  const Lanes lanes;
  const Place own;
  const int active;
  const bool has_one_piece;
  const Buffer work{dynamic_shared_memory() + threadIdx.x};
  int flags = 0;

  __device__ SharedTile(const HpfProblem& problem, const Lanes& lanes, int64_t first)
      : problem(problem),
        lanes(lanes),
        own(lanes.place(problem, first + threadIdx.x)),
        active(static_cast<int>(smaller(kBlock, lanes.count(problem) - first))),
        has_one_piece(lanes.place(problem, first).piece == lanes.place(problem, first + kBlock - 1).piece) {}

  __device__ Place place(int) const { return own; }
  __device__ NoLookahead lookahead(const HpfArray&, int64_t, int64_t, bool) const { return {}; }

  __device__ void load(const HpfArray& array, int64_t steps, int64_t, Buffer to) const {
    const bool is_common = !array.series && !array.channel && (has_one_piece || !array.step);
    const Access access = is_common ? Access::kCommon : access_of(array);
    HPF_ROLLED
    for (int from = 0; from < steps; from += kBlock) {
      const int count = static_cast<int>(smaller(kBlock, steps - from)), first = offset_of(to + from);
      const int64_t at = own.index(array, from);
      if (array.is_double) load_steps(static_cast<const double*>(array.data) + at, array.step, count, access, first);
      else load_steps(static_cast<const float*>(array.data) + at, array.step, count, access, first);
    }
  }

  // Of up to kBlock steps.
  __device__ void store(const HpfArray& array, int64_t steps, int64_t, Buffer from) const {
    const int count = static_cast<int>(steps), first = offset_of(from);
    const int64_t at = own.index(array);
    const Access access = access_of(array);
    if (array.is_double) store_steps(static_cast<double*>(array.data) + at, array.step, count, access, first, active);
    else store_steps(static_cast<float*>(array.data) + at, array.step, count, access, first, active);
  }

 private:
  __device__ int offset_of(Buffer buffer) const { return static_cast<int>(buffer.data - work.data); }

  __device__ Access access_of(const HpfArray& array) const {
    const bool side_by_side = array.step >= 4 && count_systems(problem) >= 4;
    return side_by_side || array.step == 0 ? Access::kOwn : Access::kAlong;
  }
};

// A tile that keeps whole arrays in global memory, for core/tasks.h. They pass through kBlock rows of shared memory.
struct GlobalTile {
  using Value = double;
  using Buffer = Column<kBlock>;
  static constexpr int kLanes = 1;
  static constexpr bool kGroups = false;

  const SharedTile staging;
  const Buffer work;
  int flags = 0;

  __device__ Place place(int) const { return staging.own; }

  using Lookahead = NoLookahead;
  __device__ Lookahead lookahead(const HpfArray&, int64_t, int64_t, bool) const { return {}; }

  __device__ __noinline__ void load(const HpfArray& array, int64_t steps, int64_t width, Buffer to,
                                    int64_t stride = 0) const {
    for (int64_t c = 0; c < width; ++c) {
      for (int64_t from = 0; from < steps; from += kBlock) {
        const int64_t count = smaller(kBlock, steps - from);
        staging.load(shifted(array, from * array.step + c * stride), count, 1, staging.work);
        for (int t = 0; t < count; ++t) to[(from + t) * width + c] = staging.work[t];
      }
    }
  }

  __device__ __noinline__ void store(const HpfArray& array, int64_t steps, int64_t, Buffer buffer) const {
    for (int64_t from = 0; from < steps; from += kBlock) {
      const int count = static_cast<int>(smaller(kBlock, steps - from));
      load_steps<double>(&buffer[from], kBlock, count, Access::kOwn, 0);
      staging.store(from_step(array, from), count, 1, staging.work);
    }
  }
};

}  // namespace
