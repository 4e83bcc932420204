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
  static constexpr int64_t kMostFetched = 1024;  // steps; more would push the workspace out of the cache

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

  // The sweep waits on divisions, so it has time to bring the next tile's inputs into the cache.
  struct Lookahead {
    const char* start[3];
    int64_t bytes[3];  // for each step

    HPF_INLINE void fetch(int64_t step) const {
      HPF_UNROLL
      for (int k = 0; k < 3; ++k)
        for (int64_t at = 0; at < bytes[k]; at += 64) __builtin_prefetch(start[k] + step * bytes[k] + at, 0, 2);
    }
  };

  Lookahead lookahead() const {
    Lookahead ahead{};
    const HpfArray* arrays[] = {&problem.y, &problem.weights, &problem.rhs};
    if (problem.channels > 1 || first + 2 * kLanes > problem.series || problem.steps > kMostFetched) return ahead;
    for (int k = 0; k < 3; ++k) {
      if (!arrays[k]->data || arrays[k]->series != problem.steps || arrays[k]->step != 1) continue;
      ahead.bytes[k] = kLanes * (arrays[k]->is_double ? 8 : 4);
      ahead.start[k] = static_cast<const char*>(arrays[k]->data) + (first / kLanes + 1) * problem.steps * ahead.bytes[k];
    }
    return ahead;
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
    for (int half = 0; half < 2; ++half) {
      T* const* row = start + half * kWidth;
      for (int64_t at = 0; at < whole; at += kWidth) {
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
