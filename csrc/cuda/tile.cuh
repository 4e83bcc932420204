// Moves a block's systems between their tensors and the workspace, where neighbouring threads hold neighbouring
// doubles, so that every access of the sweeps is coalesced.
#pragma once

#include "../core/places.h"

namespace {

// One warp per block spreads a few thousand systems over all multiprocessors.
constexpr int kBlock = 32;

struct Column {
  double* data;
  HPF_INLINE double& operator[](int64_t at) const { return data[at * kBlock]; }
  HPF_INLINE Column operator+(int64_t count) const { return {data + count * kBlock}; }
};

struct Staging {
  int64_t start[kBlock];
  double values[kBlock][kBlock + 1];  // the spare column avoids bank conflicts
};

struct CudaTile {
  using Value = double;
  using Buffer = Column;
  static constexpr int kLanes = 1;
  static constexpr bool kGroups = false;

  const HpfProblem& problem;
  const Lanes& lanes;
  Staging& staging;
  Buffer work;
  int64_t first;
  int flags;

  // Spare threads of the last block repeat its last system, and store nothing.
  __device__ Place place(int) const { return lanes.place(problem, first + threadIdx.x); }

  // Other blocks run while this one waits for memory, so nothing is fetched ahead.
  struct Lookahead {
    __device__ void fetch(int64_t) const {}
  };
  __device__ Lookahead lookahead(const HpfArray&, int64_t, int64_t, bool) const { return {}; }

  __device__ void load(const HpfArray& array, int64_t steps, int64_t width, Buffer to, int64_t stride = 0) const {
    for (int64_t c = 0; c < width; ++c) move<true>(array, c * stride, steps, to + c, width);
  }

  __device__ void store(const HpfArray& array, int64_t steps, int64_t, Buffer from) const {
    move<false>(array, 0, steps, from, 1);
  }

 private:
  template <bool kLoad>
  static __device__ void move_one(const HpfArray& array, int64_t at, double& inside) {
    if (kLoad) inside = read(array, at);
    else write(array, at, inside);
  }

  template <bool kLoad>
  __device__ __noinline__ void move(const HpfArray& array, int64_t offset, int64_t steps, Buffer buffer,
                                    int64_t width) const {
    const int me = threadIdx.x;
    const int active = kLoad ? kBlock : static_cast<int>(smaller(kBlock, lanes.count(problem) - first));
    const int64_t start = place(0).index(array) + offset;
    // With several channels side by side, neighbouring threads already touch neighbouring addresses.
    const bool side_by_side = array.step >= 4 || (array.series == 0 && array.channel == 0);
    if (array.step == 0 || (side_by_side && !lanes.are_pieces())) {
      if (me < active)
        for (int64_t t = 0; t < steps; ++t) move_one<kLoad>(array, start + t * array.step, buffer[t * width]);
      return;
    }
    // Otherwise the block reads along one series at a time, and transposes in shared memory.
    staging.start[me] = start;
    for (int64_t from = 0; from < steps; from += kBlock) {
      const int count = static_cast<int>(smaller(kBlock, steps - from));
      if (!kLoad)
        for (int t = 0; t < count; ++t) staging.values[me][t] = buffer[(from + t) * width];
      __syncthreads();
      if (me < count)
        for (int other = 0; other < active; ++other)
          move_one<kLoad>(array, staging.start[other] + (from + me) * array.step, staging.values[other][me]);
      __syncthreads();
      if (kLoad)
        for (int t = 0; t < count; ++t) buffer[(from + t) * width] = staging.values[me][t];
    }
  }
};

}  // namespace
