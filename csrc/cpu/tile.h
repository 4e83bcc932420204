// Moves a tile's systems between their tensors and the lanes of the workspace.
#pragma once

#include "pack.h"

namespace {

template <class V>
struct CpuTile {
  using Value = V;
  using Buffer = V*;
  static constexpr int kLanes = sizeof(V) / sizeof(double);
  static constexpr bool kGroups = true;
  static constexpr int64_t kCacheLine = 64;

  const HpfProblem& problem;
  const Lanes lanes;
  const Buffer work;
  const int64_t first;
  int flags = 0;
  Place places[kLanes];  // spare lanes of the last tile repeat its last system, and store the same results again

  CpuTile(const HpfProblem& problem, const Lanes& lanes, void* workspace, int64_t first)
      : problem(problem), lanes(lanes), work(static_cast<V*>(workspace)), first(first) {
    for (int l = 0; l < kLanes; ++l) places[l] = lanes.place(problem, first + l);
  }

  const Place& place(int l) const { return places[l]; }

  // A sweep waits on its own results, so it has time to bring what comes next into the cache: n calls fetch n cells of
  // each lane.
  struct Lookahead {
    uintptr_t starts[kLanes];  // no pointers, since they may lie beyond their array
    int64_t cell_bytes;

    // The lanes take turns, and each fetches kLanes cells.
    HPF_INLINE void fetch(uint64_t call) const {
      const uintptr_t address = starts[call % kLanes] + call * cell_bytes;
      HPF_UNROLL
      for (int at = 0; at < kLanes * 8; at += kCacheLine)
        __builtin_prefetch(reinterpret_cast<void*>(address + at), 0, 2);
    }
  };

  // For the steps from `step` on, in this tile or in the next. It does nothing unless each lane is one contiguous row.
  Lookahead lookahead(const HpfArray& array, int64_t width, int64_t step, bool in_next_tile) const {
    const int64_t start = places[0].index(array), lane_stride = places[kLanes > 1].index(array) - start;
    const bool in_rows = array.data && array.step == width && lane_stride > width;
    const int64_t ahead = start + step * width + (in_next_tile ? kLanes * lane_stride : 0);
    const uintptr_t data = reinterpret_cast<uintptr_t>(in_rows ? array.data : work);
    Lookahead lookahead;
    lookahead.cell_bytes = !in_rows ? 0 : array.is_double ? 8 : 4;
    // Lane l has its first turn at call l, for which its start makes up.
    for (int l = 0; l < kLanes; ++l) lookahead.starts[l] = data + (ahead + l * lane_stride - l) * lookahead.cell_bytes;
    return lookahead;
  }

  void load(const HpfArray& array, int64_t steps, int64_t width, Buffer to, int64_t stride) const {
    if (array.is_double) move<true, double>(array, steps, width, stride, to);
    else move<true, float>(array, steps, width, stride, to);
  }

  void load(const HpfArray& array, int64_t steps, int64_t width, Buffer to) const {
    load(array, steps, width, to, array.channel);
  }

  void store(const HpfArray& array, int64_t steps, int64_t width, Buffer from) const {
    if (array.is_double) move<false, double>(array, steps, width, array.channel, from);
    else move<false, float>(array, steps, width, array.channel, from);
  }

 private:
  template <bool kLoad, class T>
  HPF_STAGE void move(const HpfArray& array, int64_t steps, int64_t width, int64_t stride, Buffer buffer) const {
    T* start[kLanes];
    bool same = true, adjacent = true;
    for (int l = 0; l < kLanes; ++l) {
      start[l] = static_cast<T*>(array.data) + places[l].index(array);
      same &= start[l] == start[0];
      adjacent &= start[l] == start[0] + l;
    }
    const int64_t step = array.step;
    if constexpr (kLanes > 1) {
      if (!same && step == width && (width == 1 || stride == 1)) return move_rows<kLoad>(start, steps * width, buffer);
    }
    for (int64_t t = 0; t < steps; ++t) {
      for (int64_t c = 0; c < width; ++c) {
        V& value = buffer[t * width + c];
        const int64_t at = t * step + c * stride;
        if (same) {
          if (kLoad) value = static_cast<double>(start[0][at]);
          else start[0][at] = static_cast<T>(lane(value, 0));
        } else if (adjacent) {
          for (int l = 0; l < kLanes; ++l) move_one<kLoad>(start[0][at + l], lane(value, l));
        } else {
          for (int l = 0; l < kLanes; ++l) move_one<kLoad>(start[l][at], lane(value, l));
        }
      }
    }
  }

  template <bool kLoad, class T>
  static HPF_INLINE void move_one(T& outside, double& inside) {
    if constexpr (kLoad) inside = outside;
    else outside = static_cast<T>(inside);
  }

  // Each lane is one contiguous row, so square blocks are transposed in registers.
  template <bool kLoad, class T>
  static HPF_INLINE void move_rows(T* const* start, int64_t count, Pack* buffer) {
    const int64_t whole = count / kWidth * kWidth;
    T* rows[kLanes];  // a copy, which no store can alias
    HPF_UNROLL
    for (int l = 0; l < kLanes; ++l) rows[l] = start[l];
    for (int64_t at = 0; at < whole; at += kWidth) {
      HPF_UNROLL
      for (int half = 0; half < 2; ++half) {
        T* const* row = rows + half * kWidth;
        Vector block[kWidth];
        HPF_UNROLL
        for (int i = 0; i < kWidth; ++i) block[i] = kLoad ? load_vector(row[i] + at) : buffer[at + i].half[half];
        transpose(block);
        HPF_UNROLL
        for (int i = 0; i < kWidth; ++i) {
          if (kLoad) buffer[at + i].half[half] = block[i];
          else store_vector(row[i] + at, block[i]);
        }
      }
    }
    for (int64_t at = whole; at < count; ++at)
      for (int l = 0; l < kLanes; ++l) move_one<kLoad>(start[l][at], lane(buffer[at], l));
  }
};

}  // namespace
